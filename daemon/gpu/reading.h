/* What the NVML thread hands to the loop. It is plain data, so that it can be copied. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { GPU_MAX_DEVICES = 64, GPU_MAX_MIG_INSTANCES = 8, GPU_TEXT_BYTES = 96, GPU_CLOCKS = 4 };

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
    char mig_uuids[GPU_MAX_MIG_INSTANCES][GPU_TEXT_BYTES];
    size_t mig_count;
};

/* The device's own counts, which start again when it is reset. */
enum gpu_count {
    GPU_ECC_UNCORRECTED,
    GPU_ROWS_CORRECTABLE,
    GPU_ROWS_UNCORRECTABLE,
    GPU_REMAP_PENDING,
    GPU_REMAP_FAILED,
    GPU_POWER_CAP_NS,
    GPU_SW_THERMAL_NS,
    GPU_HW_THERMAL_NS,
    GPU_POWER_BRAKE_NS,
    GPU_NVLINK_SENT,
    GPU_NVLINK_RECEIVED,
    GPU_PCIE_SENT, /* these two are read at every sweep, as they wrap */
    GPU_PCIE_RECEIVED,
    GPU_COUNTS
};

#define GPU_UNKNOWN UINT64_MAX

struct gpu_counts {
    uint64_t taken_ns; /* of all but the last two */
    uint64_t values[GPU_COUNTS];
    uint64_t summed_links; /* a bit for each link and direction, where we add them up ourselves */
};

struct gpu_reading {
    struct gpu_identity identity;
    uint64_t taken_ns;
    double values[GPU_QUANTITIES]; /* NaN for what was not measured */
    struct gpu_counts counts;
    bool up;
    bool has_xid_watch;
};

/* Counts a value that cannot be true as a loss. For any thread. */
void gpu_report_absurd(const char *uuid, const char *what, double value);

struct gpu_xid {
    char uuid[GPU_TEXT_BYTES];
    uint64_t noticed_ns;
    unsigned code;
};

enum { GPU_KEPT_XIDS = 64 };

/* One pass over every GPU. */
struct gpu_sweep {
    uint64_t finished_ns;
    char problem[2 * GPU_TEXT_BYTES]; /* why some GPU could not be read, or empty */
    bool is_released;
    uint64_t xid_count; /* since the start; the latest are in `xids`, at their number modulo its size */
    struct gpu_xid xids[GPU_KEPT_XIDS];
    size_t installed, count; /* the first includes GPUs that we may not open */
    struct gpu_reading readings[GPU_MAX_DEVICES];
};
