/* Lays the times that a server has stated over those that were seen on the wire. */
#pragma once

#include "event/event.h"
#include "proxy/reply.h"

#define NOTHING_STATED ((struct proxied){0, 0, NOT_STATED, NOT_STATED, NOT_STATED, NOT_STATED})

/* A time is 0 if it is not known. */
struct wire_milestones {
    uint64_t begin_ns;
    uint64_t asked_ns; /* when the whole request had come */
    uint64_t scheduled_ns, first_ns, last_ns, end_ns;
    struct proxied parts; /* they never add up to more than its duration */
};

/* Fills in the parts, when it was scheduled, and the outputs' times if none was seen. */
void milestones_add_stated(struct wire_milestones *milestones, const struct stated_times *stated, uint32_t tokens);
