#include "explain/timeline.h"

#include "explain/vote.h"

/* Most times are recent, so it gallops back from the end. */
size_t timeline_find(const struct timeline *timeline, uint64_t time_ns) {
    const struct step *steps = timeline_steps(timeline);
    size_t high = timeline_count(timeline);
    size_t stride = 16;
    while (high > stride && !time_is_before(steps[high - stride].end_ns, time_ns)) {
        high -= stride;
        stride *= 8;
    }
    size_t low = high > stride ? high - stride : 0;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (time_is_before(steps[middle].end_ns, time_ns))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static double running_ns(const struct timeline *timeline, uint64_t from_ns, uint64_t to_ns) {
    if (!time_is_before(from_ns, to_ns))
        return 0;
    struct interval when = {from_ns, to_ns};
    return greater(interval_length(when) - pauses_within(&timeline->pauses, when), 0);
}

static void add_gap(const struct timeline *timeline, const struct step *step, uint64_t until_ns, double *totals) {
    double gap_ns = running_ns(timeline, step->gap_start_ns, step->start_ns);
    if (gap_ns <= 0)
        return;
    double ns = until_ns == step->start_ns ? gap_ns : running_ns(timeline, step->gap_start_ns, until_ns);
    double cpu_wait_ns = step->cpu_wait_in_gap_ns * ns / gap_ns;
    double late_ns = step->late_in_gap_ns * ns / gap_ns;
    totals[TOTAL_CPU_WAIT] += cpu_wait_ns;
    totals[TOTAL_STRAGGLER] += late_ns;
    totals[TOTAL_BETWEEN] += step->is_doubted ? 0 : ns - cpu_wait_ns - late_ns;
    if (step->shortage < SHORT_OF_NEITHER)
        totals[TOTAL_SHORT_OF_KV + step->shortage] += ns;
}

struct reading timeline_read(const struct timeline *timeline, uint64_t time_ns) {
    const struct step *steps = timeline_steps(timeline);
    size_t index = timeline_find(timeline, time_ns);
    struct reading reading;
    reading.pause_ns = pauses_total_at(&timeline->pauses, time_ns);
    memcpy(reading.totals, index ? steps[index - 1].totals : timeline->dropped_totals, sizeof reading.totals);
    if (index == timeline_count(timeline)) {
        uint64_t until_ns = timeline->open_step_ns ? time_earlier(timeline->open_step_ns, time_ns) : time_ns;
        if (index && !timeline->is_blind)
            reading.totals[TOTAL_BETWEEN] += running_ns(timeline, steps[index - 1].end_ns, until_ns);
        return reading;
    }
    const struct step *step = &steps[index];
    add_gap(timeline, step, time_earlier(time_ns, step->start_ns), reading.totals);
    double done_ns = running_ns(timeline, step->start_ns, time_ns);
    if (done_ns <= 0)
        return reading;
    double share = done_ns / greater(running_ns(timeline, step->start_ns, step->end_ns), done_ns);
    for (enum total total = 0; total < TOTAL_COUNT; total++)
        reading.totals[total] += share * (step->totals[total] - reading.totals[total]);
    return reading;
}

double timeline_prefill_tokens(const struct timeline *timeline, struct interval when) {
    const struct step *last = &timeline_steps(timeline)[timeline_find(timeline, when.to_ns)];
    uint64_t until_ns = time_is_before(last->start_ns, when.to_ns) ? last->end_ns : when.to_ns;
    double before = timeline_read(timeline, when.from_ns).totals[TOTAL_PREFILL_TOKENS];
    return greater(timeline_read(timeline, until_ns).totals[TOTAL_PREFILL_TOKENS] - before, 0);
}

uint16_t timeline_culprit(const struct timeline *timeline, enum total total, struct interval when) {
    double from = timeline_read(timeline, when.from_ns).totals[total];
    double to = timeline_read(timeline, when.to_ns).totals[total];
    if (to <= from)
        return NOBODY;
    size_t first = timeline_find(timeline, when.from_ns);
    size_t end = timeline_find(timeline, when.to_ns);
    end += end < timeline_count(timeline);
    const struct step *step = &timeline_steps(timeline)[first];
    const uint16_t *owner = total == TOTAL_STRAGGLER ? &step->rank : &step->phase;
    return vote((struct ballot){&step->totals[total], owner, sizeof *step, end - first}, from, to);
}
