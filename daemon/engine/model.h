/* Producers, engines and models, as anyone may read them. models.h has the calls that change them.
 *
 * A producer is one handle's segment. An engine is one scheduler, and each producer is an engine alone.
 * A model sums the engines of one name and set of labels, and outlives them until it is forgotten. */
#pragma once

#include "event/event.h"
#include "store/series.h"

extern const char *const OUTCOME_NAMES[OUTCOME_COUNT];

enum compat { COMPAT_NONE, COMPAT_VLLM };

struct model_settings {
    uint64_t slo_ttft_ns, slo_tpot_ns; /* 0 for no objective */
    uint64_t stall_after_ns;
    uint64_t max_models;
    int compat;
};

struct models {
    const struct model_settings *settings;
    struct store *store;
    struct energy *energy;
    struct model *all; /* by their labels, in the order of their ids */
    struct model *by_id;
    struct model *overflow; /* takes those that find no place. It needs none itself, and is never forgotten */
    struct ended_queue ended;
    uint64_t last_id;
    uint64_t releases;          /* how often a model has lost its last engine */
    struct producer *producers; /* the live ones, by their serial numbers and in that order */
    uint64_t last_serial;
};

/* A pointer to one is good until the loop next turns. Whatever lasts longer keeps its id. */
struct model {
    struct models *models;
    uint64_t id;
    const char *name; /* NULL for none */
    char *labels;     /* packed, model_name among them */
    struct series_owner owner;
    struct buffer fixed; /* pointers to the series that it holds until it is forgotten */
    /* By metric, for those with no labels of their own; NULL until first used. */
    struct series *series[METRIC_COUNT];
    struct window *recent[METRIC_COUNT];
    struct series *outcomes[OUTCOME_COUNT];
    struct speculation *speculation;
    struct vllm_mirror *vllm;
    struct model_energy *energy;
    struct scheduler_state scheduler;
    uint64_t kv_block_tokens;
    uint64_t since_ns; /* from when its windows hold everything */
    struct engine *engines;
    size_t holds; /* one for each engine */
    struct ended ended;
    UT_hash_handle hh, hh_by_id;
};

struct engine {
    struct model *model;
    uint64_t now_ns, epoch; /* when its events are being applied, and the slice that they count in */
    struct scheduler_state scheduler;
    uint64_t open_requests;
    bool lacks_own_model; /* live ones left no place for it, so it is in the overflow model */
    struct gpu_usage *energy;
    struct engine *prev, *next;
};

struct producer {
    struct engine engine;
    uint64_t serial;
    uint32_t pid, ring_count, ring_bytes;
    char pid_label[24]; /* unique among live producers, with a suffix if need be */
    const char *command, *segment_name, *level;
    const char *labels;                 /* packed, from its INFERMETER_LABELS; may be NULL */
    uint64_t applied, dropped, invalid; /* its recording calls */
    uint64_t active_ns;                 /* when it last recorded, as near as polling can tell */
    bool is_stalled;
    struct series *idle_gauge, *stalled_gauge;
    UT_hash_handle hh;
};

/* NULL if it has been forgotten. */
const struct model *model_by_id(const struct models *models, uint64_t id);

/* The first model with a greater id, or NULL. Ids start at 1. */
const struct model *model_after(const struct models *models, uint64_t id);

/* The same for a live producer and its serial number. */
const struct producer *producer_after(const struct models *models, uint64_t serial);

static inline const struct model *model_of(const struct series *series) {
    return series->owner ? CONTAINER_OF(series->owner, struct model, owner) : NULL;
}

/* A counter's growth in the last 60 s, and that as a rate. Both are 0 for one that does not show. */
double model_recent(const struct model *model, enum metric metric, uint64_t now_ns);
double model_rate(const struct model *model, enum metric metric, uint64_t now_ns);

static inline double producer_idle_seconds(const struct producer *producer, uint64_t now_ns) {
    return now_ns > producer->active_ns ? ns_to_seconds(now_ns - producer->active_ns) : 0;
}

/* NaN, which stands for "not measured", when there is nothing to divide by. */
static inline double ratio(double part, double whole) {
    return whole > 0 ? part / whole : NAN;
}

static inline double scheduler_kv_usage(const struct scheduler_state *state) {
    return ratio((double)(state->kv_total - state->kv_free), (double)state->kv_total);
}
