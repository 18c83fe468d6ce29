#include "explain/judge.h"

#include <math.h>

/* Three times the fit's estimate. */
#define NARROWEST_FITTED_LIMIT 1.1

/* A step adds to the evidence of a run if it is a standard deviation longer than usual, and a quarter longer. */
#define NARROWEST_ALLOWANCE 0.22
#define EVIDENCE_OF_RUN 7.0
#define MOST_EVIDENCE 10.0
#define MOST_FROM_ONE_STEP 4.0

/* A run that lasts longer and has not become a slowdown may rest on costs that were learnt wrong. */
#define LONGEST_RUN_NS (25 * NS_PER_SECOND)

/* Slowdowns are measured against bands whose cost is this exact, and was seen at so many different times. */
#define BASELINE_ERROR 0.03
enum { BASELINE_STEPS = 16, BASELINE_SECONDS = 5 };

/* A batch that is larger than its band's centre by more than this could be slower for that alone. */
#define SAME_BATCH 1.1F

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

/* A cumulative sum. Steps of new batches can keep a run going, as its backlog makes them, but cannot start one. */
static void weigh_run(struct judge *judge, const struct judged_step *step, const struct estimate *estimate,
                      double deviation, double spread, struct step_verdict *verdict) {
    double allowance = greater(spread, NARROWEST_ALLOWANCE);
    verdict->is_long = deviation > allowance / 2;
    if (!estimate->is_known && !judge->is_in_run)
        return;
    if (estimate->is_known)
        allowance += 2 * spread / sqrt(estimate->band->step_count);
    if (judge->evidence <= 0)
        judge->evidence_since_ns = step->when.from_ns;
    judge->evidence += lesser((deviation - allowance) / spread, MOST_FROM_ONE_STEP);
    judge->evidence = lesser(greater(judge->evidence, 0), MOST_EVIDENCE);
    verdict->begins_run = !judge->is_in_run && judge->evidence >= EVIDENCE_OF_RUN;
    judge->is_in_run = verdict->begins_run || (judge->is_in_run && judge->evidence > 0);
}

static bool is_baseline(const struct estimate *estimate, double spread) {
    const struct cost_band *band = estimate->band;
    return estimate->is_known && band->seconds_seen >= BASELINE_SECONDS && band->step_count >= BASELINE_STEPS &&
           band->step_count * BASELINE_ERROR * BASELINE_ERROR >= spread * spread;
}

static bool is_same_batch(const struct work *work, const struct work *centre) {
    bool is_same = true;
    for (size_t i = 0; i < WORK_SIZES; i++)
        is_same &= work->sizes[i] <= centre->sizes[i] * SAME_BATCH;
    return is_same;
}

static struct growth growth_of(const struct judged_step *step, const struct estimate *estimate) {
    struct growth growth = {.whole_ns = (float)(step->net_ns - estimate->ns)};
    memcpy(growth.phase_ns, step->phase_ns, sizeof growth.phase_ns);
    for (size_t i = 0; estimate->is_known && i < MOST_NAMES; i++)
        growth.phase_ns[i] -= estimate->band->phase_shares[i] * (float)estimate->ns;
    return growth;
}

/* What is amiss must not become the norm. But a band that is no baseline yet has to learn some time. */
static bool may_learn(const struct judge *judge, const struct judged_step *step, const struct estimate *estimate,
                      bool has_baseline, bool is_outlier) {
    bool is_suspected = slowdown_is_suspected(&judge->slowdowns, step->when.to_ns);
    if (has_baseline)
        return !step->is_disturbed && !is_outlier && !judge->is_in_run && !judge->slowdowns.is_on && !is_suspected;
    if (judge->is_in_run && time_is_before(step->when.to_ns, judge->evidence_since_ns + LONGEST_RUN_NS))
        return false;
    return !estimate->is_known || (!step->is_disturbed && (judge->slowdowns.is_on || !is_suspected));
}

static void learn(struct judge *judge, const struct judged_step *step, const struct estimate *estimate, double limit,
                  bool with_phases) {
    float shares[MOST_NAMES];
    float per_ns = (float)(1 / step->net_ns);
    for (size_t i = 0; i < MOST_NAMES; i++)
        shares[i] = step->phase_ns[i] * per_ns;
    double ns = judge->slowdowns.shift > 0 ? step->net_ns / judge->slowdowns.current.ratio : step->net_ns;
    struct lesson lesson = {step->work, ns, limit, with_phases ? shares : NULL, step->when.to_ns};
    costs_learn(&judge->costs, estimate, &lesson);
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
    bool has_baseline = is_baseline(estimate, spread);
    weigh_run(judge, step, estimate, unexplained, spread, &verdict);
    verdict.is_slow = is_outlier || (judge->is_in_run && verdict.is_long);
    if (!is_outlier && !judge->is_in_run && !step->is_disturbed && estimate->reach <= SAME_BATCH)
        scatter_add(&judge->scatters[kind], unexplained);

    struct growth growth = growth_of(step, estimate);
    const float *usual_shares = estimate->is_known ? estimate->band->phase_shares : NULL;
    if (has_baseline && !step->is_disturbed && is_same_batch(step->work, &estimate->band->centre))
        slowdown_add(slowdowns, &(struct compared_step){step->when.from_ns, step->when.to_ns, deviation, spread,
                                                        &growth, usual_shares});
    if (slowdowns->shift > 0) {
        verdict.slowed_share = 1 - 1 / slowdowns->current.ratio;
        verdict.phase = slowdowns->current.phase;
    }
    if (verdict.is_slow || (verdict.is_long && slowdowns->shift <= 0))
        verdict.phase = growth_phase(&growth, usual_shares);

    if (may_learn(judge, step, estimate, has_baseline, is_outlier))
        learn(judge, step, estimate, limit, !is_outlier && !step->is_disturbed);
    if (slowdown_accept_if_old(slowdowns, step->when.to_ns))
        costs_free(&judge->costs);
    return verdict;
}
