/* The header's tallies: what a producer counted outside its rings. */
#pragma once

#include "event/event.h"
#include "reader/segment.h"

struct tallies {
    struct segment *segment;
    uint64_t taken[IMSHM_TALLIES], seen[IMSHM_TALLIES];
};

/* Goes on from where any earlier daemon left off. */
void tallies_resume(struct tallies *tallies, struct segment *segment);

void tallies_look(struct tallies *tallies);

/* Whether the last look found that some counter's cell has been added to. */
static inline bool tallies_show_spills(const struct tallies *tallies) {
    return tallies->seen[IMSHM_SPILLED] != tallies->taken[IMSHM_SPILLED];
}

/* Sends what the last look found new, and marks it as taken. Then it sends the number of open requests. */
void tallies_take(struct tallies *tallies, struct event_sink *sink);
