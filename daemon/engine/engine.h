/* Engines and their ranks, as anyone may read them. engines.h has the calls that change them.
 *
 * An engine is one scheduler: a group of producers that have joined each other, or a producer alone. */
#pragma once

#include "engine/producer.h"

/* An engine has work while its scheduler says so. Its loop is alive when it records a step, a tick, a
 * span, a token or a verify. It makes progress when it computes a token or completes a request. */
enum health {
    HEALTH_IDLE,
    HEALTH_WORKING,
    HEALTH_PAUSED,
    HEALTH_NOT_JUDGED,
    HEALTH_STARVED, /* it has work and is alive, and has long made no progress */
    HEALTH_STALLED, /* it has work, and has long not been alive */
    HEALTH_COUNT
};
extern const char *const HEALTH_NAMES[HEALTH_COUNT];

struct rank_phase {
    uint64_t name_id;
    struct series *series;
    UT_hash_handle hh;
};

/* One row of a group's table. It outlives its producer, so that a stall can name a rank that has died. */
struct rank {
    uint32_t number, pid;
    char label[12];
    struct stage *stage;
    struct producer *producer; /* NULL once that has ended */
    uint64_t ended_ns;
    bool has_died;
    bool has_published;
    struct activity last_activity; /* of one that has ended */
    uint64_t arrivals;             /* 1 + the latest round that it has arrived at, or 0 */
    bool is_late;                  /* another of its stage has arrived at a later round */
    bool is_blamed, is_straggler;
    double cost;           /* of late, the share of a round for which the others wait for it alone; or NaN */
    uint32_t recent_lasts; /* in its stage's window */
    struct buffer waiting; /* its arrivals that have yet to be compared */
    size_t waiting_from;
    struct series *steps, *rounds, *lasts, *lateness, *blamed_gauge, *straggler_gauge;
    struct rank_phase *phases;
    struct rank *prev, *next; /* by number */
    struct rank *prev_peer, *next_peer;
};

enum { STAGE_WINDOW = 64 };

/* The ranks that are compared with each other. */
struct stage {
    uint32_t number;
    struct rank *ranks; /* linked by `next_peer` */
    uint64_t arrivals;  /* the most of any */
    struct compared_round {
        struct rank *last; /* NULL for a tie */
        double lead_ns;    /* by how much it was last */
        double length_ns;  /* since the round before */
    } window[STAGE_WINDOW];
    uint64_t compared, assessed; /* rounds, since its ranks last changed */
    uint64_t completed_ns;       /* when the last of them was complete, or 0 */
    uint64_t compared_at_ns;
    struct streak { /* of rounds in which one rank was last by a fair margin */
        const struct rank *rank;
        uint64_t since_ns;
        double odds; /* against that being chance */
    } streak;
    struct timeline *timeline; /* its engine's */
    struct stage *prev, *next;
};

struct engine {
    uint64_t id;
    struct model *model;
    char *group;              /* NULL for a producer alone */
    struct producer *members; /* linked by `next_member`; never empty */
    size_t member_count, looked_count;
    uint32_t size; /* its ranks on all hosts, as the latest to join said */
    struct rank *ranks;
    struct stage *stages;
    bool has_new_rank;  /* and no arrival since */
    unsigned gathering; /* for this many more judgements, its rounds wait for ranks that have yet to be found */
    struct rank *publishing_rank; /* ranks mirror one scheduler, so the lowest that publishes speaks for all */
    bool front_end_steps;         /* a member that is no rank records steps, so rank 0's are not the model's */
    bool reports_batches;
    bool is_announced; /* see incidents.h */
    struct lost_member lost;
    uint64_t seen_progress_ns; /* when this daemon last saw it make any, or 0 */

    struct explainer *explainer; /* NULL until it is needed */

    /* As of the last judgement. */
    uint64_t judged_ns; /* all that its members recorded before this had been drained; 0 before the first */
    enum health health;
    bool has_work;
    struct signs signs;
    struct series *stalled_gauge, *starved_gauge, *slowdown_gauge;
    UT_hash_handle hh;
};

/* NULL if it has ended. */
const struct engine *engine_by_id(const struct models *models, uint64_t id);

/* The first engine with a greater id, or NULL. Ids start at 1. */
const struct engine *engine_after(const struct models *models, uint64_t id);

/* Whether it has shown itself to be one. A producer of plain metrics has not. */
static inline bool engine_has_loop(const struct engine *engine) {
    return engine->stalled_gauge != NULL;
}

static inline bool engine_is_sick(const struct engine *engine) {
    return engine->health >= HEALTH_STARVED;
}

static inline bool engine_is_ready(const struct engine *engine) {
    bool is_strict = engine->model->models->settings->unready_when == UNREADY_WHEN_STARVED;
    return engine->health < (is_strict ? HEALTH_STARVED : HEALTH_STALLED);
}

/* Requests, over all its members. */
struct engine_load {
    uint64_t waiting, running, open;
};
struct engine_load engine_load(const struct engine *engine);

/* Why its health cannot be judged, or NULL if it can. */
const char *engine_unjudged_reason(const struct engine *engine);

/* The member that a report is about: a live rank that is to blame, or else the one that runs the loop. */
const struct producer *engine_subject(const struct engine *engine);

static inline const struct activity *rank_activity(const struct rank *rank) {
    return rank->producer ? &rank->producer->activity : &rank->last_activity;
}

/* A group's ranks step together, so its model counts each step, phase and tick once. That goes by the rank
 * that a producer has asked for, so one that was refused does not count them again. */
static inline bool producer_gives_phases(const struct producer *producer) {
    return !producer->wanted.is_rank || producer->wanted.rank == 0;
}

static inline bool producer_gives_steps(const struct producer *producer) {
    return producer_gives_phases(producer) && !(producer->rank && producer->engine->front_end_steps);
}

/* A rank that has just ended has given the ticks that the others have yet to be drained of. */
static inline bool producer_gives_ticks(const struct producer *producer) {
    const struct rank *first = producer->engine->ranks;
    while (producer->rank && first != producer->rank && !first->has_published)
        first = first->next;
    return !producer->rank || first == producer->rank;
}

static inline bool producer_gives_state(const struct producer *producer) {
    return !producer->rank || !producer->engine->publishing_rank || producer->engine->publishing_rank == producer->rank;
}
