/* A producer, which is one handle's segment, as anyone may read it. producers.h has the calls that
 * start and end one. */
#pragma once

#include "engine/model.h"
#include "engine/request.h"

/* An open phase or pause. Its name is NULL if there is none. */
struct open_span {
    char *name;
    uint64_t name_id; /* the flight recorder's */
    uint64_t since_ns;
};

/* What a producer was in the middle of when it was last looked at. */
struct activity {
    uint64_t step_since_ns; /* 0 if no step is open */
    struct open_span phase, pause;
    char *last_phase; /* the one that ended last, or NULL */
};

/* Outcomes are tallies and verdicts come from records, so the two are matched up. */
struct pending_verdicts {
    uint64_t found[VERDICT_COUNT], found_unmeasured; /* in this pass's records */
    uint64_t awaited, awaited_since_ns;              /* ends that have been tallied, whose records have not come */
    uint64_t errors, refusals;                       /* a refusal is tallied just before its error */
    bool may_have_lost;                              /* some such records, since the last matching */
};

enum { OPEN_BATCHES = 16 };

struct producer {
    /* Who it is. */
    uint64_t serial;
    const char *command, *segment_name, *level;
    const char *labels; /* packed; may be NULL */
    uint64_t name_id;   /* the flight recorder's */
    uint64_t opened_ns;
    uint32_t pid, ring_count, ring_bytes;
    char pid_label[24];    /* unique among live producers, with a suffix if need be */
    bool reports_progress; /* a client of protocol 1.0 does not */
    bool was_known;        /* to an earlier daemon */
    bool is_proxy;         /* it sees its engine's requests from outside */

    /* Where it belongs. */
    bool lacks_own_model; /* live ones left no place for it, so it is in the overflow model */
    bool held_rank;       /* under an earlier daemon */
    bool has_ended;       /* and is being drained for the last time */
    bool has_been_seen_live;
    struct model *model;
    struct engine *engine;
    struct rank *rank;        /* NULL unless it is one */
    struct membership wanted; /* with its own copy of the group's name, which is NULL if it has asked for none */

    /* What it has recorded. */
    uint64_t now_ns, epoch;             /* when its events are being applied, and the slice that they count in */
    uint64_t applied, dropped, invalid; /* its recording calls */
    uint64_t active_ns;                 /* when it last made one, as near as polling can tell */
    struct scheduler_state published;   /* its last state */
    struct scheduler_state scheduler;   /* the same, unless another rank speaks for its group */
    uint32_t kv_block_tokens;
    bool reports_scheduling, skips_scheduling; /* a request has been scheduled; and one has had output without */
    struct batch batches[OPEN_BATCHES];        /* a ring of the latest, for their steps, which may overlap */
    uint64_t batch_count;
    uint64_t open_requests; /* by its own count, which cannot drop */
    uint64_t requests_begun;
    struct request_table requests;
    struct pending_verdicts verdicts;
    struct gpu_usage *energy;

    /* What health needs. health.c has the rules. */
    struct activity activity;
    struct signs signs;
    struct lost_member noted_loss;       /* from an earlier daemon, until it has found its engine */
    uint64_t looked_ns;                  /* the start of its last pass for health, or 0 before the first */
    uint64_t published_ns, off_ns;       /* when it last published, and was last seen at level off; or 0 */
    uint64_t arrival_ns, timeout_ns;     /* when a request last began or ended in any way, and last timed out */
    uint64_t heard_ns;                   /* when a proxy last heard its server, or 0 while no stream owes it a byte */
    uint64_t last_step_ns, step_end_ns;  /* the latest start, and the latest end */
    uint64_t completed_ns, overtaken_ns; /* the end and the begin of the request that completed last */
    char *unjudged_reason;
    bool is_recording, has_stepped, has_notes, has_looked, is_stalled, has_died;
    struct series *idle_gauge, *stalled_gauge;

    struct producer *prev, *next; /* in its model */
    struct producer *prev_member, *next_member;
    UT_hash_handle hh;
};

/* The first live producer with a greater serial number, or NULL. They start at 1. */
const struct producer *producer_after(const struct models *models, uint64_t serial);

/* That of its step which began then, or NULL. */
static inline const struct batch *producer_batch(const struct producer *producer, uint64_t step_start_ns) {
    for (uint64_t back = 1; back <= producer->batch_count && back <= OPEN_BATCHES; back++) {
        const struct batch *batch = &producer->batches[(producer->batch_count - back) % OPEN_BATCHES];
        if (batch->step_start_ns == step_start_ns)
            return batch;
    }
    return NULL;
}

static inline double seconds_since(uint64_t then_ns, uint64_t now_ns) {
    return time_is_before(then_ns, now_ns) ? ns_to_seconds(now_ns - then_ns) : 0;
}

static inline double producer_idle_seconds(const struct producer *producer, uint64_t now_ns) {
    return seconds_since(producer->active_ns, now_ns);
}

static inline void activity_free(struct activity *activity) {
    free(activity->phase.name);
    free(activity->pause.name);
    free(activity->last_phase);
    *activity = (struct activity){0};
}
