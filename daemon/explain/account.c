#include "explain/account.h"

/* Less than this of a part is rounding. */
#define ROUNDING_NS 100.0

enum { MOST_RECOMPUTING_STEPS = 64 };

/* Goes through a request's time in order, as far as `end_ns`. */
struct walk {
    struct account *account;
    const struct timeline *timeline;
    const struct milestones *milestones;
    uint64_t end_ns;
    bool has_reading;
    struct reading reading; /* at the account's `until_ns` */
};

/* Moves on to that time, unless it is past. Returns how far it went. */
static double move_to(struct walk *walk, uint64_t time_ns) {
    time_ns = time_earlier(time_ns, walk->end_ns);
    double ns = time_between(walk->account->until_ns, time_ns);
    if (ns > 0) {
        walk->account->until_ns = time_ns;
        walk->has_reading = false;
    }
    return ns;
}

static void spend(struct walk *walk, enum part part, uint64_t until_ns) {
    walk->account->ns[part] += move_to(walk, until_ns);
}

/* The same, and says what the engine did meanwhile. `passed` is not set if it did not move. */
static double read_to(struct walk *walk, uint64_t time_ns, struct reading *passed) {
    if (!time_is_before(walk->account->until_ns, time_earlier(time_ns, walk->end_ns)))
        return 0;
    struct reading before = walk->has_reading ? walk->reading : timeline_read(walk->timeline, walk->account->until_ns);
    double ns = move_to(walk, time_ns);
    walk->reading = timeline_read(walk->timeline, walk->account->until_ns);
    walk->has_reading = true;
    passed->pause_ns = walk->reading.pause_ns - before.pause_ns;
    for (enum total total = 0; total < TOTAL_COUNT; total++)
        passed->totals[total] = walk->reading.totals[total] - before.totals[total];
    return ns;
}

static enum shortage shortage_in(const struct timeline *timeline, const struct reading *passed) {
    double seen_ns = passed->pause_ns;
    for (enum total total = 0; total < TOTAL_PREFILL_TOKENS; total++)
        seen_ns += passed->totals[total];
    if (!timeline->shortages.state.publishers || !timeline_count(timeline) || seen_ns <= 0)
        return SHORTAGE_UNKNOWN;
    double kv_ns = passed->totals[TOTAL_SHORT_OF_KV];
    double batch_ns = passed->totals[TOTAL_SHORT_OF_BATCH];
    if (kv_ns + batch_ns < seen_ns / 2)
        return SHORT_OF_NEITHER;
    return kv_ns >= batch_ns ? SHORT_OF_KV : SHORT_OF_BATCH;
}

static enum part delay_behind(const struct reading *passed, double waited_ns) {
    static const enum part PARTS[] = {[TOTAL_CPU_WAIT] = PART_CPU_WAIT,
                                      [TOTAL_STRAGGLER] = PART_STRAGGLER,
                                      [TOTAL_SLOW] = PART_SLOW_STEP,
                                      [TOTAL_BETWEEN] = PART_BETWEEN_STEPS,
                                      [TOTAL_PREFILL] = PART_OTHER_PREFILL};
    for (size_t total = 0; total < COUNT_OF(PARTS); total++)
        if (passed->totals[total] > waited_ns / 2)
            return PARTS[total];
    return passed->pause_ns > waited_ns / 2 ? PART_PAUSE : PART_NONE;
}

static void wait_in_queue(struct walk *walk, uint64_t until_ns) {
    struct reading passed = {0};
    double ns = read_to(walk, until_ns, &passed);
    if (ns <= 0)
        return;
    walk->account->ns[PART_QUEUE] += ns;
    walk->account->short_of = shortage_in(walk->timeline, &passed);
    walk->account->behind = delay_behind(&passed, ns);
}

/* `own` is PART_PREFILL or PART_DECODE. Adds to the amounts of `stretches`. */
static void work(struct walk *walk, enum part own, uint64_t until_ns, struct stretch *stretches) {
    struct account *account = walk->account;
    struct reading passed = {0};
    double ns = read_to(walk, until_ns, &passed);
    if (ns <= 0)
        return;
    const double *totals = passed.totals;
    account->ns[PART_PAUSE] += passed.pause_ns;
    account->ns[PART_CPU_WAIT] += totals[TOTAL_CPU_WAIT];
    account->ns[PART_STRAGGLER] += totals[TOTAL_STRAGGLER];
    account->ns[PART_SLOW_STEP] += totals[TOTAL_SLOW];
    account->ns[PART_BETWEEN_STEPS] += totals[TOTAL_BETWEEN];
    account->ns[own] += walk->timeline->has_steps ? totals[TOTAL_NO_BATCH] : ns - passed.pause_ns;
    if (own == PART_PREFILL) {
        account->shared.prefill_ns += totals[TOTAL_PREFILL];
        account->shared.decode_ns += totals[TOTAL_SOLO_DECODE] + totals[TOTAL_SHARED_DECODE];
        account->shared.tokens += totals[TOTAL_PREFILL_TOKENS];
    } else {
        account->ns[PART_DECODE] += totals[TOTAL_SOLO_DECODE];
        account->ns[PART_OTHER_DECODE] += totals[TOTAL_SHARED_DECODE];
        account->ns[PART_OTHER_PREFILL] += totals[TOTAL_PREFILL];
    }
    stretches[STRETCH_PAUSE].ns += passed.pause_ns;
    stretches[STRETCH_STRAGGLER].ns += totals[TOTAL_STRAGGLER];
    stretches[STRETCH_SLOW_STEP].ns += totals[TOTAL_SLOW];
    stretches[STRETCH_OTHER_PREFILL].ns += totals[TOTAL_PREFILL];
    stretches[STRETCH_OTHER_PREFILL].tokens += totals[TOTAL_PREFILL_TOKENS];
}

/* A request that resumes is prefilled again, and no record says when that is over. It is taken to be in the
 * prefills that come straight after, of which the first may be one step off under async scheduling. */
static uint64_t find_recomputing_end(struct walk *walk) {
    const struct timeline *timeline = walk->timeline;
    const struct step *steps = timeline_steps(timeline);
    uint64_t end_ns = walk->account->until_ns;
    size_t index = timeline_find(timeline, end_ns + 1);
    index += index < timeline_count(timeline) && !steps[index].prefill_tokens &&
             time_is_before(steps[index].start_ns, end_ns);
    double needed = walk->milestones->prompt_tokens - (double)walk->milestones->cached_tokens;
    double tokens = 0;
    for (size_t taken = 0; taken < MOST_RECOMPUTING_STEPS && index < timeline_count(timeline); taken++, index++) {
        if (!steps[index].prefill_tokens || tokens >= needed)
            break;
        tokens += steps[index].prefill_tokens;
        end_ns = steps[index].end_ns;
    }
    double most = (double)walk->milestones->prompt_tokens + walk->milestones->output_tokens;
    walk->account->shared.recomputed_tokens += lesser(tokens, most);
    return end_ns;
}

static void leave_out_own_prompt(struct stretch *stretch, double own_tokens) {
    double tokens = greater(stretch->tokens - own_tokens, 0);
    stretch->ns = tokens > 0 ? stretch->ns * tokens / stretch->tokens : 0;
    stretch->tokens = tokens;
}

static void serve(struct walk *walk, uint64_t until_ns, bool has_just_resumed) {
    const struct milestones *milestones = walk->milestones;
    struct account *account = walk->account;
    struct stretch stretches[STRETCH_KINDS] = {0};
    uint64_t from_ns = account->until_ns;
    if (!time_is_before(from_ns, time_earlier(until_ns, walk->end_ns)))
        return;
    uint64_t prefilled_ns = milestones->first_ns ? milestones->first_ns : until_ns;
    double own_tokens =
        time_is_before(from_ns, prefilled_ns) ? milestones->prompt_tokens - milestones->cached_tokens : 0;
    double recomputed_before = account->shared.recomputed_tokens;
    if (has_just_resumed)
        prefilled_ns = time_later(prefilled_ns, find_recomputing_end(walk));
    own_tokens = greater(own_tokens, account->shared.recomputed_tokens - recomputed_before);
    work(walk, PART_PREFILL, time_earlier(prefilled_ns, until_ns), stretches);
    leave_out_own_prompt(&stretches[STRETCH_OTHER_PREFILL], own_tokens);
    /* With no steps, nothing says what it did after its last output. */
    bool is_tail_known = walk->timeline->has_steps || !milestones->last_ns;
    work(walk, PART_DECODE, is_tail_known ? until_ns : time_earlier(milestones->last_ns, until_ns), stretches);
    spend(walk, PART_OTHER, until_ns);
    for (size_t kind = 0; kind < STRETCH_KINDS; kind++) {
        stretches[kind].when = (struct interval){from_ns, account->until_ns};
        stretches[kind].culprit = NOBODY;
        if (stretches[kind].ns > account->stretches[kind].ns)
            account->stretches[kind] = stretches[kind];
    }
}

/* Of one that was never said to be scheduled: it was surely in the step that gave its first output. */
static uint64_t find_first_step(const struct timeline *timeline, uint64_t first_ns) {
    const struct step *steps = timeline_steps(timeline);
    size_t index = timeline_find(timeline, first_ns);
    bool is_late_in_step = index < timeline_count(timeline) &&
                           time_between(first_ns, steps[index].end_ns) <= time_between(steps[index].start_ns, first_ns);
    if (is_late_in_step)
        return steps[index].start_ns;
    return index ? steps[index - 1].start_ns : first_ns;
}

static void wait_for_service(struct walk *walk) {
    const struct milestones *milestones = walk->milestones;
    bool was_queued_meanwhile =
        milestones->scheduled_ns && time_is_before(milestones->sent_ns, milestones->scheduled_ns);
    if (milestones->sent_ns && !was_queued_meanwhile)
        spend(walk, PART_TRANSFER, milestones->arrived_ns);
    if (milestones->scheduled_ns)
        wait_in_queue(walk, milestones->scheduled_ns);
    else if (milestones->first_ns)
        spend(walk, PART_OTHER, find_first_step(walk->timeline, milestones->first_ns));
    else if (milestones->waits_to_be_scheduled)
        wait_in_queue(walk, walk->end_ns);
    else
        spend(walk, PART_OTHER, walk->end_ns);
}

void account_advance(struct account *account, const struct timeline *timeline, const struct milestones *milestones,
                     const struct buffer *preemptions, uint64_t until_ns) {
    struct walk walk;
    walk.account = account;
    walk.timeline = timeline;
    walk.milestones = milestones;
    walk.end_ns = until_ns;
    walk.has_reading = false;
    if (!account->until_ns)
        account->until_ns = milestones_start(milestones);
    wait_for_service(&walk);

    /* Where a preemption's record is missing, any of the time up to the next could be its. */
    size_t count = ARRAY_COUNT(struct preemption, *preemptions);
    uint64_t accounted = 0;
    bool has_just_resumed = false;
    for (size_t i = 0;; i++) {
        const struct preemption *next = i < count ? &ARRAY_ITEMS(struct preemption, *preemptions)[i] : NULL;
        uint64_t served_until_ns = next ? next->when.from_ns : until_ns;
        if (next ? next->number == accounted + 1 : milestones->preemptions <= accounted)
            serve(&walk, served_until_ns, has_just_resumed);
        spend(&walk, PART_OTHER, served_until_ns);
        if (!next)
            return;
        bool has_run_since =
            i + 1 < count || (milestones->last_ns && time_is_before(served_until_ns, milestones->last_ns));
        if (!next->when.to_ns && has_run_since)
            continue;
        has_just_resumed = !time_is_before(next->when.to_ns, account->until_ns);
        spend(&walk, PART_PREEMPTED, next->when.to_ns ? next->when.to_ns : until_ns);
        accounted = next->number;
    }
}

void account_name_culprits(struct account *account, const struct timeline *timeline) {
    struct stretch *late = &account->stretches[STRETCH_STRAGGLER];
    struct stretch *slow = &account->stretches[STRETCH_SLOW_STEP];
    if (late->ns > ROUNDING_NS && late->culprit == NOBODY)
        late->culprit = timeline_culprit(timeline, TOTAL_STRAGGLER, late->when);
    if (slow->ns > ROUNDING_NS && slow->culprit == NOBODY)
        slow->culprit = timeline_culprit(timeline, TOTAL_SLOW, slow->when);
}

static double usual_prefill_alone(const struct timeline *timeline, const struct milestones *milestones) {
    struct batch alone = {.prefill_tokens = milestones->prompt_tokens - milestones->cached_tokens,
                          .prefill_requests = 1,
                          .prefill_context_tokens = milestones->cached_tokens};
    if (!alone.prefill_tokens)
        return 0;
    struct work work = work_of_batch(&alone);
    struct estimate estimate = costs_estimate(&timeline->judge.costs, &work);
    return estimate.is_known ? estimate.ns : 0;
}

/* Its share goes by tokens. But a step has a fixed cost too, which it would have paid alone. */
static void divide_prefills(struct account *account, const struct timeline *timeline,
                            const struct milestones *milestones) {
    bool was_prefilled_here =
        !milestones->first_ns || time_is_before(milestones_start(milestones), milestones->first_ns);
    double own_tokens = account->shared.recomputed_tokens;
    own_tokens += was_prefilled_here ? milestones->prompt_tokens - milestones->cached_tokens : 0;
    bool is_all_own = !milestones->prompt_tokens || own_tokens >= account->shared.tokens;
    double own_ns = account->shared.prefill_ns * (is_all_own ? 1 : own_tokens / account->shared.tokens);
    double others_ns = account->shared.prefill_ns - own_ns;
    double decode_ns = account->shared.decode_ns;
    if (was_prefilled_here && milestones->first_ns && others_ns + decode_ns > ROUNDING_NS) {
        double fixed_ns = lesser(greater(usual_prefill_alone(timeline, milestones) - own_ns, 0), others_ns + decode_ns);
        own_ns += fixed_ns;
        others_ns -= greater(fixed_ns - decode_ns, 0);
        decode_ns = greater(decode_ns - fixed_ns, 0);
    }
    account->ns[PART_PREFILL] += own_ns;
    account->ns[PART_OTHER_PREFILL] += others_ns;
    account->ns[PART_OTHER_DECODE] += decode_ns;
}

void account_close(struct account *account, const struct timeline *timeline, const struct milestones *milestones,
                   uint64_t ns[PART_COUNT]) {
    divide_prefills(account, timeline, milestones);
    uint64_t start_ns = milestones_start(milestones);
    uint64_t left_ns = time_is_before(start_ns, milestones->end_ns) ? milestones->end_ns - start_ns : 0;
    enum part largest = PART_OTHER;
    ns[PART_OTHER] = 0;
    for (enum part part = 0; part < PART_OTHER; part++) {
        double rounded_ns = account->ns[part] >= ROUNDING_NS ? account->ns[part] + 0.5 : 0;
        ns[part] = rounded_ns < (double)left_ns ? (uint64_t)rounded_ns : left_ns;
        left_ns -= ns[part];
        largest = ns[part] > ns[largest] ? part : largest;
    }
    ns[(double)left_ns < PART_COUNT * ROUNDING_NS ? largest : PART_OTHER] += left_ns;
}
