/* Export over OTLP/HTTP. docs/architecture.md has its shape. */
#pragma once

#include "otlp/metrics.h"
#include "otlp/traces.h"

/* It must outlast the loop. */
struct otlp {
    struct otlp_context context;
    struct metric_export metrics;
    struct trace_export traces;
    uv_timer_t stop_check;
    uint64_t stop_by_ns;
};

/* Reads the headers, which may wait for a pipe. Returns false, with the reason in `error`. Either way, call
 * otlp_close. While export is off, this and the rest do nothing. */
bool otlp_open(struct otlp *otlp, const struct otlp_settings *settings, struct buffer *error);
void otlp_close(struct otlp *otlp);

/* For once the saved totals are in. */
void otlp_start(struct otlp *otlp, uv_loop_t *loop, struct pipeline *pipeline);

/* Reads the headers again. */
void otlp_reload(struct otlp *otlp, uv_loop_t *loop);

/* For when the loop has stopped and the pipeline has been halted. Runs the loop until the last of both signals has
 * gone, for 5 s at most, or until somebody stops it. */
void otlp_finish(struct otlp *otlp);
