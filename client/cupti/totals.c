#include "totals.h"

#include "busy.h"
#include "driver.h"
#include "lanes.h"
#include "names.h"

#include <infermeter/log.h>

/* A kernel that seems to have run for longer has a corrupt time. */
#define LONGEST_KERNEL_NS (UINT64_C(86400) * 1000000000)

struct kernel {
    char *mangled; /* NULL for an empty slot, or for an overflow series */
    uint64_t hash;
    uint64_t new_ns;
    uint64_t new_launches;
    uint32_t lane;
    infermeter_counter_id seconds;
    infermeter_counter_id launches;
};

/* Kernels on two GPUs overlap without keeping each other waiting, so each GPU has a union of its own. */
struct device {
    struct device *next;
    uint32_t number;
    struct busy busy;
    infermeter_counter_id busy_seconds;
};

struct lane {
    struct device *devices;
    infermeter_counter_id busy_seconds;
    struct kernel overflow;
};

struct totals {
    infermeter *m;
    struct record_counts counts;
    bool warned_of_overflow;
    bool warned_of_lateness;
    struct lane lanes[LANE_LIMIT];
    uint32_t room;
    uint32_t slot_count;
    struct kernel slots[]; /* open addressing, never more than half full */
};

uint64_t totals_register(infermeter *m, unsigned type, const char *name, const char *const *labels) {
    return imcore_register(m, type | IMSHM_BUILTIN, 0, name, NULL, labels, NULL, 0);
}

struct totals *totals_new(infermeter *m, uint32_t limit) {
    struct totals *totals = calloc(1, sizeof *totals + (2 * (size_t)limit + 1) * sizeof(struct kernel));
    if (!totals)
        return NULL;
    totals->m = m;
    totals->room = limit;
    totals->slot_count = 2 * limit + 1;
    return totals;
}

void totals_free(struct totals *totals) {
    totals_clear_spans(totals);
    for (struct lane *lane = totals->lanes; lane < totals->lanes + LANE_LIMIT; lane++) {
        while (lane->devices) {
            struct device *next = lane->devices->next;
            free(lane->devices);
            lane->devices = next;
        }
    }
    for (uint32_t i = 0; i < totals->slot_count; i++)
        free(totals->slots[i].mangled);
    free(totals);
}

static void register_kernel(infermeter *m, struct kernel *kernel, uint32_t lane, const char *label) {
    const char *labels[] = {"lane", lane_name(lane), "kernel", label, NULL};
    kernel->seconds.ref = totals_register(m, IMSHM_COUNTER, "infermeter_gpu_kernel_seconds_total", labels);
    kernel->launches.ref = totals_register(m, IMSHM_COUNTER, "infermeter_gpu_kernel_launches_total", labels);
}

static void warn_once(infermeter *m, bool *warned, const char *advice) {
    if (!*warned)
        *warned = infermeter_log(m, INFERMETER_LOG_WARN, advice, NULL, 0);
}

static struct kernel *overflow_of(struct totals *totals, uint32_t lane) {
    struct kernel *kernel = &totals->lanes[lane].overflow;
    if (kernel->seconds.ref)
        return kernel;
    register_kernel(totals->m, kernel, lane, "(overflow)");
    warn_once(totals->m, &totals->warned_of_overflow, "there are more kernels than INFERMETER_KERNEL_NAMES");
    return kernel;
}

/* By the text of the name: once a module is unloaded, another name can take the same address. */
static struct kernel *kernel_of(struct totals *totals, uint32_t lane, const char *mangled) {
    uint64_t hash = imshm_hash(mangled, strlen(mangled)) + lane;
    struct kernel *kernel = &totals->slots[hash % totals->slot_count];
    for (; kernel->mangled; kernel = &totals->slots[(size_t)(kernel - totals->slots + 1) % totals->slot_count])
        if (kernel->hash == hash && kernel->lane == lane && strcmp(kernel->mangled, mangled) == 0)
            return kernel;
    if (totals->room)
        kernel->mangled = strdup(mangled);
    if (!kernel->mangled)
        return overflow_of(totals, lane);
    char label[KERNEL_LABEL_BYTES];
    totals->room--;
    kernel->hash = hash;
    kernel->lane = lane;
    kernel_label(mangled, label);
    register_kernel(totals->m, kernel, lane, label);
    return kernel;
}

/* NULL if there is no memory. */
static struct device *device_of(struct totals *totals, const struct kernel_run *run) {
    struct device **link = &totals->lanes[run->lane].devices;
    while (*link && (*link)->number != run->device)
        link = &(*link)->next;
    if (*link)
        return *link;
    struct device *device = calloc(1, sizeof *device);
    char uuid[IMCUDA_UUID_BYTES];
    if (!device)
        return NULL;
    device->number = run->device;
    if (driver_device_uuid(run->device, uuid)) {
        const char *labels[] = {"gpu_uuid", uuid, "lane", lane_name(run->lane), NULL};
        device->busy_seconds.ref =
            totals_register(totals->m, IMSHM_COUNTER, "infermeter_gpu_device_busy_seconds_total", labels);
    }
    *link = device;
    return device;
}

void totals_add(struct totals *totals, const struct kernel_run *run) {
    if (!run->start_ns || run->end_ns < run->start_ns || run->end_ns - run->start_ns > LONGEST_KERNEL_NS) {
        totals->counts.untimed++;
        totals->counts.untimed_at_end++;
        return;
    }
    totals->counts.timed++;
    totals->counts.untimed_at_end = 0;
    struct kernel *kernel = kernel_of(totals, run->lane, run->mangled && *run->mangled ? run->mangled : "(unknown)");
    kernel->new_ns += run->end_ns - run->start_ns;
    kernel->new_launches++;
    struct device *device = device_of(totals, run);
    if (!device || !busy_add(&device->busy, run->start_ns, run->end_ns))
        warn_once(totals->m, &totals->warned_of_lateness, "a kernel's record came too late to count as busy time");
}

void totals_add_lost(struct totals *totals, uint64_t records) {
    totals->counts.lost += records;
}

/* The launches go last, so that a scrape which has them has their time too. */
static void publish_kernel(infermeter *m, struct kernel *kernel) {
    if (!kernel->new_launches)
        return;
    infermeter_add(m, kernel->seconds, (double)kernel->new_ns / 1e9);
    infermeter_add(m, kernel->launches, (double)kernel->new_launches);
    kernel->new_ns = 0;
    kernel->new_launches = 0;
}

static void publish_busy(struct totals *totals, uint32_t number) {
    struct lane *lane = &totals->lanes[number];
    uint64_t busy_ns = 0;
    for (struct device *device = lane->devices; device; device = device->next) {
        uint64_t device_ns = busy_take(&device->busy);
        if (device_ns)
            infermeter_add(totals->m, device->busy_seconds, (double)device_ns / 1e9);
        busy_ns += device_ns;
    }
    if (!busy_ns)
        return;
    if (!lane->busy_seconds.ref) {
        const char *labels[] = {"lane", lane_name(number), NULL};
        lane->busy_seconds.ref =
            totals_register(totals->m, IMSHM_COUNTER, "infermeter_gpu_lane_busy_seconds_total", labels);
        if (number == LANE_OVERFLOW)
            infermeter_log(totals->m, INFERMETER_LOG_WARN,
                           "there are over 64 lanes, or a name is over 127 bytes: set INFERMETER_NVTX_LANES", NULL, 0);
    }
    infermeter_add(totals->m, lane->busy_seconds, (double)busy_ns / 1e9);
}

struct record_counts totals_publish(struct totals *totals) {
    struct record_counts counts = totals->counts;
    struct imshm_header *header = imcore_active(totals->m);
    if (header && counts.untimed)
        IMCORE_TALLY(header, IMSHM_INVALID_GPU_TIME, counts.untimed);
    if (header && counts.lost)
        IMCORE_TALLY(header, IMSHM_DROPPED_GPU_TRACE, counts.lost);
    totals->counts = (struct record_counts){0};
    for (uint32_t lane = 0; lane < LANE_LIMIT; lane++) {
        publish_busy(totals, lane);
        publish_kernel(totals->m, &totals->lanes[lane].overflow);
    }
    for (uint32_t i = 0; i < totals->slot_count; i++)
        publish_kernel(totals->m, &totals->slots[i]);
    return counts;
}

void totals_clear_spans(struct totals *totals) {
    for (uint32_t lane = 0; lane < LANE_LIMIT; lane++)
        for (struct device *device = totals->lanes[lane].devices; device; device = device->next)
            busy_clear(&device->busy);
}
