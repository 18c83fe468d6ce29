/* The slices that cover a span of time, and their figures added up. */
#pragma once

#include "format/filter.h"
#include "history/lookup.h"

enum { MOST_CHART_POINTS = 1000 };

struct span_query {
    int64_t from_ms, to_ms;
    struct filter models;
    uint64_t points;        /* of its charts; 0 for none */
    bool only_whole_slices; /* a slice that reaches out of the span is left out */
    bool with_buckets;
};

struct slice {
    int level;
    int64_t number, first_child, start_ms, end_ms;
};

/* Lists the fewest slices that cover the span, the latest first. Unless `step_ms` is 0, each lies within one such
 * step, where slices that short are still kept. */
void span_cover(struct sql *sql, const struct span_query *query, int64_t step_ms, struct buffer *slices);

struct figure_sum {
    int64_t series;
    const char *label;
    struct distribution value;
    struct figure_sum *next; /* of its kind */
    UT_hash_handle hh;
};

struct model_sums {
    int64_t id;
    const struct stored_model *stored;
    int64_t from_ms, to_ms;
    struct figure_sum *by_kind[FIGURE_KINDS], *by_series;
    UT_hash_handle hh;
};

/* They borrow from the lookup's names. All zeros is an empty one. */
struct span_sums {
    struct model_sums *models;
    size_t sum_count;
    bool has_left_out; /* at the limit on models or on series */
};

enum { MOST_MODELS_SUMMED = 256 };

/* `kinds` says which are wanted, or is NULL for all. */
void span_sums_add(struct span_sums *sums, struct lookup *lookup, const struct slice *slice,
                   const struct filter *models, const bool *kinds);
void span_sums_free(struct span_sums *sums);

/* An empty one if there is none. `label` is empty for none. */
const struct distribution *model_sums_get(const struct model_sums *model, enum figure_kind kind, const char *label);

static inline double model_sums_total(const struct model_sums *model, enum figure_kind kind) {
    return model_sums_get(model, kind, "")->moments.sum;
}

/* For each second of a live producer, or NaN. */
double model_sums_rate(const struct model_sums *model, enum rated rated);

/* As in the snapshot, a proxy's model with no name is shown only if it has requests. */
bool model_sums_is_shown(const struct model_sums *model);
