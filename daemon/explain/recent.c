#include "explain/recent.h"

#include "base/alloc.h"

/* The whole of the slowest 1% may lie in one slice, and how many that is shows only later. So each keeps this many. */
enum { MOST_KEPT = 1024 };

void part_sums_add(struct part_sums *sums, const uint64_t ns[PART_COUNT]) {
    sums->count++;
    for (enum part part = 0; part < PART_COUNT; part++)
        sums->ns[part] += (double)ns[part];
}

static void empty(struct recent_slice *slice) {
    for (size_t i = 0; i < top_count(&slice->slowest); i++)
        free(top_items(&slice->slowest)[i].item);
    buffer_free(&slice->slowest.heap);
    *slice = (struct recent_slice){0};
}

void recent_parts_add(struct recent_parts *recent, uint64_t epoch, const uint64_t ns[PART_COUNT]) {
    struct recent_slice *slice = &recent->slices[epoch % WINDOW_SLICES];
    if (epoch == EPOCH_LONG_AGO || epoch < slice->epoch)
        return;
    if (epoch != slice->epoch) {
        empty(slice);
        slice->epoch = epoch;
    }
    part_sums_add(&slice->sums, ns);
    uint64_t duration_ns = parts_sum(ns);
    if (top_admits(&slice->slowest, MOST_KEPT, duration_ns))
        free(
            top_add(&slice->slowest, MOST_KEPT, (struct ranked){duration_ns, copy_bytes(ns, PART_COUNT * sizeof *ns)}));
}

struct part_sums recent_parts_all(const struct recent_parts *recent, uint64_t epoch) {
    struct part_sums sums = {0};
    for (const struct recent_slice *slice = recent->slices; slice < recent->slices + WINDOW_SLICES; slice++) {
        if (!epoch_is_recent(slice->epoch, epoch))
            continue;
        sums.count += slice->sums.count;
        for (enum part part = 0; part < PART_COUNT; part++)
            sums.ns[part] += slice->sums.ns[part];
    }
    return sums;
}

struct part_sums recent_parts_slowest(const struct recent_parts *recent, uint64_t epoch) {
    size_t most = (recent_parts_all(recent, epoch).count + 99) / 100;
    most = most < MOST_KEPT ? most : MOST_KEPT;
    struct top slowest = {0};
    for (const struct recent_slice *slice = recent->slices; slice < recent->slices + WINDOW_SLICES; slice++)
        for (size_t i = 0; epoch_is_recent(slice->epoch, epoch) && i < top_count(&slice->slowest); i++)
            if (top_admits(&slowest, most, top_items(&slice->slowest)[i].key))
                top_add(&slowest, most, top_items(&slice->slowest)[i]);
    struct part_sums sums = {0};
    for (size_t i = 0; i < top_count(&slowest); i++)
        part_sums_add(&sums, top_items(&slowest)[i].item);
    buffer_free(&slowest.heap);
    return sums;
}

void recent_parts_free(struct recent_parts *recent) {
    for (size_t i = 0; recent && i < WINDOW_SLICES; i++)
        empty(&recent->slices[i]);
    free(recent);
}
