/* Models, as anyone may read them. models.h has the calls that change them.
 *
 * A model sums the engines of one name and set of labels, and outlives them until it is forgotten. */
#pragma once

#include "base/ratio.h"
#include "engine/journal.h"
#include "explain/endings.h"
#include "explain/parts.h"
#include "store/series.h"

enum verdict { VERDICT_MET, VERDICT_MISSED, VERDICT_NOT_JUDGED, VERDICT_COUNT };
extern const char *const VERDICT_NAMES[VERDICT_COUNT];

enum compat { COMPAT_NONE, COMPAT_VLLM };
enum unready { UNREADY_WHEN_STALLED, UNREADY_WHEN_STARVED };

struct model_settings {
    uint64_t slo_ttft_ns, slo_tpot_ns; /* 0 for no objective */
    uint64_t stall_after_ns;
    uint64_t max_models, max_open_requests;
    int compat, unready_when;
    bool has_history, has_genai;
    const char *genai_operation, *genai_provider;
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
    struct engine *engines; /* likewise, by their ids */
    uint64_t last_engine_id;
    uint64_t open_request_count; /* in all producers' tables */
    struct producer *fullest;    /* whose table was the largest when one last grew; may be NULL */
    uint64_t last_request_serial;
    struct finished *finished;
    struct journal *journal;         /* NULL unless a history is kept */
    struct request_watcher *watcher; /* NULL unless spans are exported */
    uint64_t *recent_transfers;      /* for telling a second receive; NULL until the first */
};

/* A pointer to one is good until the loop next turns. Whatever lasts longer keeps its id. */
struct model {
    struct models *models;
    uint64_t id;
    const char *name;                   /* NULL for none */
    char *labels;                       /* packed, model_name among them */
    struct model_labels *shared_labels; /* a copy for its finished requests, which may outlast it */
    struct series_owner owner;
    struct buffer fixed; /* pointers to the series that it holds until it is forgotten */
    /* By metric, for those with no labels of their own; NULL until first used. */
    struct series *series[METRIC_COUNT];
    struct window *recent[METRIC_COUNT];
    struct series *outcomes[OUTCOME_COUNT];
    struct series *verdicts[VERDICT_COUNT];
    struct window *recent_verdicts; /* one for each, if there is an objective */
    struct series *parts[PART_COUNT];
    struct recent_parts *recent_parts; /* NULL until a request has been explained */
    struct speculation *speculation;
    struct vllm_mirror *vllm;
    struct genai_mirror *genai;
    struct model_energy *energy;
    struct model_journal journal;
    struct scheduler_state scheduler;
    uint64_t kv_block_tokens;
    uint64_t since_ns; /* from when its windows hold everything */
    bool has_gap;      /* some of what came before that is of unknown age */
    bool is_proxied;   /* a proxy has been among its producers */
    struct producer *producers;
    size_t holds; /* one for each producer */
    struct ended ended;
    UT_hash_handle hh, hh_by_id;
};

/* NULL if it has been forgotten. */
const struct model *model_by_id(const struct models *models, uint64_t id);

/* The first model with a greater id, or NULL. Ids start at 1. */
const struct model *model_after(const struct models *models, uint64_t id);

static inline const struct model *model_of(const struct series *series) {
    return series->owner ? CONTAINER_OF(series->owner, struct model, owner) : NULL;
}

/* A counter's growth in the last 60 s, and that as a rate. Both are 0 for one that does not show. */
double model_recent(const struct model *model, enum metric metric, uint64_t now_ns);
double model_rate(const struct model *model, enum metric metric, uint64_t now_ns);

static inline double scheduler_kv_usage(const struct scheduler_state *state) {
    return ratio((double)(state->kv_total - state->kv_free), (double)state->kv_total);
}
