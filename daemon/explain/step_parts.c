#include "explain/step_parts.h"

/* A sample does not say when the thread waited. If the step was no longer than usual, it was not then. */
static void place_cpu_wait(const struct step *step, double paused_ns, struct delays *delays) {
    double waited_ns = step->cpu_wait_ns;
    double surely_in_step_ns = step->usual_ns > 0
                                   ? greater(delays->step_ns - step->usual_ns, 0)
                                   : waited_ns * delays->step_ns / (delays->step_ns + delays->gap_ns + 1);
    surely_in_step_ns = lesser(surely_in_step_ns, waited_ns);
    delays->cpu_wait_in_gap_ns = lesser(waited_ns - surely_in_step_ns, delays->gap_ns);
    double rest_ns = greater(waited_ns - surely_in_step_ns - delays->cpu_wait_in_gap_ns - paused_ns, 0);
    delays->cpu_wait_in_step_ns = lesser(surely_in_step_ns + rest_ns, delays->step_ns);
}

/* Some rank is last in every round. That is a delay only if it keeps happening, or made the step stand out. */
static bool is_held_up(const struct step *step, double step_ns) {
    double lead_ns = (double)step->lead_in_step_ns + step->lead_in_gap_ns;
    if (step->is_straggling)
        return true;
    if (step->usual_ns <= 0)
        return lead_ns > step_ns / 2;
    return lead_ns > step->outlier_ns - step->usual_ns || (step->is_slow && lead_ns > (step_ns - step->usual_ns) / 2);
}

struct delays step_delays(const struct pauses *pauses, const struct step *step) {
    struct interval gap = {step->gap_start_ns, step->start_ns};
    struct interval running = {step->start_ns, step->end_ns};
    struct delays delays = {.gap_ns = greater(interval_length(gap) - pauses_within(pauses, gap), 0),
                            .step_ns = greater(interval_length(running) - pauses_within(pauses, running), 0)};
    if (step->cpu_wait_ns > 0)
        place_cpu_wait(step, time_between(gap.from_ns, running.to_ns) - delays.gap_ns - delays.step_ns, &delays);
    delays.net_ns = delays.step_ns - delays.cpu_wait_in_step_ns;
    if (step->rank == NOBODY || !is_held_up(step, delays.net_ns))
        return delays;
    delays.late_in_gap_ns = lesser(step->lead_in_gap_ns, delays.gap_ns - delays.cpu_wait_in_gap_ns);
    delays.late_in_step_ns = lesser(step->lead_in_step_ns, delays.net_ns);
    delays.net_ns -= delays.late_in_step_ns;
    return delays;
}

void step_divide_work(struct step *step, const struct costs *costs, const struct work *work, double whole_ns) {
    const float *sizes = work->sizes;
    double decodes_ns = whole_ns;
    step->prefill_share = work->kind == WORK_PREFILLS;
    step->solo_share = 1;
    if (work->kind == WORK_PREFILLS)
        return;
    if (work->kind == WORK_MIXED) {
        struct work decodes = work_decodes(work, 1);
        decodes_ns = costs_estimate(costs, &decodes).ns;
        float share_of_tokens = sizes[SIZE_PREFILL] / (sizes[SIZE_PREFILL] + sizes[SIZE_DECODES] + sizes[SIZE_DRAFTS]);
        step->prefill_share = decodes_ns > 0 ? (float)(1 - lesser(decodes_ns / whole_ns, 1)) : share_of_tokens;
    }
    double solo_ns = sizes[SIZE_DECODES] > 1 ? costs_solo_decode(costs, work) : 0;
    if (solo_ns > 0 && decodes_ns > 0)
        step->solo_share = (float)lesser(solo_ns / decodes_ns, 1);
}

/* Around dropped records, a pause or a batch may be missing. So what one of those could explain goes in no total. */
void step_add_up(struct step *step, const struct pauses *pauses, const double *before) {
    struct delays delays = step_delays(pauses, step);
    double excess_ns = greater(delays.net_ns - step->usual_ns, 0);
    double slow_ns = step->is_slow ? excess_ns : lesser(delays.net_ns * step->slowed_share, excess_ns);
    double work_ns = delays.net_ns - slow_ns;
    double *totals = memcpy(step->totals, before, sizeof step->totals);
    step->cpu_wait_in_gap_ns = (float)delays.cpu_wait_in_gap_ns;
    step->late_in_gap_ns = (float)delays.late_in_gap_ns;
    totals[TOTAL_CPU_WAIT] += step->cpu_wait_in_gap_ns + delays.cpu_wait_in_step_ns;
    totals[TOTAL_STRAGGLER] += step->late_in_gap_ns + delays.late_in_step_ns;
    if (step->shortage < SHORT_OF_NEITHER)
        totals[TOTAL_SHORT_OF_KV + step->shortage] += delays.gap_ns + delays.step_ns;
    if (!step->is_doubted) {
        totals[TOTAL_BETWEEN] += delays.gap_ns - step->cpu_wait_in_gap_ns - step->late_in_gap_ns;
        totals[TOTAL_SLOW] += slow_ns;
        totals[TOTAL_NO_BATCH] += step->has_batch ? 0 : work_ns;
    }
    if (!step->has_batch)
        return;
    double decodes_ns = work_ns * (1 - (double)step->prefill_share);
    totals[TOTAL_PREFILL_TOKENS] += step->prefill_tokens;
    totals[TOTAL_PREFILL] += work_ns - decodes_ns;
    totals[TOTAL_SOLO_DECODE] += decodes_ns * step->solo_share;
    totals[TOTAL_SHARED_DECODE] += decodes_ns * (1 - (double)step->solo_share);
}
