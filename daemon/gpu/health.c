#include "gpu/health.h"

#include "base/array.h"
#include "base/clock.h"
#include "gpu/nvml_abi.h"
#include "store/store.h"

#include <stdio.h>

/* A busy GPU touches its power cap all the time. It is throttled by it from this share of the time. */
#define NOTABLE_POWER_CAP_SHARE 0.1
#define MOST_BYTES_IN_A_SECOND 1e13

static const struct count_info {
    enum metric metric;
    enum { GAUGE, ERRORS, NANOSECONDS, BYTES } kind;
    const char *label;
    uint64_t most; /* anything above is a placeholder */
    unsigned throttle_bit;
} COUNTS[GPU_COUNTS] = {
    [GPU_ECC_UNCORRECTED] = {METRIC_GPU_ECC_ERRORS, ERRORS, NULL, INT32_MAX, 0},
    [GPU_ROWS_CORRECTABLE] = {METRIC_GPU_REMAPPED_ROWS, GAUGE, "correctable", 1 << 20, 0},
    [GPU_ROWS_UNCORRECTABLE] = {METRIC_GPU_REMAPPED_ROWS, GAUGE, "uncorrectable", 1 << 20, 0},
    [GPU_REMAP_PENDING] = {METRIC_GPU_REMAP_PENDING, GAUGE, NULL, 1, 0},
    [GPU_REMAP_FAILED] = {METRIC_GPU_REMAP_FAILED, GAUGE, NULL, 1, 0},
    [GPU_POWER_CAP_NS] = {METRIC_GPU_THROTTLED_TIME, NANOSECONDS, "power_cap", INT64_MAX - 1, NVML_BIT_POWER_CAP},
    [GPU_SW_THERMAL_NS] = {METRIC_GPU_THROTTLED_TIME, NANOSECONDS, "sw_thermal", INT64_MAX - 1, NVML_BIT_SW_THERMAL},
    [GPU_HW_THERMAL_NS] = {METRIC_GPU_THROTTLED_TIME, NANOSECONDS, "hw_thermal", INT64_MAX - 1, NVML_BIT_HW_THERMAL},
    [GPU_POWER_BRAKE_NS] = {METRIC_GPU_THROTTLED_TIME, NANOSECONDS, "power_brake", INT64_MAX - 1, NVML_BIT_POWER_BRAKE},
    [GPU_NVLINK_SENT] = {METRIC_GPU_NVLINK_BYTES, BYTES, "sent", INT64_MAX - 1, 0},
    [GPU_NVLINK_RECEIVED] = {METRIC_GPU_NVLINK_BYTES, BYTES, "received", INT64_MAX - 1, 0},
    [GPU_PCIE_SENT] = {METRIC_GPU_PCIE_BYTES, BYTES, "sent", INT64_MAX - 1, 0},
    [GPU_PCIE_RECEIVED] = {METRIC_GPU_PCIE_BYTES, BYTES, "received", INT64_MAX - 1, 0},
};

const char *gpu_count_label(enum gpu_count count) {
    return COUNTS[count].label;
}

/* A count that falls has been reset, unless it is one of 32 bits that has wrapped. */
static uint64_t growth_of(struct gpu_health *health, enum gpu_count count, uint64_t value) {
    uint64_t before = health->marks[count].value;
    if (value >= before)
        return value - before;
    if (count >= GPU_PCIE_SENT && !health->has_wide_pcie_counts)
        return (uint32_t)(value - before);
    return COUNTS[count].kind == ERRORS ? value : 0;
}

/* Returns by what share of the time it has grown, which means something for nanoseconds alone. */
static double advance(struct gpu_health *health, const char *uuid, enum gpu_count count, struct count_mark now) {
    const struct count_info *info = &COUNTS[count];
    struct series *counter = health->series[count];
    struct count_mark before = health->marks[count];
    health->has_wide_pcie_counts |= count >= GPU_PCIE_SENT && now.value > UINT32_MAX;
    uint64_t growth = before.taken_ns ? growth_of(health, count, now.value) : 0;
    health->marks[count] = now;
    /* Errors from before our start still tell of the card. */
    if (!before.taken_ns && info->kind == ERRORS)
        counter_raise_to(counter, (double)now.value);
    if (!growth)
        return 0;
    double seconds = ns_to_seconds(now.taken_ns - before.taken_ns);
    double amount = info->kind == NANOSECONDS ? ns_to_seconds(growth) : (double)growth;
    /* The driver moves its counts in steps, so one can run a little ahead of our clock. */
    double most = info->kind == NANOSECONDS ? seconds + 2 : (seconds + 1) * MOST_BYTES_IN_A_SECOND;
    if (amount > most) {
        gpu_report_absurd(uuid, CATALOG[info->metric].name, (double)now.value);
        return 0;
    }
    counter_add(counter, amount);
    return amount / seconds;
}

/* Returns the count's throttle bit if it has grown enough to matter. */
static unsigned read_count(struct gpu_health *health, struct store *store, const struct gpu_reading *reading,
                           enum gpu_count count) {
    const struct count_info *info = &COUNTS[count];
    const char *uuid = reading->identity.uuid;
    struct series **series = &health->series[count];
    struct count_mark now = {reading->counts.values[count],
                             count >= GPU_PCIE_SENT ? reading->taken_ns : reading->counts.taken_ns};
    bool is_known = now.value <= info->most;
    if (!is_known && now.value != GPU_UNKNOWN)
        gpu_report_absurd(uuid, CATALOG[info->metric].name, (double)now.value);
    if (count == GPU_ECC_UNCORRECTED)
        health->ecc_since_reset = is_known ? (double)now.value : NAN;
    if (!*series && !is_known)
        return 0;
    if (!*series)
        *series = store_hold_builtin(store, info->metric, NULL, (const char *[]){uuid, info->label});
    if (info->kind == GAUGE)
        gauge_set(*series, is_known ? (double)now.value : NAN);
    if (!is_known || info->kind == GAUGE)
        return 0;
    double share = advance(health, uuid, count, now);
    return share > (count == GPU_POWER_CAP_NS ? NOTABLE_POWER_CAP_SHARE : 0) ? info->throttle_bit : 0;
}

/* The mask shows only one moment, so it speaks just for the reasons whose time is not counted. */
static unsigned uncounted_throttles(const struct gpu_reading *reading) {
    double mask = reading->values[GPU_THROTTLE_MASK];
    unsigned uncounted = NVML_BIT_HW_SLOWDOWN;
    for (enum gpu_count count = GPU_POWER_CAP_NS; count <= GPU_POWER_BRAKE_NS; count++)
        if (reading->counts.values[count] > COUNTS[count].most)
            uncounted |= COUNTS[count].throttle_bit;
    return isnan(mask) ? 0 : (unsigned)mask & uncounted;
}

/* These are there from the start, so that the first error is a change that an alert can see. */
static void hold_last_xids(struct gpu_health *health, struct store *store, const char *uuid) {
    for (size_t i = 0; i < XID_SOURCES && !health->last_xid[i]; i++) {
        const char *labels[] = {uuid, XID_SOURCE_NAMES[i]};
        health->last_xid[i] = store_hold_builtin(store, METRIC_GPU_LAST_XID, NULL, labels);
        gauge_set(health->last_xid[i], 0);
    }
}

unsigned gpu_health_read(struct gpu_health *health, struct store *store, const struct gpu_reading *reading) {
    bool has_all = reading->counts.taken_ns != health->counts_taken_ns;
    unsigned throttles = uncounted_throttles(reading);
    health->counts_taken_ns = reading->counts.taken_ns;
    /* A link that comes back brings all that it has ever carried. */
    if (reading->counts.summed_links != health->summed_links) {
        health->summed_links = reading->counts.summed_links;
        health->marks[GPU_NVLINK_SENT].taken_ns = 0;
        health->marks[GPU_NVLINK_RECEIVED].taken_ns = 0;
    }
    for (enum gpu_count count = has_all ? 0 : GPU_PCIE_SENT; count < GPU_COUNTS; count++)
        throttles |= read_count(health, store, reading, count);
    if (reading->has_xid_watch)
        hold_last_xids(health, store, reading->identity.uuid);
    return throttles;
}

void gpu_health_lose(struct gpu_health *health) {
    health->counts_taken_ns = 0;
    health->ecc_since_reset = NAN;
    for (enum gpu_count count = 0; count < GPU_COUNTS; count++) {
        if (health->series[count] && COUNTS[count].kind == GAUGE)
            gauge_set(health->series[count], NAN);
        /* Over a gap, a wrap cannot be told from a reset, nor can throttling be given a time. */
        if (COUNTS[count].kind != ERRORS)
            health->marks[count].taken_ns = 0;
    }
}

static struct xid_tally *tally_of(struct gpu_health *health, struct store *store, const struct gpu_xid *xid) {
    char code[16];
    ARRAY_EACH(struct xid_tally, tally, health->xids)
        if (tally->code == xid->code)
            return tally;
    snprintf(code, sizeof code, "%u", xid->code);
    struct xid_tally *tally = ARRAY_APPEND(struct xid_tally, health->xids);
    *tally = (struct xid_tally){.code = xid->code};
    tally->count = store_hold_builtin(store, METRIC_GPU_XIDS, NULL, (const char *[]){xid->uuid, code});
    return tally;
}

struct xid_tally *gpu_health_count_xid(struct gpu_health *health, struct store *store, const struct gpu_xid *xid) {
    struct xid_tally *tally = tally_of(health, store, xid);
    tally->noticed_ns = xid->noticed_ns;
    counter_add(tally->count, 1);
    hold_last_xids(health, store, xid->uuid);
    gauge_set(health->last_xid[xid_source(xid->code)], unix_seconds_at(xid->noticed_ns));
    return tally;
}

void gpu_health_free(struct gpu_health *health) {
    buffer_free(&health->xids);
}
