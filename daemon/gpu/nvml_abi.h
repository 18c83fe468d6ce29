/* As much of NVML's binary interface as we use, so that building needs nothing from NVIDIA.
 * tests/harness/doubles/nvml_abi_check.h has the compiler hold each line of it against the real nvml.h. */
#pragma once

/* NUMBER(our name, its value, NVML's name) */
#define NVML_NUMBERS(NUMBER)                                                                 \
    NUMBER(NVML_OK, 0, NVML_SUCCESS)                                                         \
    NUMBER(NVML_UNSUPPORTED, 3, NVML_ERROR_NOT_SUPPORTED)                                    \
    NUMBER(NVML_FORBIDDEN, 4, NVML_ERROR_NO_PERMISSION)                                      \
    NUMBER(NVML_NO_SUCH_FUNCTION, 13, NVML_ERROR_FUNCTION_NOT_FOUND)                         \
    NUMBER(NVML_LOST, 15, NVML_ERROR_GPU_IS_LOST)                                            \
    NUMBER(NVML_NEEDS_RESET, 16, NVML_ERROR_RESET_REQUIRED)                                  \
    NUMBER(NVML_OTHER_VERSION, 25, NVML_ERROR_ARGUMENT_VERSION_MISMATCH)                     \
    NUMBER(NVML_DIE_SENSOR, 0, NVML_TEMPERATURE_GPU)                                         \
    NUMBER(NVML_XID_EVENT, 8, nvmlEventTypeXidCriticalError)                                 \
    NUMBER(NVML_MOST_LINKS, 18, NVML_NVLINK_MAX_LINKS)                                       \
    NUMBER(NVML_IS_REAL, 0, NVML_VALUE_TYPE_DOUBLE)                                          \
    NUMBER(NVML_IS_U32, 1, NVML_VALUE_TYPE_UNSIGNED_INT)                                     \
    NUMBER(NVML_IS_LONG, 2, NVML_VALUE_TYPE_UNSIGNED_LONG)                                   \
    NUMBER(NVML_IS_U64, 3, NVML_VALUE_TYPE_UNSIGNED_LONG_LONG)                               \
    NUMBER(NVML_IS_I64, 4, NVML_VALUE_TYPE_SIGNED_LONG_LONG)                                 \
    NUMBER(NVML_IS_I32, 5, NVML_VALUE_TYPE_SIGNED_INT)                                       \
    NUMBER(NVML_IS_U16, 6, NVML_VALUE_TYPE_UNSIGNED_SHORT)                                   \
    NUMBER(NVML_BIT_POWER_CAP, 0x04, nvmlClocksEventReasonSwPowerCap)                        \
    NUMBER(NVML_BIT_HW_SLOWDOWN, 0x08, nvmlClocksThrottleReasonHwSlowdown)                   \
    NUMBER(NVML_BIT_SW_THERMAL, 0x20, nvmlClocksEventReasonSwThermalSlowdown)                \
    NUMBER(NVML_BIT_HW_THERMAL, 0x40, nvmlClocksThrottleReasonHwThermalSlowdown)             \
    NUMBER(NVML_BIT_POWER_BRAKE, 0x80, nvmlClocksThrottleReasonHwPowerBrakeSlowdown)         \
    NUMBER(NVML_FIELD_ECC_UNCORRECTED, 4, NVML_FI_DEV_ECC_DBE_VOL_TOTAL)                     \
    NUMBER(NVML_FIELD_POWER_CAP_NS, 74, NVML_FI_DEV_PERF_POLICY_POWER)                       \
    NUMBER(NVML_FIELD_LINK_COUNT, 91, NVML_FI_DEV_NVLINK_LINK_COUNT)                         \
    NUMBER(NVML_FIELD_NVLINK_SENT_KIB, 138, NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX)           \
    NUMBER(NVML_FIELD_NVLINK_RECEIVED_KIB, 139, NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX)       \
    NUMBER(NVML_FIELD_ROWS_CORRECTABLE, 142, NVML_FI_DEV_REMAPPED_COR)                       \
    NUMBER(NVML_FIELD_ROWS_UNCORRECTABLE, 143, NVML_FI_DEV_REMAPPED_UNC)                     \
    NUMBER(NVML_FIELD_REMAP_PENDING, 144, NVML_FI_DEV_REMAPPED_PENDING)                      \
    NUMBER(NVML_FIELD_REMAP_FAILED, 145, NVML_FI_DEV_REMAPPED_FAILURE)                       \
    NUMBER(NVML_FIELD_PCIE_SENT, 197, NVML_FI_DEV_PCIE_COUNT_TX_BYTES)                       \
    NUMBER(NVML_FIELD_PCIE_RECEIVED, 198, NVML_FI_DEV_PCIE_COUNT_RX_BYTES)                   \
    NUMBER(NVML_FIELD_LINK_SENT, 202, NVML_FI_DEV_NVLINK_COUNT_XMIT_BYTES)                   \
    NUMBER(NVML_FIELD_LINK_RECEIVED, 204, NVML_FI_DEV_NVLINK_COUNT_RCV_BYTES)                \
    NUMBER(NVML_FIELD_SW_THERMAL_NS, 269, NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN) \
    NUMBER(NVML_FIELD_HW_THERMAL_NS, 270, NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN) \
    NUMBER(NVML_FIELD_POWER_BRAKE_NS, 271, NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN)

#define NVML_DEFINE(name, value, theirs) name = (value),
enum { NVML_NUMBERS(NVML_DEFINE) };

struct nvmlDevice_st;
typedef struct nvmlDevice_st *nvml_device;
struct nvmlEventSet_st;
typedef struct nvmlEventSet_st *nvml_event_set;

struct nvml_utilization {
    unsigned gpu, memory;
};

struct nvml_memory {
    unsigned long long total, free, used; /* used includes what the driver reserves */
};

struct nvml_memory_v2 {
    unsigned version;
    unsigned long long total, reserved, free, used;
};

struct nvml_temperature {
    unsigned version, sensor;
    int celsius;
};

struct nvml_field {
    unsigned id, scope;
    long long unix_us, latency_us;
    unsigned type, status;
    union {
        double real;
        int i32;
        unsigned u32;
        unsigned long word;
        unsigned long long u64;
        long long i64;
        unsigned short u16;
    } value;
};

struct nvml_event {
    nvml_device device;
    unsigned long long type, xid;
    unsigned gpu_instance, compute_instance;
};

#define NVML_VERSION_OF(type, number) ((unsigned)sizeof(type) | (number) << 24)

/* CALL(our name, NVML's, parameters). Each returns a status, and any may be missing. A parameter that is
 * one of NVML's structs names both forms: NVML_AS(ours, theirs). */
#define NVML_AS(ours, theirs) ours
#define NVML_CALLS(CALL)                                                                                               \
    CALL(init, nvmlInit_v2, (void))                                                                                    \
    CALL(shutdown, nvmlShutdown, (void))                                                                               \
    CALL(count, nvmlDeviceGetCount_v2, (unsigned *))                                                                   \
    CALL(device, nvmlDeviceGetHandleByIndex_v2, (unsigned, nvml_device *))                                             \
    CALL(uuid, nvmlDeviceGetUUID, (nvml_device, char *, unsigned))                                                     \
    CALL(name, nvmlDeviceGetName, (nvml_device, char *, unsigned))                                                     \
    CALL(most_instances, nvmlDeviceGetMaxMigDeviceCount, (nvml_device, unsigned *))                                    \
    CALL(instance, nvmlDeviceGetMigDeviceHandleByIndex, (nvml_device, unsigned, nvml_device *))                        \
    CALL(millijoules, nvmlDeviceGetTotalEnergyConsumption, (nvml_device, unsigned long long *))                        \
    CALL(milliwatts, nvmlDeviceGetPowerUsage, (nvml_device, unsigned *))                                               \
    CALL(utilization, nvmlDeviceGetUtilizationRates,                                                                   \
         (nvml_device, NVML_AS(struct nvml_utilization, nvmlUtilization_t) *))                                         \
    CALL(memory, nvmlDeviceGetMemoryInfo, (nvml_device, NVML_AS(struct nvml_memory, nvmlMemory_t) *))                  \
    CALL(memory_v2, nvmlDeviceGetMemoryInfo_v2, (nvml_device, NVML_AS(struct nvml_memory_v2, nvmlMemory_v2_t) *))      \
    CALL(old_temperature, nvmlDeviceGetTemperature, (nvml_device, unsigned, unsigned *))                               \
    CALL(temperature, nvmlDeviceGetTemperatureV, (nvml_device, NVML_AS(struct nvml_temperature, nvmlTemperature_t) *)) \
    CALL(megahertz, nvmlDeviceGetClockInfo, (nvml_device, unsigned, unsigned *))                                       \
    CALL(old_reasons, nvmlDeviceGetCurrentClocksThrottleReasons, (nvml_device, unsigned long long *))                  \
    CALL(reasons, nvmlDeviceGetCurrentClocksEventReasons, (nvml_device, unsigned long long *))                         \
    CALL(fields, nvmlDeviceGetFieldValues, (nvml_device, int, NVML_AS(struct nvml_field, nvmlFieldValue_t) *))         \
    CALL(new_event_set, nvmlEventSetCreate, (nvml_event_set *))                                                        \
    CALL(free_event_set, nvmlEventSetFree, (nvml_event_set))                                                           \
    CALL(watch, nvmlDeviceRegisterEvents, (nvml_device, unsigned long long, nvml_event_set))                           \
    CALL(next_event, nvmlEventSetWait_v2, (nvml_event_set, NVML_AS(struct nvml_event, nvmlEventData_t) *, unsigned))

/* nvmlErrorString, which gives a status in words. */
typedef const char *nvml_error_text(unsigned status);
