#include "explain/judge.h"

#include <math.h>

/* The logarithm of three times the fit's estimate. */
#define NARROWEST_FITTED_LIMIT 1.1

/* A step adds to the evidence of a run if it is a standard deviation longer than usual, and a quarter longer. */
#define NARROWEST_ALLOWANCE 0.22
#define EVIDENCE_OF_RUN 8.0
#define MOST_EVIDENCE 10.0
#define MOST_FROM_ONE_STEP 4.0

/* A phase is swollen if it alone has added so much to a step. */
#define SWOLLEN 0.6

/* A run that lasts longer and has not become a slowdown may rest on costs that were learnt wrong. */
#define LONGEST_RUN_NS (25 * NS_PER_SECOND)

/* However well its band is known, a step has its own scatter, which this stands for in its weight. */
#define OWN_VARIANCE 0.1

/* A batch that is this much larger than any before says nothing of the scatter. */
#define LONGEST_REACH 1.1

static enum scatter_kind scatter_kind_of(const struct work *work, const struct estimate *estimate) {
    if (!estimate->is_known)
        return SCATTER_FITTED;
    return work->kind == WORK_DECODES ? SCATTER_DECODES : SCATTER_PREFILLS;
}

static double limit_of(const struct judge *judge, enum scatter_kind kind) {
    return greater(scatter_limit(&judge->scatters[kind]), kind == SCATTER_FITTED ? NARROWEST_FITTED_LIMIT : 0);
}

double judge_outlier_ns(const struct judge *judge, const struct work *work, const struct estimate *estimate) {
    return estimate->ns * estimate->reach * exp(limit_of(judge, scatter_kind_of(work, estimate)));
}

static struct growth growth_of(const struct judge *judge, const struct judged_step *step,
                               const struct estimate *estimate) {
    const float *shares = estimate->is_known ? estimate->band->phase_shares : judge->latest_shares[step->work->kind];
    struct growth growth = {.usual_ns = (float)estimate->ns, .added_ns = (float)(step->net_ns - estimate->ns)};
    for (size_t i = 0; i < MOST_NAMES; i++) {
        growth.usual_phase_ns[i] = shares[i] * growth.usual_ns;
        growth.added_phase_ns[i] = step->phase_ns[i] - growth.usual_phase_ns[i];
    }
    return growth;
}

/* Chance may swell any phase of one step, but not the same one in step after step. */
static bool swells_again(struct judge *judge, const struct growth *growth, uint16_t phase, bool is_known) {
    bool is_swollen = phase != NOBODY && growth_beyond_the_rest(growth, phase) >= SWOLLEN;
    bool is_again = is_swollen && judge->was_swollen && phase == judge->swollen_phase;
    judge->was_swollen = is_again || (is_swollen && is_known);
    judge->swollen_phase = phase;
    return is_again;
}

/* A cumulative sum. Steps of new batches can keep a run or a swelling going, as its backlog makes them, but cannot
 * start one. It names the phase of a long step, which every slow one is. */
static void weigh_run(struct judge *judge, const struct judged_step *step, const struct estimate *estimate,
                      double deviation, double spread, struct step_verdict *verdict) {
    double allowance = greater(spread, NARROWEST_ALLOWANCE);
    verdict->is_long = deviation > allowance / 2;
    bool is_sure = false;
    if (verdict->is_long) {
        struct growth growth = growth_of(judge, step, estimate);
        verdict->phase = growth_phase(&growth);
        is_sure = swells_again(judge, &growth, verdict->phase, estimate->is_known);
    } else {
        judge->was_swollen = false;
    }
    if (!estimate->is_known && !judge->is_in_run && !is_sure)
        return;
    if (estimate->is_known)
        allowance += 2 * spread / sqrt(estimate->band->step_count);
    if (judge->evidence <= 0)
        judge->evidence_since_ns = step->when.from_ns;
    judge->evidence += is_sure ? MOST_FROM_ONE_STEP : lesser((deviation - allowance) / spread, MOST_FROM_ONE_STEP);
    judge->evidence = lesser(greater(judge->evidence, 0), MOST_EVIDENCE);
    verdict->begins_run = !judge->is_in_run && judge->evidence >= EVIDENCE_OF_RUN;
    judge->is_in_run = verdict->begins_run || (judge->is_in_run && judge->evidence > 0);
}

/* What is amiss must not become the norm. But a band that is new has to start somewhere. */
static bool may_learn(const struct judge *judge, const struct judged_step *step, const struct estimate *estimate) {
    if (judge->is_in_run && time_is_before(step->when.to_ns, judge->evidence_since_ns + LONGEST_RUN_NS))
        return false;
    return !estimate->is_known || !step->is_disturbed;
}

static void watch_for_slowdown(struct judge *judge, const struct judged_step *step, double spread) {
    struct slowdown_watch *watch = &judge->slowdowns;
    uint64_t begun_before = watch->begun_count;
    struct comparison found;
    if (!step->is_disturbed && baseline_compare(&judge->baseline, step->work, step->net_ns, &found)) {
        struct growth growth = growth_of(judge, step, &found.estimate);
        struct compared_step compared = {.start_ns = step->when.from_ns,
                                         .end_ns = step->when.to_ns,
                                         .deviation = found.deviation,
                                         .baseline_variance = found.relative_variance * spread * spread,
                                         .weight = 1 / (found.relative_variance + OWN_VARIANCE),
                                         .growth = &growth};
        slowdown_add(watch, &compared);
    }
    if (slowdown_accept_if_old(watch, step->when)) {
        costs_free(&judge->costs);
        baseline_free(&judge->baseline);
    }
    if (watch->begun_count != begun_before)
        baseline_restore(&judge->baseline, &judge->costs);
    baseline_advance(&judge->baseline, &judge->costs, step->when.to_ns);
}

static void learn(struct judge *judge, const struct judged_step *step, const struct estimate *estimate, double limit,
                  bool with_phases) {
    float shares[MOST_NAMES];
    float per_ns = (float)(1 / step->net_ns);
    for (size_t i = 0; i < MOST_NAMES; i++)
        shares[i] = step->phase_ns[i] * per_ns;
    double ns = judge->slowdowns.shift > 0 ? step->net_ns / judge->slowdowns.current.ratio : step->net_ns;
    struct cost_sample sample = {step->work, ns, limit, with_phases ? shares : NULL, step->when.to_ns};
    costs_learn(&judge->costs, estimate, &sample);
}

struct step_verdict judge_step(struct judge *judge, const struct judged_step *step, const struct estimate *estimate) {
    struct step_verdict verdict = {.phase = NOBODY};
    struct slowdown_watch *slowdowns = &judge->slowdowns;
    enum scatter_kind kind = scatter_kind_of(step->work, estimate);
    double limit = limit_of(judge, kind);
    if (estimate->ns <= 0) {
        learn(judge, step, estimate, limit, true);
        return verdict;
    }

    double deviation = log(step->net_ns / (estimate->ns * estimate->reach));
    double unexplained = deviation - slowdowns->shift;
    double spread = scatter_spread(&judge->scatters[kind]);
    bool is_outlier = unexplained > limit;
    weigh_run(judge, step, estimate, unexplained, spread, &verdict);
    verdict.is_slow = is_outlier || (judge->is_in_run && verdict.is_long);
    if (!is_outlier && !judge->is_in_run && !step->is_disturbed && estimate->reach <= LONGEST_REACH)
        scatter_add(&judge->scatters[kind], unexplained);

    if (slowdowns->shift > 0) {
        verdict.slowed_share = 1 - 1 / slowdowns->current.ratio;
        verdict.phase = verdict.is_slow ? verdict.phase : slowdowns->current.phase;
    }

    if (estimate->is_known)
        memcpy(judge->latest_shares[step->work->kind], estimate->band->phase_shares, sizeof *judge->latest_shares);
    if (may_learn(judge, step, estimate))
        learn(judge, step, estimate, limit, !is_outlier && !step->is_disturbed && !slowdowns->is_on);
    watch_for_slowdown(judge, step, spread);
    return verdict;
}
