/* What the NVML thread hands to the loop. It is plain data, so that it can be copied. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { GPU_MAX_DEVICES = 64, GPU_MAX_SLICES = 8, GPU_TEXT_BYTES = 96, GPU_CLOCKS = 4 };

enum gpu_quantity {
    GPU_WATTS,
    GPU_UTILIZATION,
    GPU_MEMORY_USED,
    GPU_MEMORY_CAPACITY,
    GPU_CELSIUS,
    GPU_FIRST_CLOCK, /* in hertz, in NVML's order */
    GPU_THROTTLE_MASK = GPU_FIRST_CLOCK + GPU_CLOCKS,
    GPU_MILLIJOULES, /* the device's own counter */
    GPU_QUANTITIES
};

/* No card draws this much, so anything above it is a placeholder. */
#define GPU_MAX_WATTS 10000.0

struct gpu_identity {
    char uuid[GPU_TEXT_BYTES], name[GPU_TEXT_BYTES];
    char slices[GPU_MAX_SLICES][GPU_TEXT_BYTES]; /* the UUIDs of its MIG instances */
    size_t slice_count;
};

struct gpu_reading {
    struct gpu_identity identity;
    uint64_t taken_ns;
    double values[GPU_QUANTITIES]; /* NaN for what was not measured */
    bool up;
};

/* One pass over every GPU. */
struct gpu_sweep {
    uint64_t finished_ns;
    char problem[2 * GPU_TEXT_BYTES]; /* why some GPU could not be read, or empty */
    size_t installed, count;          /* the first includes GPUs that we may not open */
    struct gpu_reading readings[GPU_MAX_DEVICES];
};
