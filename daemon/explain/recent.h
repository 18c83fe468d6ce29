/* Where one model's requests of the last 60 s spent their time. */
#pragma once

#include "explain/parts.h"
#include "explain/top.h"
#include "store/window.h"

struct part_sums {
    uint64_t count;
    double ns[PART_COUNT];
};

void part_sums_add(struct part_sums *sums, const uint64_t ns[PART_COUNT]);

/* All zeros is an empty one. */
struct recent_parts {
    struct recent_slice {
        uint64_t epoch;
        struct part_sums sums;
        struct top slowest; /* arrays of parts, by their sums */
    } slices[WINDOW_SLICES];
};

void recent_parts_add(struct recent_parts *recent, uint64_t epoch, const uint64_t ns[PART_COUNT]);

/* Over the slices that are recent as of `epoch`. */
struct part_sums recent_parts_all(const struct recent_parts *recent, uint64_t epoch);

/* The same for the slowest 1%, rounded up. */
struct part_sums recent_parts_slowest(const struct recent_parts *recent, uint64_t epoch);

/* Takes NULL. */
void recent_parts_free(struct recent_parts *recent);
