#include "explain/intake.h"

#include "base/least.h"
#include "explain/step_parts.h"

enum { MOST_NEW_STEPS = 2048, MOST_NEW_NOTES = 16384 };

/* One sample, round or run reaches back over this many steps at most. */
enum { LONGEST_REACH = 256 };

/* A step is disturbed if its measured delays are more than this share of it. */
#define DISTURBED 0.05

/* Before an engine's very first step, no step ran. This is as far back as that needs to be known. */
#define FIRST_GAP_NS (3600 * NS_PER_SECOND)

struct new_step {
    struct interval when;
    uint64_t previous_end_ns; /* if it has a gap */
    bool has_gap, has_batch;
    uint8_t shortage;
    struct work work;
    uint32_t prefill_tokens;
    double whole_ns; /* once it is judged: see step_divide_work */
    float phase_ns[MOST_NAMES];
};

struct cpu_wait {
    struct interval between_samples;
    double waited_ns;
};

void intake_step(struct timeline *timeline, const struct event *event, const struct batch *batch) {
    struct new_step *step = ARRAY_APPEND(struct new_step, timeline->new_steps);
    step->when = (struct interval){event->step.start_ns, event->step.end_ns};
    step->previous_end_ns = event->step.start_ns - event->step.gap_ns;
    step->has_gap = event->step.has_gap;
    step->has_batch = batch && batch_has_work(batch);
    step->shortage = (uint8_t)shortage_next(&timeline->shortages, batch);
    step->work = step->has_batch ? work_of_batch(batch) : (struct work){0};
    step->prefill_tokens = step->has_batch ? batch->prefill_tokens : 0;
    /* Phases that come through another ring can run ahead of their steps. */
    if (time_is_before(event->step.end_ns, timeline->last_phase_end_ns))
        memset(timeline->phase_ns, 0, sizeof timeline->phase_ns);
    memcpy(step->phase_ns, timeline->phase_ns, sizeof step->phase_ns);
    memset(timeline->phase_ns, 0, sizeof timeline->phase_ns);
    timeline->step_thread = event->thread_id;
    timeline->has_steps = true;
}

void intake_pause(struct timeline *timeline, struct interval when, uint64_t name_id, const char *name) {
    if (!pauses_add(&timeline->pauses, when, name_id, name))
        return;
    timeline->late_pause_ns =
        timeline->has_late_pause ? time_earlier(timeline->late_pause_ns, when.from_ns) : when.from_ns;
    timeline->has_late_pause = true;
}

void intake_cpu_wait(struct timeline *timeline, const struct event *event) {
    if (!timeline->has_steps || event->thread_id != timeline->step_thread)
        return;
    uint64_t time_ns = event->cpu_wait.time_ns;
    uint64_t since_ns = timeline->last_cpu_sample_ns ? timeline->last_cpu_sample_ns : time_ns - FIRST_GAP_NS;
    timeline->last_cpu_sample_ns = time_ns;
    if (event->cpu_wait.waited_ns && ARRAY_COUNT(struct cpu_wait, timeline->cpu_waits) < MOST_NEW_NOTES)
        *ARRAY_APPEND(struct cpu_wait, timeline->cpu_waits) =
            (struct cpu_wait){{since_ns, time_ns}, (double)event->cpu_wait.waited_ns};
}

void intake_tick(struct timeline *timeline, const struct scheduler_state *state) {
    timeline->shortages.state = *state;
    if (!timeline->has_steps)
        shortage_next(&timeline->shortages, NULL);
}

void intake_round(struct timeline *timeline, const struct late_round *round) {
    if (ARRAY_COUNT(struct late_round, timeline->rounds) == MOST_NEW_NOTES)
        ARRAY_DROP_FIRST(struct late_round, timeline->rounds, MOST_NEW_NOTES / 2);
    *ARRAY_APPEND(struct late_round, timeline->rounds) = *round;
}

void intake_drops(struct timeline *timeline) {
    timeline->has_dropped = true;
}

void intake_earlier_steps(struct timeline *timeline) {
    timeline->has_steps = true;
    timeline->is_blind = true;
}

void intake_stop(struct timeline *timeline) {
    timeline->has_stopped = true;
}

bool intake_is_behind(const struct timeline *timeline) {
    return ARRAY_COUNT(struct new_step, timeline->new_steps) >= MOST_NEW_STEPS;
}

static int by_end(const void *a, const void *b) {
    uint64_t first_ns = ((const struct new_step *)a)->when.to_ns;
    uint64_t second_ns = ((const struct new_step *)b)->when.to_ns;
    return time_is_before(second_ns, first_ns) - time_is_before(first_ns, second_ns);
}

static void sort_new_steps(struct new_step *steps, size_t count) {
    size_t in_order = 1;
    while (in_order < count && by_end(&steps[in_order - 1], &steps[in_order]) <= 0)
        in_order++;
    if (in_order < count)
        qsort(steps, count, sizeof *steps, by_end);
}

/* A step runs from the later of its own start and the end of the one before. If its record names a later
 * end than that, the steps up to there were lost. */
static void append_step(struct timeline *timeline, const struct new_step *fresh) {
    size_t count = timeline_count(timeline);
    uint64_t known_ns = count ? timeline_steps(timeline)[count - 1].end_ns : fresh->when.from_ns - FIRST_GAP_NS;
    uint64_t start_ns = time_later(fresh->when.from_ns, known_ns);
    bool is_doubted = timeline->has_dropped || timeline->doubts_next_step;
    uint64_t gap_start_ns = fresh->has_gap ? time_later(fresh->previous_end_ns, known_ns) : known_ns;
    if (!fresh->has_gap && timeline->is_blind)
        gap_start_ns = start_ns;
    *ARRAY_APPEND(struct step, timeline->steps) = (struct step){.gap_start_ns = gap_start_ns,
                                                                .start_ns = start_ns,
                                                                .end_ns = fresh->when.to_ns,
                                                                .rank = NOBODY,
                                                                .phase = NOBODY,
                                                                .shortage = fresh->shortage,
                                                                .prefill_tokens = fresh->prefill_tokens,
                                                                .has_batch = fresh->has_batch,
                                                                .is_doubted = is_doubted};
    timeline->doubts_next_step = false;
    timeline->is_blind = false;
}

/* Leaves in `new_steps` those that it appended, in the same order. */
static void append_steps(struct timeline *timeline) {
    struct new_step *steps = ARRAY_ITEMS(struct new_step, timeline->new_steps);
    size_t count = ARRAY_COUNT(struct new_step, timeline->new_steps);
    size_t kept = 0;
    sort_new_steps(steps, count);
    for (size_t i = 0; i < count; i++) {
        if (timeline_covers(timeline, steps[i].when.to_ns))
            continue;
        append_step(timeline, &steps[i]);
        if (kept != i)
            steps[kept] = steps[i];
        kept++;
    }
    timeline->new_steps.size = kept * sizeof *steps;
    /* A full ring drops what comes after all that it holds. */
    timeline->doubts_next_step |= timeline->has_dropped;
    timeline->is_blind |= timeline->has_dropped || timeline->has_stopped;
    timeline->has_stopped = false;
    timeline->has_dropped = false;
}

/* These return the index of the first step that they have changed, or SIZE_MAX. */

/* It is spread over the steps that ended between the two samples. */
static size_t place_cpu_wait(struct timeline *timeline, const struct cpu_wait *wait) {
    struct step *steps = timeline_steps(timeline);
    size_t end = timeline_find(timeline, wait->between_samples.to_ns + 1);
    size_t first = end;
    double length_ns = 0;
    while (first && end - first < LONGEST_REACH &&
           time_is_before(wait->between_samples.from_ns, steps[first - 1].end_ns)) {
        first--;
        length_ns += 1 + time_between(steps[first].start_ns, steps[first].end_ns);
    }
    for (size_t i = first; i < end; i++)
        steps[i].cpu_wait_ns +=
            (float)(wait->waited_ns * (1 + time_between(steps[i].start_ns, steps[i].end_ns)) / length_ns);
    return first < end ? first : SIZE_MAX;
}

static size_t place_round(struct timeline *timeline, const struct late_round *round) {
    struct step *steps = timeline_steps(timeline);
    uint64_t since_ns =
        round->is_straggling ? time_earlier(round->straggling_since_ns, round->waited.from_ns) : round->waited.from_ns;
    size_t end = timeline_find(timeline, round->waited.to_ns) + 1;
    size_t first = end;
    while (first && end - first < LONGEST_REACH && time_is_before(since_ns, steps[first - 1].end_ns)) {
        struct step *step = &steps[--first];
        double in_gap_ns = interval_overlap(round->waited, (struct interval){step->gap_start_ns, step->start_ns});
        double in_step_ns = interval_overlap(round->waited, (struct interval){step->start_ns, step->end_ns});
        if (in_gap_ns + in_step_ns > (double)step->lead_in_gap_ns + step->lead_in_step_ns)
            step->rank = round->rank;
        step->lead_in_gap_ns += (float)in_gap_ns;
        step->lead_in_step_ns += (float)in_step_ns;
        step->is_straggling |= round->is_straggling && step->rank == round->rank;
    }
    return first < end ? first : SIZE_MAX;
}

/* A round whose step has not ended goes on waiting. */
static size_t place_notes(struct timeline *timeline) {
    size_t changed = timeline->has_late_pause ? timeline_find(timeline, timeline->late_pause_ns) : SIZE_MAX;
    timeline->has_late_pause = false;
    for (size_t i = 0; i < ARRAY_COUNT(struct cpu_wait, timeline->cpu_waits); i++)
        changed = least(changed, place_cpu_wait(timeline, &ARRAY_ITEMS(struct cpu_wait, timeline->cpu_waits)[i]));
    timeline->cpu_waits.size = 0;
    struct late_round *rounds = ARRAY_ITEMS(struct late_round, timeline->rounds);
    size_t waiting = 0;
    for (size_t i = 0; i < ARRAY_COUNT(struct late_round, timeline->rounds); i++) {
        if (timeline_covers(timeline, rounds[i].waited.to_ns))
            changed = least(changed, place_round(timeline, &rounds[i]));
        else
            rounds[waiting++] = rounds[i];
    }
    timeline->rounds.size = waiting * sizeof *rounds;
    return changed;
}

/* Its first steps passed for scatter when they came. */
static size_t mark_run(struct timeline *timeline, size_t last) {
    struct step *steps = timeline_steps(timeline);
    size_t first = last;
    while (first && last - first < LONGEST_REACH &&
           !time_is_before(steps[first - 1].start_ns, timeline->judge.evidence_since_ns)) {
        first--;
        steps[first].is_slow |= steps[first].is_long;
    }
    return first;
}

static size_t judge_new_step(struct timeline *timeline, size_t index, struct new_step *fresh) {
    struct step *step = &timeline_steps(timeline)[index];
    struct estimate estimate = costs_estimate(&timeline->judge.costs, &fresh->work);
    step->usual_ns = (float)estimate.ns;
    step->outlier_ns = (float)judge_outlier_ns(&timeline->judge, &fresh->work, &estimate);
    struct interval when = {step->start_ns, step->end_ns};
    double net_ns = step_delays(&timeline->pauses, step).net_ns;
    fresh->whole_ns = estimate.is_known ? estimate.ns : greater(net_ns, 1);
    /* A pause in another process may cover a step that went on all the same. */
    if (net_ns < 1 ||
        (!estimate.is_known && pauses_within(&timeline->pauses, when) > DISTURBED * net_ns && net_ns < estimate.ns))
        return SIZE_MAX;
    bool is_disturbed = net_ns < interval_length(when) * (1 - DISTURBED);
    struct judged_step judged = {when, &fresh->work, net_ns, is_disturbed, fresh->phase_ns};
    struct step_verdict verdict = judge_step(&timeline->judge, &judged, &estimate);
    step->is_slow = verdict.is_slow;
    step->is_long = verdict.is_long;
    step->slowed_share = (float)verdict.slowed_share;
    step->phase = verdict.phase;
    if (verdict.is_slow)
        fresh->whole_ns = estimate.ns;
    return verdict.begins_run ? mark_run(timeline, index) : SIZE_MAX;
}

/* A backlog's worth of room is not kept. */
static void empty(struct buffer *buffer) {
    enum { KEPT_BYTES = 32768 };
    buffer->size = 0;
    if (buffer->capacity > KEPT_BYTES)
        buffer_free(buffer);
}

/* All are learnt from before any is divided, so that an engine's first steps gain from those after them. */
void intake_settle(struct timeline *timeline) {
    size_t first_new = timeline_count(timeline);
    append_steps(timeline);
    size_t changed = least(first_new, place_notes(timeline));
    struct step *steps = timeline_steps(timeline);
    struct new_step *fresh = ARRAY_ITEMS(struct new_step, timeline->new_steps);
    size_t count = timeline_count(timeline);
    for (size_t i = first_new; i < count; i++)
        if (steps[i].has_batch)
            changed = least(changed, judge_new_step(timeline, i, &fresh[i - first_new]));
    for (size_t i = first_new; i < count; i++)
        if (steps[i].has_batch)
            step_divide_work(&steps[i], &timeline->judge.costs, &fresh[i - first_new].work,
                             fresh[i - first_new].whole_ns);
    for (size_t i = changed; i < count; i++)
        step_add_up(&steps[i], &timeline->pauses, i ? steps[i - 1].totals : timeline->dropped_totals);
    empty(&timeline->new_steps);
    empty(&timeline->cpu_waits);
}

void intake_drop_steps(struct timeline *timeline, size_t count) {
    struct buffer *steps = &timeline->steps;
    memcpy(timeline->dropped_totals, timeline_steps(timeline)[count - 1].totals, sizeof timeline->dropped_totals);
    ARRAY_DROP_FIRST(struct step, *steps, count);
    if (steps->capacity <= 4 * steps->size)
        return;
    steps->capacity = 2 * steps->size;
    steps->bytes = alloc_resized(steps->bytes, steps->capacity);
}

void intake_free(struct timeline *timeline) {
    buffer_free(&timeline->steps);
    buffer_free(&timeline->new_steps);
    buffer_free(&timeline->cpu_waits);
    buffer_free(&timeline->rounds);
    pauses_free(&timeline->pauses);
    prompts_free(&timeline->prompts);
    names_free(&timeline->phases);
    costs_free(&timeline->judge.costs);
    baseline_free(&timeline->judge.baseline);
}
