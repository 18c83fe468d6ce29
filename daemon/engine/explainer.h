/* What an engine keeps to explain its requests, as anyone may read it. explaining.h has the calls that
 * change it. */
#pragma once

#include "engine/engine.h"
#include "explain/explained.h"

/* A request that has closed waits until all that happened in its time has been drained, from every member. */
struct closed_request {
    struct explained *request;
    uint64_t drained_ns, epoch;
    struct request_latencies latencies;
};

enum { BLAMES_IN_DOUBT = 256 };

struct explainer {
    struct timeline timeline;
    struct buffer closed;
    uint64_t steps_producer_id; /* the flight recorder's name for the member that gave the latest step */
    uint64_t slowdowns_begun;   /* as of when they were last shown */
    bool was_slowed;
    uint64_t created_ns;
    uint64_t dropped_ns; /* when a member with open requests was last found to have lost records; or 0 */

    /* The latest requests that ended while another's prompt was being computed; a ring of BLAMES_IN_DOUBT. */
    struct doubtful_blame {
        struct explained *request;
        struct stretch stretch;
    } * doubtful;
    size_t doubtful_count; /* ever */
};

/* NULL if the engine has yet to record anything that needs one. */
static inline const struct timeline *engine_timeline(const struct engine *engine) {
    return engine->explainer ? &engine->explainer->timeline : NULL;
}

/* A row's milestones, with `end_ns` for its end, all within its life. */
struct milestones milestones_of_row(const struct producer *producer, const struct request *row, uint64_t end_ns);

/* A row as a request of its own, with nothing worked out and no extras. */
struct explained *explained_of_row(const struct producer *producer, const struct request *row, unsigned ending,
                                   uint64_t end_ns);

/* These two give what is known so far, in a copy for the caller to drop. The row must have a begin. */
struct explained *explain_open_request(const struct producer *producer, const struct request *row, uint64_t now_ns);
struct explained *explain_closed_request(const struct engine *engine, const struct closed_request *closed);
