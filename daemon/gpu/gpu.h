/* Device metrics, read from NVML. All of this belongs to the loop's thread. */
#pragma once

#include "base/options.h"
#include "engine/model.h"
#include "gpu/incidents.h"
#include "gpu/meter.h"

#include <uv.h>

enum gpu_mode { GPU_AUTO, GPU_OFF };

struct gpu_settings {
    int mode;
    uint64_t interval_ns;
};

option_parser gpu_parse_interval;

enum gpu_status { GPU_OK, GPU_NO_NVML, GPU_FAILED, GPU_STALE, GPU_RELEASED };

/* In the order of NVML's clock types, and of the bits of its mask. */
enum { GPU_THROTTLE_REASONS = 9 };
extern const char *const GPU_CLOCK_NAMES[GPU_CLOCKS], *const GPU_THROTTLE_NAMES[GPU_THROTTLE_REASONS];

/* A GPU that has been seen. It stays, as its counters do. A series is NULL until it has a value. */
struct gpu_device {
    struct gpu_identity identity;
    struct series *up, *gauges[GPU_THROTTLE_MASK], *throttled[GPU_THROTTLE_REASONS], *energy[METER_SOURCES];
    struct meter meter;
    const char *energy_source; /* of the latest interval */
    struct gpu_health health;
    struct throttle throttle;
    struct gpu_device *next;
};

/* Never fails: without NVML there are no GPU series. `drain` brings the engines up to date. */
struct gpu *gpu_start(uv_loop_t *loop, const struct gpu_settings *settings, struct models *models,
                      void (*drain)(void *), void *drain_data);
/* Ends the spells of throttling, while there is still a history to tell. */
void gpu_halt(struct gpu *gpu);
void gpu_stop(struct gpu *gpu);

/* Brings the GPU series up to date before they are read. It makes no NVML call. `gpu` may be NULL
 * here and below, for a view with no reader. */
void gpu_refresh(struct gpu *gpu);

/* `detail` becomes what is wrong, or NULL. It can be set beside GPU_OK, when only some GPUs are up. */
enum gpu_status gpu_status(const struct gpu *gpu, const char **detail);
const struct gpu_device *gpu_devices(const struct gpu *gpu);
const struct gpu_incidents *gpu_incidents(const struct gpu *gpu);
