/* What one side of a comparison measured: the results of bench.h, a saved snapshot, or a span of history. */
#pragma once

#include "base/array.h"
#include "cli/tail_bounds.h"

#include <jansson.h>
#include <stdbool.h>

enum side { BEFORE, AFTER, SIDES };
enum goal { GOAL_NONE, GOAL_LOWER, GOAL_HIGHER };

enum trait {
    TRAIT_CORE = 1,     /* a model that has it once has it whenever it works, unlike a phase of its start */
    TRAIT_P99 = 2,      /* history gives its p99 a row */
    TRAIT_PER_STEP = 4, /* the requests of a batch share each sample */
    TRAIT_QUEUED = 8,   /* it includes the wait to be scheduled */
    TRAIT_WEIGHTED = 16 /* by tokens, though the tokens of one output are one observation */
};

struct measurement {
    const char *name;
    const char *unit;
    enum goal goal;
    unsigned traits;
    struct sample sample;   /* of this side alone */
    struct outline whole;   /* as it was read */
    struct outline removed; /* what the other side had of that */
    struct buffer bins;     /* in history */
    double recent_count;    /* in a snapshot's last 60 s */
    double created;         /* in Unix seconds, if a snapshot says */
};

/* A model's figures that add up over replicas. What was not measured is NaN. */
enum total {
    /* A snapshot has these since its start, */
    TOTAL_ENDED,
    TOTAL_FAILED,
    TOTAL_CANCELLED,
    TOTAL_TOKENS,
    TOTAL_PROMPT_TOKENS,
    TOTAL_NAN_OUTPUTS,
    /* these for the span that is asked for, */
    TOTAL_JUDGED,
    TOTAL_MISSED,
    TOTAL_VERIFIES,
    TOTAL_DRAFTED,
    TOTAL_ACCEPTED,
    TOTAL_JOULES,
    TOTAL_METERED_TOKENS,
    TOTAL_PREFIX_QUERIED,
    TOTAL_PREFIX_HIT,
    /* and these, if at all, as of its moment. */
    TOTAL_OPEN,
    TOTAL_WAITING,
    TOTAL_STALLS,
    TOTAL_LIVE_SECONDS,
    TOTAL_HELD_UP_SECONDS, /* of requests' time that is neither work nor a wait for others */
    TOTAL_COUNT,
    TOTAL_FIRST_SPANNED = TOTAL_JUDGED,
    TOTAL_FIRST_MOMENTARY = TOTAL_OPEN
};

/* What is paired as a whole: a model, a series of a producer's own, or a file's benchmarks. */
struct subject {
    enum { SUBJECT_BENCHMARKS, SUBJECT_MODEL, SUBJECT_SERIES } kind;
    const char *name;  /* as it is printed */
    const char *title; /* with its labels */
    json_t *labels;
    struct buffer measurements;
    struct buffer batches; /* in history: see equal_batches.h */
    double totals[TOTAL_COUNT];
    double token_rate, rate_seconds; /* and how long that was measured for */
    double oldest_open_seconds;
    double kv_usage_peak;
    double created;  /* in Unix seconds, if a snapshot says */
    double from, to; /* its first and last figures, in history */
    bool is_live;
    bool is_recent;        /* it recorded in a snapshot's last 60 s */
    bool is_unknown_model; /* a proxy's model with no name, which holds what the server did not accept */
    bool shares_totals;    /* with the other side's subject of this title */
};

struct results {
    enum results_kind { RESULTS_BENCHMARKS, RESULTS_SNAPSHOT, RESULTS_HISTORY } kind;
    json_t *root;
    struct buffer subjects;
    size_t measurement_count;
    double daemon_start, time; /* of a snapshot, in Unix seconds */
    struct record_counts {
        double applied, dropped, invalid;
    } records;
};

/* `span` is "since_start" or "last_60s". Returns false with the cause appended to `error`. Either
 * way, call results_free. The texts are safe to print, and last until scratch_clear (styled.h). */
bool results_read(struct results *results, const char *bytes, size_t size, const char *span, struct buffer *error);
/* The same for an answer of /history, which it takes over. */
bool results_read_history(struct results *results, json_t *answer, struct buffer *error);
void results_free(struct results *results);
