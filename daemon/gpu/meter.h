/* Turns one GPU's readings into the energy between them. */
#pragma once

#include "gpu/reading.h"

enum meter_source { METER_COUNTER, METER_INTEGRATED, METER_SOURCES };
extern const char *const METER_SOURCE_NAMES[METER_SOURCES];

/* The last reading that said anything about energy. All zeros before the first. */
struct meter {
    uint64_t taken_ns;
    double millijoules, watts;
};

struct meter_step {
    uint64_t from_ns, to_ns;
    double joules;
    enum meter_source source;
};

/* Returns whether the reading closes an interval, which is then in `step`. Power is not integrated
 * across more than `longest_ns`. */
bool meter_advance(struct meter *meter, const struct gpu_reading *reading, uint64_t longest_ns,
                   struct meter_step *step);
