/* What an engine's steps usually cost. Batches of nearly the same size share a band, which has a cost of
 * its own, so no shape is assumed. A fit through the bands covers batches that are new. */
#pragma once

#include "base/buffer.h"
#include "explain/cost_fit.h"
#include "explain/names.h"

/* With this many steps, a band has a cost that others are judged by. */
enum { STEPS_TO_KNOW = 3 };

struct cost_band {
    uint32_t key;
    uint32_t step_count;
    uint32_t seconds_seen, last_second; /* in how many different seconds, and the latest */
    struct work centre;                 /* the mean of its steps' */
    double ns;                          /* at the centre: a geometric mean, with outliers reined in */
    double fitted_ns;                   /* what the fit gives there */
    float phase_shares[MOST_NAMES];
};

/* All zeros knows nothing. */
struct costs {
    struct buffer bands;
    uint16_t *slots;   /* a hash table of 1 + a band's index; NULL until the first */
    uint32_t solo_key; /* of the latest band of one decode alone */
    struct cost_fit fit;
    float largest[WORK_SIZES];
    bool has_kind[WORK_KINDS];
    uint64_t step_count, fitted_count; /* learnt in all, and as of the last fit */
    bool has_new_band;
};

struct estimate {
    double ns;              /* 0 if there is nothing to go by */
    double reach;           /* from 1: how many times larger the batch is than any so far, so `ns` may be too low */
    struct cost_band *band; /* NULL for none; good until the next step is learnt */
    bool is_known;          /* it comes from the band, and not from the fit alone */
};

struct estimate costs_estimate(const struct costs *costs, const struct work *work);

/* What an average one of a batch's decodes costs alone; 0 if there is nothing to go by. */
double costs_solo_decode(const struct costs *costs, const struct work *work);

struct cost_sample {
    const struct work *work;
    double ns;
    double widest;             /* its logarithm counts as no further than this from the estimate's */
    const float *phase_shares; /* NULL if they are not to be learnt */
    uint64_t time_ns;
};

/* `estimate` is the latest, and is for the same work. */
void costs_learn(struct costs *costs, const struct estimate *estimate, const struct cost_sample *sample);

struct costs costs_copy(const struct costs *costs);

/* Leaves it knowing nothing. */
void costs_free(struct costs *costs);
