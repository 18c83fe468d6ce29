/* Which of a model's figures the history keeps. Each is a distribution: a counter has only a sum, and a gauge
 * has no buckets. The buckets of steps.by_batch hold its summed sizes, with 1 + an enum batch_size for a key. */
#pragma once

#include "catalog/catalog.h"
#include "engine/journal.h"
#include "store/distribution.h"

enum figure_kind {
#define FIGURE(id, ...) FIGURE_##id,
#include "history/figures.def"
#undef FIGURE
    FIGURE_KINDS,
    FIGURE_PLAIN_KINDS = FIGURE_PHASES
};

extern const struct figure_info {
    enum metric metric; /* METRIC_COUNT for none */
    const char *name, *unit;
} FIGURES[FIGURE_KINDS];

/* These two give FIGURE_KINDS for one that is not kept. */
enum figure_kind figure_of_metric(enum metric metric);
enum figure_kind figure_named(const char *name);

/* What has a rate. Whatever came in a backlog of unknown age is also kept as FIGURE_BACKLOG, with one of these
 * for a label, so that it can count in the totals and yet make no spike. */
enum rated { RATED_SECONDS, RATED_TOKENS, RATED_PROMPT_TOKENS, RATED_REQUESTS, RATED_FAILED, RATED_KINDS };
extern const char *const RATED_NAMES[RATED_KINDS];

void figure_add_to_rated(double rated[RATED_KINDS], enum figure_kind kind, const char *label, double sum);

struct distribution figure_of_batch_class(const struct batch_class *batch);

static inline void figure_merge(struct distribution *into, const struct distribution *more) {
    if (!more->moments.count)
        into->moments.sum += more->moments.sum;
    distribution_merge(into, more);
}
