/* One GPU's errors, throttled time and traffic, as series. */
#pragma once

#include "base/buffer.h"
#include "gpu/reading.h"
#include "gpu/xid.h"
#include "store/series.h"

struct store;

struct xid_tally {
    unsigned code;
    struct series *count;
    uint64_t noticed_ns;
    uint64_t reported_ns; /* as an incident, or 0 */
};

/* All zeros before the first reading. A series is NULL until it has a value. */
struct gpu_health {
    struct series *series[GPU_COUNTS];
    struct count_mark {
        uint64_t value;
        uint64_t taken_ns; /* 0 if there is none to count from */
    } marks[GPU_COUNTS];
    uint64_t summed_links;
    bool has_wide_pcie_counts;
    double ecc_since_reset; /* NaN if it was not read */
    uint64_t counts_taken_ns;
    struct series *last_xid[XID_SOURCES];
    struct buffer xids; /* of struct xid_tally */
};

/* Moves the series on. Returns NVML's bits for what has held the clocks down since the last reading. */
unsigned gpu_health_read(struct gpu_health *health, struct store *store, const struct gpu_reading *reading);

/* The gauges go. The counters stay, and go on from the next reading. */
void gpu_health_lose(struct gpu_health *health);

struct xid_tally *gpu_health_count_xid(struct gpu_health *health, struct store *store, const struct gpu_xid *xid);

/* The `cause`, `reason` or `direction` of a count's series, or NULL. */
const char *gpu_count_label(enum gpu_count count);

void gpu_health_free(struct gpu_health *health);
