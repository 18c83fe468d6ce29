/* The names of the parts, and which is a request's cause. */
#pragma once

#include "catalog/parts.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

extern const char *const PART_NAMES[PART_COUNT];

/* NULL for PART_NONE. */
static inline const char *part_name(enum part part) {
    return part < PART_COUNT ? PART_NAMES[part] : NULL;
}

static inline bool part_is_cause(enum part part) {
    return part != PART_PREFILL && part != PART_DECODE && part < PART_OTHER;
}

uint64_t parts_sum(const uint64_t ns[PART_COUNT]);

/* The largest that can be a cause, or PART_NONE if they are all 0. */
enum part parts_largest_delay(const uint64_t ns[PART_COUNT]);

/* The same, if it is at least a tenth of the whole. */
enum part parts_cause(const uint64_t ns[PART_COUNT]);
