/* Compiles only if every declaration in the daemon's nvml_abi.h agrees with NVIDIA's nvml.h. */
#pragma once

#include "daemon/gpu/nvml_abi.h"

#include <assert.h>
#include <nvml.h>
#include <stddef.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

/* NOLINTBEGIN(bugprone-macro-parentheses, bugprone-sizeof-expression): the arguments are types and members */
#define SAME_TYPE(ours, theirs) __builtin_types_compatible_p(__typeof__(ours), __typeof__(theirs))

#define SAME_NUMBER(name, value, theirs) static_assert((long long)name == (long long)(theirs), #name);
NVML_NUMBERS(SAME_NUMBER)

/* The daemon takes a status as an int, and the calls get NVML's own structs here. */
static_assert(sizeof(nvmlReturn_t) == sizeof(int), "nvmlReturn_t");
#undef NVML_AS
#define NVML_AS(ours, theirs) theirs
#define SAME_CALL(name, symbol, parameters) static_assert(SAME_TYPE(nvmlReturn_t parameters, symbol), #symbol);
NVML_CALLS(SAME_CALL)
static_assert(SAME_TYPE(nvml_error_text, nvmlErrorString), "nvmlErrorString");

#define SAME_MEMBER(ours, theirs, member, their_member)                                   \
    static_assert(sizeof(struct ours) == sizeof(theirs) &&                                \
                      offsetof(struct ours, member) == offsetof(theirs, their_member) &&  \
                      SAME_TYPE(((struct ours *)0)->member, ((theirs *)0)->their_member), \
                  #ours "." #member)
/* NOLINTEND(bugprone-macro-parentheses, bugprone-sizeof-expression) */

SAME_MEMBER(nvml_utilization, nvmlUtilization_t, gpu, gpu);
SAME_MEMBER(nvml_utilization, nvmlUtilization_t, memory, memory);
SAME_MEMBER(nvml_memory, nvmlMemory_t, total, total);
SAME_MEMBER(nvml_memory, nvmlMemory_t, free, free);
SAME_MEMBER(nvml_memory, nvmlMemory_t, used, used);
SAME_MEMBER(nvml_memory_v2, nvmlMemory_v2_t, version, version);
SAME_MEMBER(nvml_memory_v2, nvmlMemory_v2_t, total, total);
SAME_MEMBER(nvml_memory_v2, nvmlMemory_v2_t, reserved, reserved);
SAME_MEMBER(nvml_memory_v2, nvmlMemory_v2_t, free, free);
SAME_MEMBER(nvml_memory_v2, nvmlMemory_v2_t, used, used);
SAME_MEMBER(nvml_temperature, nvmlTemperature_t, version, version);
SAME_MEMBER(nvml_temperature, nvmlTemperature_t, sensor, sensorType);
SAME_MEMBER(nvml_temperature, nvmlTemperature_t, celsius, temperature);
SAME_MEMBER(nvml_field, nvmlFieldValue_t, id, fieldId);
SAME_MEMBER(nvml_field, nvmlFieldValue_t, scope, scopeId);
SAME_MEMBER(nvml_field, nvmlFieldValue_t, unix_us, timestamp);
SAME_MEMBER(nvml_field, nvmlFieldValue_t, latency_us, latencyUsec);
SAME_MEMBER(nvml_field, nvmlFieldValue_t, type, valueType);
SAME_MEMBER(nvml_field, nvmlFieldValue_t, status, nvmlReturn);
SAME_MEMBER(nvml_field, nvmlFieldValue_t, value.real, value.dVal);
SAME_MEMBER(nvml_field, nvmlFieldValue_t, value.i32, value.siVal);
SAME_MEMBER(nvml_field, nvmlFieldValue_t, value.u32, value.uiVal);
SAME_MEMBER(nvml_field, nvmlFieldValue_t, value.word, value.ulVal);
SAME_MEMBER(nvml_field, nvmlFieldValue_t, value.u64, value.ullVal);
SAME_MEMBER(nvml_field, nvmlFieldValue_t, value.i64, value.sllVal);
SAME_MEMBER(nvml_field, nvmlFieldValue_t, value.u16, value.usVal);
SAME_MEMBER(nvml_event, nvmlEventData_t, device, device);
SAME_MEMBER(nvml_event, nvmlEventData_t, type, eventType);
SAME_MEMBER(nvml_event, nvmlEventData_t, xid, eventData);
SAME_MEMBER(nvml_event, nvmlEventData_t, gpu_instance, gpuInstanceId);
SAME_MEMBER(nvml_event, nvmlEventData_t, compute_instance, computeInstanceId);

static_assert(NVML_VERSION_OF(struct nvml_memory_v2, 2U) == nvmlMemory_v2, "nvmlMemory_v2");
static_assert(NVML_VERSION_OF(struct nvml_temperature, 1U) == nvmlTemperature_v1, "nvmlTemperature_v1");

/* The daemon names clocks, and the bits of the throttle mask, by their order. */
static_assert(NVML_CLOCK_GRAPHICS == 0 && NVML_CLOCK_SM == 1 && NVML_CLOCK_MEM == 2 && NVML_CLOCK_VIDEO == 3, "clocks");
static_assert(nvmlClocksEventReasonApplicationsClocksSetting == 1 << 1 && nvmlClocksEventReasonSyncBoost == 1 << 4 &&
                  nvmlClocksEventReasonDisplayClockSetting == 1 << 8,
              "throttle reasons");
