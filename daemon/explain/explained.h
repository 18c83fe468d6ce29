/* A request with its parts, its cause and its culprit. It depends on nothing that the daemon can forget. */
#pragma once

#include "explain/account.h"
#include "explain/endings.h"
#include "explain/waits.h"

/* A model's packed labels, for as long as any of its requests is kept. */
struct model_labels {
    size_t references;
    char packed[];
};

struct model_labels *model_labels_new(const char *packed, size_t bytes);
void model_labels_drop(struct model_labels *labels);

/* What few requests need, until they are explained. */
struct request_extras {
    struct buffer preemptions; /* see account_advance */
    struct account account;
};

/* A resume has the whole of its preemption, and replaces what was noted before. */
void request_extras_add(struct request_extras **extras, struct preemption preemption);

/* For a proxy's request, whose parts are those that its server has stated, if it has stated any. */
void request_extras_state(struct request_extras **extras, const struct request_event *end);

/* Brings its account forward, for steps that are about to be dropped. */
void request_extras_advance(struct request_extras **extras, const struct timeline *timeline,
                            const struct milestones *milestones, uint64_t until_ns);

struct request_extras *request_extras_copy(const struct request_extras *extras);
void request_extras_free(struct request_extras *extras);

struct explained {
    uint32_t references;
    uint8_t ending; /* an outcome, ENDING_SENT or ENDING_OPEN */
    uint8_t cause, short_of, behind;
    struct identity *identity;
    struct model_labels *model;
    struct milestones milestones;
    uint32_t longest_gap_us;        /* 0 if it is not known */
    bool is_later_leg;              /* it came from another host, and its time to first token is not known */
    bool is_proxied, has_estimates; /* see struct proxied */
    bool has_missed_objective;
    uint64_t ns[PART_COUNT];
    struct waits *waits; /* may be NULL */

    /* Of its largest delay, if that is its cause or it has another leg. One of the two, or neither. */
    char *culprit;
    struct identity *culprit_request;
    uint32_t culprit_tokens;

    /* The flight recorder's names for the producers of its records, and of its engine's steps. */
    uint64_t producer_id, steps_producer_id;
    uint64_t recorded_id; /* and the number that its spans have there */

    /* For the history on disk. */
    uint64_t stored_number; /* 0 until it has been handed over */
    bool has_news;          /* it waits to be, perhaps again */
    bool was_joined;        /* to a later leg, which now stands for it */

    struct request_extras *extras; /* until it is explained; may be NULL */
};

static inline uint64_t explained_duration_ns(const struct explained *request) {
    return request->milestones.end_ns - request->milestones.begin_ns;
}

/* With no output, the wait for a first token has lasted until its end. */
static inline uint64_t explained_first_token_wait_ns(const struct explained *request) {
    const struct milestones *milestones = &request->milestones;
    return (milestones->first_ns ? milestones->first_ns : milestones->end_ns) - milestones->begin_ns;
}

static inline bool explained_has_failed(const struct explained *request) {
    return request->ending >= OUTCOME_TIMEOUT && request->ending <= OUTCOME_ABANDONED;
}

/* The id, name or rank that is to blame for its cause, or NULL. */
const char *explained_culprit(const struct explained *request);

/* What it came to in this process. */
struct leg {
    uint64_t ns[PART_COUNT];
    struct stretch others_prompts;
};

/* Works out its parts. Any time before it came to this process is `other`, until that leg is joined to it. */
struct leg explained_work_out(struct explained *request, const struct timeline *timeline);

/* Looks again for whose prompt held it up, since one that was still being computed is known only later. */
void explained_blame_prompt(struct explained *request, const struct timeline *timeline, const struct stretch *stretch);

/* Takes in the leg that sent it here. */
void explained_join(struct explained *request, const struct explained *earlier);

/* Of one with nothing worked out. The copy has references of its own. */
struct explained *explained_copy(const struct explained *request);

static inline struct explained *explained_keep(struct explained *request) {
    request->references++;
    return request;
}

/* Takes NULL. */
void explained_drop(struct explained *request);
