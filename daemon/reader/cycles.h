/* Turning readings of the CPU's cycle counter into time. The counter and the clock are read together for each
 * pass that meets a reading, so the counter's rate only has to carry a reading across the wait for that pass. */
#pragma once

#include "shm_protocol/records.h"

/* What to tell producers, as a header's `cycle_counter`: this machine's, while the kernel keeps time by it. Then
 * it is steady, and the same on every core. */
uint32_t cycles_trusted_counter(uint64_t now_ns);

/* The counter and the clock at one moment. */
struct cycle_anchor {
    uint64_t cycles, ns;
};

/* The counter's rate against the clock, which NTP may speed up or slow down. */
struct cycle_rate {
    struct cycle_anchor since;
    double latest[3]; /* nanoseconds in a cycle, over the latest intervals; 0 before the first */
    uint64_t interval_ns;
};

/* Takes in an anchor that is later than any before. Returns the nanoseconds in a cycle, or 0 if it is too soon. */
double cycle_rate_update(struct cycle_rate *rate, struct cycle_anchor now);

/* One ring's. All zeros is a new one. */
struct cycle_converter {
    bool is_anchored; /* clear it to have the next reading take a new anchor */
    struct cycle_anchor anchor;
    double ns_per_cycle; /* 0 if this machine has no counter */
    /* The latest end. The next phase often starts there, and must do so exactly, though the anchor has changed. */
    uint64_t last_reading, last_ns;
};

void cycles_anchor(struct cycle_converter *converter);

/* A reading that makes no sense becomes a time that makes none. */
static inline uint64_t cycles_to_ns(const struct cycle_converter *converter, uint64_t clock_offset_ns,
                                    uint64_t reading) {
    if (!(reading & IMSHM_IN_CYCLES))
        return reading;
    double ago_ns = (double)(int64_t)(converter->anchor.cycles - (reading - IMSHM_IN_CYCLES)) * converter->ns_per_cycle;
    bool makes_sense = converter->ns_per_cycle > 0 && __builtin_fabs(ago_ns) < 0x1p62;
    return makes_sense ? converter->anchor.ns + clock_offset_ns - (uint64_t)(int64_t)ago_ns : UINT64_MAX;
}

/* Puts a span's times on its producer's clock, which is `clock_offset_ns` ahead of ours. Either may be there already.
 */
static inline void cycles_convert_span(struct cycle_converter *converter, uint64_t clock_offset_ns, uint64_t *start,
                                       uint64_t *end) {
    /* Producers read the counter without a barrier, and a new anchor moves all times a little. */
    enum { SLACK_NS = 10000 };
    if (!converter->is_anchored)
        cycles_anchor(converter);
    uint64_t start_ns =
        *start == converter->last_reading ? converter->last_ns : cycles_to_ns(converter, clock_offset_ns, *start);
    uint64_t end_ns = cycles_to_ns(converter, clock_offset_ns, *end);
    if (end_ns && start_ns - end_ns <= SLACK_NS)
        end_ns = start_ns;
    converter->last_reading = *end;
    converter->last_ns = end_ns;
    *start = start_ns;
    *end = end_ns;
}
