/* Exports every series at each interval. A batch is made only once the one before has gone, so however large
 * the store is and whatever the receiver does, there is one in memory. */
#pragma once

#include "otlp/collector.h"
#include "otlp/courier.h"
#include "otlp/metric_writer.h"
#include "service/pipeline.h"

struct metric_export {
    struct courier courier;
    struct pipeline *pipeline;
    struct collector collector;
    struct metric_writer writer;
    struct unconfirmed *unconfirmed; /* the totals in the batch, until it is answered */
    enum { EXPORT_RESTING, EXPORT_REFRESHING, EXPORT_COLLECTING } stage;
    bool is_due;
    bool is_given_up; /* the rest of the round is only counted */
    uint64_t ticket, deadline_ns;
    uv_timer_t timer;
    uv_idle_t worker;
};

/* `export` must outlast the loop. */
void metric_export_start(struct metric_export *export, struct otlp_context *context, struct pipeline *pipeline);
void metric_export_stop(struct metric_export *export);

/* For a stop: begins one last round, after any that is under way. */
void metric_export_hurry(struct metric_export *export);
bool metric_export_is_done(const struct metric_export *export);
