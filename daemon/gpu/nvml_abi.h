/* As much of NVML's binary interface as we use, so that building needs nothing from NVIDIA.
 * tests/harness/doubles/nvml.c holds each line of it against the real nvml.h. */
#pragma once

enum nvml_status {
    NVML_OK = 0,
    NVML_UNSUPPORTED = 3,
    NVML_FORBIDDEN = 4,
    NVML_NO_SUCH_FUNCTION = 13,
    NVML_LOST = 15,
    NVML_NEEDS_RESET = 16,
    NVML_OTHER_VERSION = 25
};

struct nvmlDevice_st;
typedef struct nvmlDevice_st *nvml_device;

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

#define NVML_VERSION_OF(type, number) ((unsigned)sizeof(type) | (number) << 24)

/* CALL(our name, NVML's, parameters). Each returns an nvml_status, and any may be missing. */
#define NVML_CALLS(CALL)                                                                              \
    CALL(init, nvmlInit_v2, (void))                                                                   \
    CALL(shutdown, nvmlShutdown, (void))                                                              \
    CALL(count, nvmlDeviceGetCount_v2, (unsigned *))                                                  \
    CALL(device, nvmlDeviceGetHandleByIndex_v2, (unsigned, nvml_device *))                            \
    CALL(uuid, nvmlDeviceGetUUID, (nvml_device, char *, unsigned))                                    \
    CALL(name, nvmlDeviceGetName, (nvml_device, char *, unsigned))                                    \
    CALL(slice_count, nvmlDeviceGetMaxMigDeviceCount, (nvml_device, unsigned *))                      \
    CALL(slice, nvmlDeviceGetMigDeviceHandleByIndex, (nvml_device, unsigned, nvml_device *))          \
    CALL(millijoules, nvmlDeviceGetTotalEnergyConsumption, (nvml_device, unsigned long long *))       \
    CALL(milliwatts, nvmlDeviceGetPowerUsage, (nvml_device, unsigned *))                              \
    CALL(utilization, nvmlDeviceGetUtilizationRates, (nvml_device, struct nvml_utilization *))        \
    CALL(memory, nvmlDeviceGetMemoryInfo, (nvml_device, struct nvml_memory *))                        \
    CALL(memory_v2, nvmlDeviceGetMemoryInfo_v2, (nvml_device, struct nvml_memory_v2 *))               \
    CALL(old_temperature, nvmlDeviceGetTemperature, (nvml_device, unsigned, unsigned *))              \
    CALL(temperature, nvmlDeviceGetTemperatureV, (nvml_device, struct nvml_temperature *))            \
    CALL(megahertz, nvmlDeviceGetClockInfo, (nvml_device, unsigned, unsigned *))                      \
    CALL(old_reasons, nvmlDeviceGetCurrentClocksThrottleReasons, (nvml_device, unsigned long long *)) \
    CALL(reasons, nvmlDeviceGetCurrentClocksEventReasons, (nvml_device, unsigned long long *))
