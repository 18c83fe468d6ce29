/* Every moment of a request belongs to exactly one part. docs/explain.md says what each means. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Where two overlap, the earlier one wins. */
enum part {
    PART_QUEUE,
    PART_PREEMPTED,
    PART_TRANSFER,
    PART_PAUSE,
    PART_CPU_WAIT,
    PART_STRAGGLER,
    PART_PREFILL,
    PART_DECODE,
    PART_OTHER_PREFILL,
    PART_OTHER_DECODE,
    PART_SLOW_STEP,
    PART_BETWEEN_STEPS,
    PART_OTHER,
    PART_COUNT,
    PART_NONE = PART_COUNT
};

extern const char *const PART_NAMES[PART_COUNT];

static inline bool part_is_cause(enum part part) {
    return part != PART_PREFILL && part != PART_DECODE && part < PART_OTHER;
}

uint64_t parts_sum(const uint64_t ns[PART_COUNT]);

/* The largest that can be a cause, or PART_NONE if they are all 0. */
enum part parts_largest_delay(const uint64_t ns[PART_COUNT]);

/* The same, if it is at least a tenth of the whole. */
enum part parts_cause(const uint64_t ns[PART_COUNT]);
