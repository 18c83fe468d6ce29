/* The table of a producer's requests, as anyone may read it. requests.h has the calls that change it.
 *
 * No count or latency depends on it: those come from the records alone. It holds what no one record
 * says, for health, energy, explanations and the flight recorder. */
#pragma once

#include "base/containers.h"
#include "engine/request_latencies.h"
#include "event/event.h"
#include "event/notes.h"
#include "explain/identity.h"

/* Rings are drained one after another, so a request's records can come in any order. One that has
 * closed waits for the end of the pass, by when the rest have come. It then stays for one more pass, so
 * that a record which was being written meanwhile does not open it again. */
enum request_stage { REQUEST_OPEN, REQUEST_CLOSED, REQUEST_SETTLED, REQUEST_STAGES };

/* A time is 0 until a record has given it. */
struct request {
    uint64_t id;
    enum request_stage stage;
    struct identity *identity;
    uint64_t begin_ns;
    uint64_t arrived_ns; /* at this producer: its begin, or when it was received */
    uint64_t sent_ns;    /* by the process that it was received from, if that has the same clock */
    uint64_t scheduled_ns, first_ns, last_ns, end_ns;
    uint64_t preempted_ns; /* the latest time */
    uint32_t preemptions, resumptions;
    uint32_t preemptions_at_close, longest_gap_us; /* as its last record says */
    uint32_t prompt_tokens, cached_tokens, output_tokens;
    bool was_sent; /* else, once it has closed, it has an outcome */
    bool was_received, was_served_elsewhere, is_later_leg;
    bool has_missed_objective;
    bool has_estimates; /* see struct proxied */
    uint8_t short_of;   /* when it was scheduled, if its engine has no steps to tell by */
    enum outcome outcome;
    uint64_t settled_in_pass;
    struct request_latencies latencies;
    struct served_request *served; /* its share of the GPUs, if those are metered */
    struct request_extras *extras; /* NULL unless it has been preempted, is old, or has stated times */
    struct request *prev, *next;
    UT_hash_handle hh;
};

struct request_table {
    struct request *by_id;
    struct request *lists[REQUEST_STAGES]; /* each the oldest first */
    size_t counts[REQUEST_STAGES];
    uint64_t passes;
    /* As of the last survey. The oldest has the time of its begin. */
    struct noted_request oldest, newest;
    uint64_t all_since_ns;        /* no open request began before this, listed or not; or 0 */
    uint64_t unlisted_since_ns;   /* the same, of those whose begins an earlier daemon drained */
    uint64_t doubted_ns;          /* a row from before this may be of a request that has ended */
    uint64_t surplus, surplus_ns; /* how many more were open than the producer's own count, and when */
};

static inline bool request_is_preempted(const struct request *request) {
    return request->preemptions > request->resumptions && request->preempted_ns;
}

/* An output since its preemption shows that it ran again, though no record said so. */
static inline bool request_ended_preempted(const struct request *request) {
    return request_is_preempted(request) && request->end_ns &&
           !time_is_before(request->preempted_ns, request->last_ns) &&
           !time_is_before(request->end_ns, request->preempted_ns);
}
