/* Whether a step was slow for its batch, and what to learn from it.
 *
 * One step is slow if it is well outside the scatter. Steps that are each within it are slow together if
 * they add up to that, and they are then a run. A run that lasts becomes a slowdown. */
#pragma once

#include "explain/baseline.h"
#include "explain/scatter.h"
#include "explain/slowdown.h"
#include "explain/times.h"

/* The fit's own errors widen the last. */
enum scatter_kind { SCATTER_DECODES, SCATTER_PREFILLS, SCATTER_FITTED, SCATTER_KINDS };

/* All zeros has seen no step. */
struct judge {
    struct costs costs;
    struct scatter scatters[SCATTER_KINDS];
    struct baseline baseline;
    struct slowdown_watch slowdowns;
    double evidence;            /* of a run, in standard deviations */
    uint64_t evidence_since_ns; /* the start of the step that gave the first of it */
    bool is_in_run;
    float latest_shares[WORK_KINDS][MOST_NAMES]; /* of the latest band that was known, for those that are not */
    bool was_swollen;                            /* the latest step, by this phase */
    uint16_t swollen_phase;
};

struct judged_step {
    struct interval when;
    const struct work *work;
    double net_ns;         /* its length, less the delays that were measured */
    bool is_disturbed;     /* those were large, so that may be off */
    const float *phase_ns; /* MOST_NAMES of them */
};

struct step_verdict {
    bool is_slow;
    bool is_long;        /* enough to be slow, if it turns out to be in a run */
    bool begins_run;     /* since the judge's `evidence_since_ns` */
    double slowed_share; /* of its length, that a slowdown explains */
    uint16_t phase;      /* that grew, or NOBODY */
};

/* The length beyond which a step is slow by itself. */
double judge_outlier_ns(const struct judge *judge, const struct work *work, const struct estimate *estimate);

/* Steps come in order. `estimate` is the latest from the judge's costs. */
struct step_verdict judge_step(struct judge *judge, const struct judged_step *step, const struct estimate *estimate);
