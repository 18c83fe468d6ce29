#include "gpu/faults.h"

#include "base/log.h"

static const struct {
    const char *reason, *advice;
} FAULTS[GPU_FAULTS] = {
    [GPU_FAULT_NO_NVML] = {"no_nvml", "NVML is not installed, so there are no GPU device metrics"},
    [GPU_FAULT_NO_DRIVER] = {"no_driver", "NVML shows no GPU: check the driver, and access to /dev/nvidia*"},
    [GPU_FAULT_LOST] = {"device_lost", "a GPU has fallen off the bus or needs a reset"},
    [GPU_FAULT_CALL] = {"call_failed", "NVML refused a call"},
    [GPU_FAULT_ABSURD] = {"absurd_reading", "NVML gave a reading that cannot be true, and it was left out"},
    [GPU_FAULT_COUNTER_FELL] = {"counter_fell", "a GPU's energy counter stepped back, as when the driver reloads"},
    [GPU_FAULT_STALE] = {"stale", "NVML is not answering, so the GPU readings are stale"},
};

const char *gpu_fault_reason(enum gpu_fault fault) {
    return FAULTS[fault].reason;
}

void gpu_fault(uint64_t counts[GPU_FAULTS], enum gpu_fault fault, const char *subject, const char *detail) {
    counts[fault]++;
    if (!log_is_first(FAULTS[fault].advice, subject))
        return;
    /* Many hosts have no GPU, and that is nothing to warn of. */
    LOG(fault == GPU_FAULT_NO_NVML ? LOG_LEVEL_INFO : LOG_LEVEL_WARN, FAULTS[fault].advice,
        LOG_TEXT("subject", subject), LOG_TEXT("detail", detail), LOG_TEXT("reason", FAULTS[fault].reason));
}
