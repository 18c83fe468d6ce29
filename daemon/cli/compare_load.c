/* Telling a change of load from a change of build. Load takes the blame for longer times only on evidence: that it
 * rose, that steps at equal batches are no slower, and that nothing else held requests up. */
#include "base/alloc.h"
#include "cli/compare_rows.h"
#include "cli/figures.h"
#include "cli/results_model.h"
#include "cli/styled.h"
#include "cli/subject.h"
#include "cli/tail_ranks.h"

/* Load has changed from this factor on. */
#define NOTABLE 1.1
/* A limit is reached from this share of it on. */
#define NEARLY_FULL 0.9
/* A share that changes by this much has done so by more than noise. */
#define NOTABLE_SHARE 0.05

static double mean(const struct sheet *sheet, enum side side, const char *name) {
    return subject_sample(&sheet->side[side], name).mean;
}

static double per(const struct sheet *sheet, enum side side, enum total part, enum total whole) {
    return sheet->side[side].totals[part] / sheet->side[side].totals[whole];
}

static double summed(const struct sheet *sheet, enum side side, const char *name) {
    struct sample sample = subject_sample(&sheet->side[side], name);
    return sample.count * sample.mean;
}

/* At its limit an engine does no more, and more load shows only in its queue. */
static bool has_longer_backlog(const struct sheet *sheet, enum side heavy) {
    const struct subject *side = sheet->side;
    return side[heavy].totals[TOTAL_WAITING] > side[!heavy].totals[TOTAL_WAITING] * NOTABLE + 1 &&
           side[heavy].token_rate > side[!heavy].token_rate * (1 - NOTABLE_SHARE) &&
           summed(sheet, heavy, NAME_STEP) > side[heavy].totals[TOTAL_LIVE_SECONDS] * NEARLY_FULL;
}

/* Arrivals vary by chance, by about the root of their number. */
static bool has_more_arrivals(const struct sheet *sheet, double growth) {
    const struct subject *side = sheet->side;
    double chance = 2 * sqrt(1 / side[BEFORE].totals[TOTAL_ENDED] + 1 / side[AFTER].totals[TOTAL_ENDED]);
    return fmin(side[BEFORE].rate_seconds, side[AFTER].rate_seconds) >= LEAST_RATE_SECONDS && growth > 1 + chance;
}

/* Words for the sign of load that is most in favour of the side `heavy`, or NULL if there is none. */
static const char *heavier_load(const struct sheet *sheet, enum side heavy) {
    static const char *const SIZES[] = {NAME_DECODES, NAME_BATCH_SIZE, NAME_PROMPT_TOKENS, NAME_OUTPUT_TOKENS};
    const char *name = "requests a second";
    double values[SIDES] = {per(sheet, BEFORE, TOTAL_ENDED, TOTAL_LIVE_SECONDS),
                            per(sheet, AFTER, TOTAL_ENDED, TOTAL_LIVE_SECONDS)};
    double most = has_more_arrivals(sheet, values[heavy] / values[!heavy]) ? values[heavy] / values[!heavy] : 1;
    for (size_t i = 0; i < COUNT_OF(SIZES); i++) {
        double growth = mean(sheet, heavy, SIZES[i]) / mean(sheet, !heavy, SIZES[i]);
        if (!(growth > most))
            continue;
        most = growth;
        name = SIZES[i];
        values[BEFORE] = mean(sheet, BEFORE, name);
        values[AFTER] = mean(sheet, AFTER, name);
    }
    if (most < NOTABLE && !has_longer_backlog(sheet, heavy))
        return NULL;
    if (most < NOTABLE) {
        name = "requests waiting";
        values[BEFORE] = sheet->side[BEFORE].totals[TOTAL_WAITING];
        values[AFTER] = sheet->side[AFTER].totals[TOTAL_WAITING];
    }
    return textf("%s went from %s to %s", name, figure_number(values[BEFORE]), figure_number(values[AFTER]));
}

/* What makes batches larger just as more load does, and is the build's doing. Or NULL. */
static const char *other_cause(const struct sheet *sheet) {
    double shares[SIDES];
    double each[SIDES];
    for (enum side side = 0; side < SIDES; side++) {
        double held_up = sheet->side[side].totals[TOTAL_HELD_UP_SECONDS];
        double queued = fmax(summed(sheet, side, NAME_QUEUE), 0);
        shares[side] = held_up / (summed(sheet, side, NAME_DURATION) - queued);
        each[side] = held_up / sheet->side[side].totals[TOTAL_ENDED];
    }
    if (shares[AFTER] > shares[BEFORE] + NOTABLE_SHARE && each[AFTER] > each[BEFORE])
        return textf("requests lost %s of their time in service outside steps, up from %s",
                     figure_percent(shares[AFTER]), figure_percent(shares[BEFORE]));
    double hits[SIDES] = {per(sheet, BEFORE, TOTAL_PREFIX_HIT, TOTAL_PREFIX_QUERIED),
                          per(sheet, AFTER, TOTAL_PREFIX_HIT, TOTAL_PREFIX_QUERIED)};
    if (hits[AFTER] < hits[BEFORE] - 2 * NOTABLE_SHARE)
        return textf("prefix hits fell from %s to %s", figure_percent(hits[BEFORE]), figure_percent(hits[AFTER]));
    return NULL;
}

static bool is_often_at_limit(const struct subject *subject, const char *name) {
    const struct measurement *size = subject_measurement(subject, name);
    return size && size->whole.max > 0 && bins_quantile(&size->bins, 0.9) >= size->whole.max * NEARLY_FULL;
}

/* An engine with room admits a request within a step or two. */
static bool has_needless_queue(const struct sheet *sheet) {
    const struct subject *after = &sheet->side[AFTER];
    const struct measurement *step = subject_measurement(after, NAME_STEP);
    double growth = mean(sheet, AFTER, NAME_QUEUE) - mean(sheet, BEFORE, NAME_QUEUE);
    if (!step || !(growth > 2 * bins_quantile(&step->bins, 0.99)))
        return false;
    return !(after->kv_usage_peak >= NEARLY_FULL) && !is_often_at_limit(after, NAME_DECODES) &&
           !is_often_at_limit(after, NAME_BATCH_SIZE) && !is_often_at_limit(after, NAME_PREFILL_TOKENS);
}

static bool has_verdict(const struct sheet *sheet, enum verdict verdict) {
    ARRAY_EACH(struct row, row, sheet->rows)
        if (row->follows_load && row->verdict == verdict)
            return true;
    return false;
}

/* Returns whether there were any. */
static bool change_verdicts(struct sheet *sheet, enum verdict from, enum verdict to) {
    bool has_any = false;
    ARRAY_EACH(struct row, row, sheet->rows) {
        if (!row->follows_load || row->verdict != from)
            continue;
        row->verdict = to;
        has_any = true;
    }
    return has_any;
}

static void allow_for_more_load(struct sheet *sheet, const char *load) {
    const char *cause = sheet->steps == STEPS_SLOWER ? "steps at equal batches are slower too" : other_cause(sheet);
    if (cause) {
        if (has_verdict(sheet, VERDICT_WORSE))
            buffer_printf(&sheet->notes, "The load rose (%s), but %s.\n", load, cause);
        return;
    }
    const char *doubt = NULL;
    if (sheet->steps == STEPS_NOT_REPORTED)
        doubt = "the engine reports no batches";
    else if (sheet->steps == STEPS_UNLIKE)
        doubt = "too few batches were alike";
    else if (has_needless_queue(sheet))
        doubt = "the queue grew though the engine seems to have had room";
    if (!change_verdicts(sheet, VERDICT_WORSE, doubt ? VERDICT_MAYBE_LOAD : VERDICT_MORE_LOAD))
        return;
    if (doubt)
        buffer_printf(&sheet->notes, "The load rose (%s), which may or may not be why times did: %s.\n", load, doubt);
    else
        buffer_printf(&sheet->notes,
                      "Times rose with the load (%s). Steps at equal batches are no slower, so that is not held "
                      "against the build.\n",
                      load);
}

/* A lighter load can hide a slower build, and only equal batches would show it. */
static void allow_for_less_load(struct sheet *sheet, const char *load) {
    if (sheet->steps == STEPS_FASTER)
        return;
    bool has_shorter_times = change_verdicts(sheet, VERDICT_BETTER, VERDICT_LESS_LOAD);
    if (sheet->steps < STEPS_SAME)
        buffer_printf(&sheet->notes, "The load fell (%s), which could hide a slower build.\n", load);
    else if (has_shorter_times)
        buffer_printf(&sheet->notes, "Times fell with the load (%s). Steps at equal batches are no faster.\n", load);
}

/* Whether fewer tokens a second only mean that fewer were asked for. A server's traffic sets its rate unless as many
 * wait as before. Snapshots are of one load, unless their requests were served as fast as ever. */
static bool was_asked_for_less(const struct sheet *sheet, const struct row *rate) {
    double waiting = sheet->side[BEFORE].totals[TOTAL_WAITING];
    if (sheet->kind == RESULTS_HISTORY)
        return !(waiting >= 1 && sheet->side[AFTER].totals[TOTAL_WAITING] * NOTABLE >= waiting);
    double paces[SIDES];
    for (enum side side = 0; side < SIDES; side++)
        paces[side] = mean(sheet, side, NAME_OUTPUT_TOKENS) / mean(sheet, side, NAME_DURATION);
    return paces[AFTER] / paces[BEFORE] > sqrt(rate->value[AFTER] / rate->value[BEFORE]);
}

static void allow_in_throughput(struct sheet *sheet) {
    ARRAY_EACH(struct row, row, sheet->rows) {
        if (strcmp(row->name, NAME_THROUGHPUT) != 0)
            continue;
        bool is_history = sheet->kind == RESULTS_HISTORY;
        bool has_other_work = is_history && heavier_load(sheet, AFTER) && sheet->steps >= STEPS_SAME;
        if (row->verdict == VERDICT_WORSE && (was_asked_for_less(sheet, row) || has_other_work))
            row->verdict = VERDICT_LOWER;
        else if (row->verdict == VERDICT_BETTER && is_history && was_asked_for_less(sheet, row))
            row->verdict = VERDICT_HIGHER;
    }
}

void rows_allow_for_load(struct sheet *sheet) {
    allow_in_throughput(sheet);
    if (sheet->has_more_failures && change_verdicts(sheet, VERDICT_BETTER, VERDICT_MORE_FAILED))
        buffer_add_text(&sheet->notes, "More requests were cut short, so shorter times are no gain.\n");
    const char *more = heavier_load(sheet, AFTER);
    const char *less = heavier_load(sheet, BEFORE);
    if (sheet->kind != RESULTS_HISTORY) {
        if (more && has_verdict(sheet, VERDICT_WORSE))
            buffer_printf(&sheet->notes, "The load rose (%s). Snapshots cannot allow for that, and --at can.\n", more);
        return;
    }
    if (more)
        allow_for_more_load(sheet, more);
    else if (less)
        allow_for_less_load(sheet, less);
    if (sheet->steps != STEPS_UNLIKE)
        return;
    struct row unlike = {.name = "steps at equal batches", .unit = "s", .value = {NAN, NAN}, .test = {NAN, NAN, NAN}};
    struct row *row = sheet_add(sheet, unlike, sheet->alpha);
    row->verdict = VERDICT_TOO_FEW;
    row->is_missing = sheet->pair->is_required;
}
