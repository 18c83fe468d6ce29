/* A producer's phases, lanes and pauses: the spans that have ended, and what is open. */
#pragma once

#include "ingest/bindings.h"

struct timers {
    struct producer *producer;
    struct bindings *bindings;
    struct plain_span last_phase; /* its entry is 0 until one has ended */
};

/* `name` is the producer's in the flight recorder. */
void timers_apply_spans(struct timers *timers, struct recorded_name *name, const struct plain_span *spans, size_t count,
                        uint32_t thread_id);

/* Takes an EVENT_OPEN_TIMERS, and brings the producer's activity up to date. */
void timers_apply_open(struct timers *timers, const struct event *event);

/* Has the recorder keep the names of what is open for as long as its latest span. */
void timers_keep_open_names(const struct timers *timers);
