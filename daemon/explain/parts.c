#include "explain/parts.h"

const char *const PART_NAMES[PART_COUNT] = {"queue",     "preempted",     "transfer", "pause",         "cpu_wait",
                                            "straggler", "prefill",       "decode",   "other_prefill", "other_decode",
                                            "slow_step", "between_steps", "other"};

uint64_t parts_sum(const uint64_t ns[PART_COUNT]) {
    uint64_t sum = 0;
    for (enum part part = 0; part < PART_COUNT; part++)
        sum += ns[part];
    return sum;
}

enum part parts_largest_delay(const uint64_t ns[PART_COUNT]) {
    enum part largest = PART_NONE;
    uint64_t largest_ns = 0;
    for (enum part part = 0; part < PART_COUNT; part++) {
        if (!part_is_cause(part) || ns[part] <= largest_ns)
            continue;
        largest = part;
        largest_ns = ns[part];
    }
    return largest;
}

enum part parts_cause(const uint64_t ns[PART_COUNT]) {
    enum part largest = parts_largest_delay(ns);
    return largest != PART_NONE && ns[largest] >= parts_sum(ns) / 10 ? largest : PART_NONE;
}
