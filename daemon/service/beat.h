/* --beat: one log line each interval, with the headline figures of every model and pack. */
#pragma once

#include "service/pipeline.h"

struct beat {
    struct pipeline *pipeline;
    uv_timer_t timer;
    uv_idle_t turn; /* active while a line is being put together */
    uint64_t ticket, last_model_id;
    struct buffer fields;
};

/* With an interval of 0 it stays silent. `beat` must outlast the loop. */
void beat_start(struct beat *beat, uv_loop_t *loop, struct pipeline *pipeline, uint64_t interval_ns);
void beat_stop(struct beat *beat);

/* The same line for the end of a run, with the models that have ended too. The view must be fresh. */
void beat_log_final(const struct view *view);
