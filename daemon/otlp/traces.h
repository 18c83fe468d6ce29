/* Queues the requests that are kept, and sends their spans in batches. A request is encoded only when its batch
 * is made, so the queue is small and has what was learnt of it meanwhile. */
#pragma once

#include "engine/request_watcher.h"
#include "otlp/courier.h"
#include "otlp/legs.h"

struct trace_export {
    struct courier courier;
    struct request_watcher watcher;
    struct models *models;
    struct sampling sampling;
    struct legs legs;
    struct queued *notable, *ordinary; /* the failed and the slow, which go first; and the rest */
    uint64_t queued_spans;
    bool is_due; /* what is queued is not to wait for a full batch */
    uv_timer_t batch_timer, legs_timer;
    uv_idle_t batcher;
};

/* `export` must outlast the loop. */
void trace_export_start(struct trace_export *export, struct otlp_context *context, struct models *models);

/* For a stop: sends all that waits. */
void trace_export_hurry(struct trace_export *export);
bool trace_export_is_done(const struct trace_export *export);

/* It must have been hurried. */
void trace_export_stop(struct trace_export *export);
