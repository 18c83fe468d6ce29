/* The rows of a model's counts: what failed or hung, and what it got done. */
#include "base/ratio.h"
#include "cli/compare_noise.h"
#include "cli/results_model.h"
#include "cli/shares.h"
#include "cli/subject.h"

#include <math.h>

/* A request hangs if it has been open for this many times as long as any other took, and for the time below. */
enum { HANG_FACTOR = 3, LEAST_HANG_SECONDS = 1 };
/* The drafts of one request are accepted alike, so it is worth about this many independent verifies. */
enum { VERIFIES_PER_REQUEST = 10 };

/* A rate's window may cut this much work at its edges. */
#define EDGE_SECONDS 0.1

static const struct significance NO_TEST = {NAN, NAN, NAN};

static double total(const struct sheet *sheet, enum side side, enum total which) {
    return sheet->side[side].totals[which];
}

static double count(const struct sheet *sheet, enum side side, enum total which) {
    return fmax(total(sheet, side, which), 0);
}

static struct row share_row(const struct sheet *sheet, const char *name, enum total hits, enum total trials) {
    struct row row = {.name = name, .unit = "%", .goal = GOAL_LOWER, .test = NO_TEST};
    struct share shares[SIDES];
    for (enum side side = 0; side < SIDES; side++) {
        shares[side] = (struct share){count(sheet, side, hits), total(sheet, side, trials)};
        row.value[side] = ratio(shares[side].hits, shares[side].trials);
    }
    row.test.p = share_test(shares[BEFORE], shares[AFTER]);
    return row;
}

static bool has_any(const struct sheet *sheet, enum total which) {
    return total(sheet, BEFORE, which) > 0 || total(sheet, AFTER, which) > 0;
}

/* The failed are held to the stated level by themselves, unless the user asks otherwise. */
static void add_outcomes(struct sheet *sheet) {
    double alpha = sheet->arguments->familywise ? sheet->alpha : 1 - sheet->arguments->confidence;
    if (has_any(sheet, TOTAL_ENDED)) {
        struct row *row = sheet_add(sheet, share_row(sheet, "failed requests", TOTAL_FAILED, TOTAL_ENDED), alpha);
        row->is_missing = sheet->pair->is_required && row->verdict == VERDICT_ONLY_BEFORE;
        sheet->has_more_failures = row->verdict == VERDICT_WORSE;
    }
    /* A client that gives up on a server is seen to cancel. But so does an old server that is stopped. */
    if (has_any(sheet, TOTAL_CANCELLED) && !sheet->pair->is_all_models) {
        struct row row = share_row(sheet, "cancelled requests", TOTAL_CANCELLED, TOTAL_ENDED);
        sheet->has_more_failures |= sheet_add(sheet, row, sheet->alpha)->verdict == VERDICT_WORSE;
    }
}

static void add_objective(struct sheet *sheet) {
    if (!has_any(sheet, TOTAL_JUDGED))
        return;
    struct row *row = sheet_add(sheet, share_row(sheet, "objective missed", TOTAL_MISSED, TOTAL_JUDGED), sheet->alpha);
    row->follows_load = true;
    row->is_missing = sheet->pair->is_required && row->verdict == VERDICT_ONLY_BEFORE;
}

static struct row count_row(const struct sheet *sheet, const char *name, enum total which) {
    return (struct row){.name = name,
                        .unit = "",
                        .goal = GOAL_LOWER,
                        .value = {count(sheet, BEFORE, which), count(sheet, AFTER, which)},
                        .test = NO_TEST};
}

/* A first NaN is no matter of chance. Where there were some already, their share of the tokens is tested. */
static void add_nan_outputs(struct sheet *sheet) {
    if (!has_any(sheet, TOTAL_NAN_OUTPUTS))
        return;
    struct row row = count_row(sheet, "NaN outputs", TOTAL_NAN_OUTPUTS);
    row.is_certain = row.value[BEFORE] == 0;
    if (row.is_certain) {
        sheet_add(sheet, row, sheet->alpha);
        return;
    }
    struct share shares[SIDES];
    for (enum side side = 0; side < SIDES; side++) {
        shares[side] = (struct share){row.value[side], fmax(total(sheet, side, TOTAL_TOKENS), row.value[side])};
        row.value[side] = ratio(shares[side].hits, shares[side].trials);
    }
    row.unit = "%";
    row.test.p = share_test(shares[BEFORE], shares[AFTER]);
    sheet_add(sheet, row, sheet->alpha);
}

/* A short run has a larger share open, and a busy one a larger number. So both must have grown. */
static void add_left_open(struct sheet *sheet) {
    struct row row = count_row(sheet, "requests left open", TOTAL_OPEN);
    struct share shares[SIDES];
    struct share numbers[SIDES];
    for (enum side side = 0; side < SIDES; side++) {
        shares[side] = (struct share){row.value[side], row.value[side] + count(sheet, side, TOTAL_ENDED)};
        numbers[side] = (struct share){row.value[side], 1e3 * (row.value[BEFORE] + row.value[AFTER])};
    }
    double by_share = share_excess_p(shares[BEFORE], shares[AFTER]);
    row.test.p = 2 * fmax(by_share, share_excess_p(numbers[BEFORE], numbers[AFTER]));
    if (by_share < 1 && row.test.p < sheet->alpha)
        sheet_add(sheet, row, sheet->alpha);
}

static double longest_request(const struct subject *subject) {
    const struct measurement *duration = subject_measurement(subject, NAME_DURATION);
    return duration ? duration->whole.max : NAN;
}

static void add_hangs(struct sheet *sheet) {
    const struct subject *side = sheet->side;
    double longest = fmax(longest_request(&side[BEFORE]), side[BEFORE].oldest_open_seconds);
    double bound = HANG_FACTOR * fmax(longest, longest_request(&side[AFTER]));
    struct row row = {.name = "longest request, still open",
                      .unit = "s",
                      .goal = GOAL_LOWER,
                      .value = {longest, side[AFTER].oldest_open_seconds},
                      .test = NO_TEST,
                      .is_certain = true};
    if (longest > 0 && row.value[AFTER] > fmax(bound, LEAST_HANG_SECONDS))
        sheet_add(sheet, row, sheet->alpha);
    row = count_row(sheet, sheet->kind == RESULTS_HISTORY ? "stalls and deaths" : "stalled engines", TOTAL_STALLS);
    row.is_certain = row.value[AFTER] > row.value[BEFORE];
    if (has_any(sheet, TOTAL_STALLS))
        sheet_add(sheet, row, sheet->alpha);
}

void rows_add_failures(struct sheet *sheet) {
    add_outcomes(sheet);
    if (!sheet->pair->is_all_models)
        add_objective(sheet);
    if (!sheet->side[BEFORE].title || !sheet->side[AFTER].title)
        return;
    add_nan_outputs(sheet);
    add_hangs(sheet);
    if (sheet->kind == RESULTS_SNAPSHOT)
        add_left_open(sheet);
}

/* A rate varies with the arrival of its requests, or else of its tokens, and more from run to run than a mean does.
 * That of a server that has ended includes the time since. */
static struct sample rate_sample(const struct sheet *sheet, enum side side) {
    const struct subject *subject = &sheet->side[side];
    double tokens = subject->token_rate * subject->rate_seconds;
    double arrivals = tokens / fmax(subject_sample(subject, NAME_OUTPUT_TOKENS).mean, 1);
    if (!(subject->rate_seconds >= LEAST_RATE_SECONDS) || (sheet->kind == RESULTS_SNAPSHOT && !subject->is_live))
        return (struct sample){0, subject->token_rate, NAN};
    double error = fmax(fmax(2 * sheet->drift, EDGE_SECONDS / subject->rate_seconds), 1 / sqrt(fmax(arrivals, 1)));
    double events = fmax(arrivals, 2);
    return (struct sample){events, subject->token_rate, subject->token_rate * error * sqrt(events)};
}

void rows_add_throughput(struct sheet *sheet) {
    struct sample samples[SIDES] = {rate_sample(sheet, BEFORE), rate_sample(sheet, AFTER)};
    if (isnan(samples[BEFORE].mean) && isnan(samples[AFTER].mean))
        return;
    struct buffer sums = {0};
    ARRAY_EACH(struct subject, block, sheet->pair->blocks)
        if (block->totals[TOTAL_LIVE_SECONDS] > 0)
            *ARRAY_APPEND(struct block_sum, sums) =
                (struct block_sum){fmax(block->totals[TOTAL_TOKENS], 0), block->totals[TOTAL_LIVE_SECONDS]};
    noise_widen(sheet, samples, &sums);
    buffer_free(&sums);
    struct row row = {.name = NAME_THROUGHPUT,
                      .unit = "",
                      .goal = GOAL_HIGHER,
                      .value = {samples[BEFORE].mean, samples[AFTER].mean},
                      .test = samples[BEFORE].mean > 0 ? sheet_test_means(sheet, GOAL_HIGHER, samples) : NO_TEST};
    sheet_add(sheet, row, sheet->alpha);
}

static void add_energy(struct sheet *sheet) {
    struct row row = {.name = "energy per token", .unit = "J", .goal = GOAL_LOWER, .test = NO_TEST};
    for (enum side side = 0; side < SIDES; side++)
        row.value[side] = ratio(total(sheet, side, TOTAL_JOULES), total(sheet, side, TOTAL_METERED_TOKENS));
    if (!isnan(row.value[BEFORE]) || !isnan(row.value[AFTER]))
        sheet_add(sheet, row, sheet->alpha);
}

/* Longer drafts are accepted less often and may gain all the same, so it is worse only if a verify yields less. */
static void add_acceptance(struct sheet *sheet) {
    struct sample samples[SIDES];
    double yields[SIDES];
    for (enum side side = 0; side < SIDES; side++) {
        double rate = ratio(total(sheet, side, TOTAL_ACCEPTED), total(sheet, side, TOTAL_DRAFTED));
        double verifies = fmin(total(sheet, side, TOTAL_VERIFIES), total(sheet, side, TOTAL_DRAFTED));
        if (total(sheet, side, TOTAL_ENDED) > 0)
            verifies = fmin(verifies, VERIFIES_PER_REQUEST * total(sheet, side, TOTAL_ENDED));
        samples[side] = (struct sample){verifies, rate, sqrt(rate * (1 - rate))};
        yields[side] = ratio(total(sheet, side, TOTAL_ACCEPTED), total(sheet, side, TOTAL_VERIFIES));
    }
    if (isnan(samples[BEFORE].mean) && isnan(samples[AFTER].mean))
        return;
    noise_widen(sheet, samples, &(struct buffer){0});
    bool yield_follows = !((samples[AFTER].mean - samples[BEFORE].mean) * (yields[AFTER] - yields[BEFORE]) <= 0);
    struct row row = {.name = "acceptance rate",
                      .unit = "",
                      .goal = yield_follows ? GOAL_HIGHER : GOAL_NONE,
                      .value = {samples[BEFORE].mean, samples[AFTER].mean},
                      .test = sheet_test_means(sheet, GOAL_HIGHER, samples)};
    sheet_add(sheet, row, sheet->alpha);
}

void rows_add_efficiency(struct sheet *sheet) {
    add_energy(sheet);
    add_acceptance(sheet);
}
