/* The rows of distributions: their means, their tails, and steps at equal batches. */
#include "cli/compare_noise.h"
#include "cli/equal_batches.h"
#include "cli/figures.h"
#include "cli/results_model.h"
#include "cli/styled.h"
#include "cli/subject.h"
#include "cli/tail_ranks.h"

/* Fewer samples than this are few, if they are also a tenth of what there was before. */
enum { FEW_SAMPLES = 30 };
/* A file's p99 of fewer is only its largest sample. */
enum { LEAST_FOR_P99 = 100 };
/* With fewer, no change at all could be significant. */
enum { LEAST_CLUSTERS = 10 };

#define BUCKET_WIDTH 0.011
/* Few samples are enough if they rule out being slower by this factor. */
#define NOTABLE_SLOWDOWN 1.1
/* The share of step time that must be in batches that both sides had, and that below which a note says so. */
#define LEAST_COVERAGE 0.1
#define NOTABLE_COVERAGE 0.75

/* A measurement on both sides. One of them may be NULL. */
struct match {
    const char *name;
    const struct measurement *side[SIDES];
    const struct measurement *any;
};

/* A queue holds up about a batch of requests alike, so the spread that comes from it averages out that much less. */
static double queue_clustering(const struct subject *subject, struct sample sample) {
    double batch = fmax(subject_sample(subject, NAME_BATCH_SIZE).mean, subject_sample(subject, NAME_DECODES).mean);
    double from_queue = pow(subject_sample(subject, NAME_QUEUE).stddev / sample.stddev, 2);
    return from_queue > 0 && batch > 1 ? 1 + (batch - 1) * fmin(from_queue, 1) : 1;
}

static double independent_count(const struct subject *subject, const struct measurement *measurement) {
    double count = measurement->sample.count;
    if (measurement->traits & TRAIT_WEIGHTED && subject_measurement(subject, NAME_OUTPUT_GAP))
        count = fmin(count, subject_sample(subject, NAME_OUTPUT_GAP).count);
    if (measurement->traits & TRAIT_PER_STEP && subject_sample(subject, NAME_STEP).count >= 2)
        count = fmin(count, subject_sample(subject, NAME_STEP).count);
    if (measurement->traits & TRAIT_QUEUED)
        count = fmax(count / queue_clustering(subject, measurement->sample), fmin(count, LEAST_CLUSTERS));
    return count;
}

static double independence(const struct sheet *sheet, const struct match *match, enum side side) {
    return independent_count(&sheet->side[side], match->side[side]) / match->side[side]->sample.count;
}

static bool has_no_new_samples(const struct match *match) {
    for (enum side side = 0; side < SIDES; side++)
        if (match->side[side] && match->side[side]->removed.sample.count > 0 && match->side[side]->sample.count == 0)
            return true;
    return false;
}

/* A phase may belong to the start of a run, which only one side holds where they are spans of one daemon's life. */
static bool is_needed(const struct sheet *sheet, const struct match *match) {
    const struct measurement *before = match->side[BEFORE];
    if (!sheet->pair->is_required || !before || before->goal == GOAL_NONE || !(before->sample.count >= 2))
        return false;
    /* A benchmark, a phase or a series may have been renamed or removed on purpose. */
    if (!match->side[AFTER] && (sheet->kind == RESULTS_BENCHMARKS || !(before->traits & TRAIT_CORE)))
        return false;
    if (before->traits & TRAIT_CORE)
        return true;
    bool is_one_life = sheet->kind == RESULTS_HISTORY || sheet->side[BEFORE].shares_totals;
    return !is_one_life && before->sample.count >= FEW_SAMPLES;
}

static bool has_too_few_after(const struct match *match, const struct row *row) {
    double after = match->side[AFTER]->sample.count;
    return after < fmin(FEW_SAMPLES, match->side[BEFORE]->sample.count / 10) && row->test.low < 1 / NOTABLE_SLOWDOWN;
}

static struct row *add_mean(struct sheet *sheet, const struct match *match) {
    struct sample samples[SIDES] = {{0, NAN, NAN}, {0, NAN, NAN}};
    for (enum side side = 0; side < SIDES; side++) {
        if (!match->side[side])
            continue;
        samples[side] = match->side[side]->sample;
        samples[side].count = independent_count(&sheet->side[side], match->side[side]);
    }
    if (isnan(samples[BEFORE].mean) && isnan(samples[AFTER].mean))
        return NULL;
    struct buffer sums = {0};
    ARRAY_EACH(struct subject, block, sheet->pair->blocks) {
        struct sample part = subject_sample(block, match->any->name);
        if (part.count > 0)
            *ARRAY_APPEND(struct block_sum, sums) = (struct block_sum){part.mean * part.count, part.count};
    }
    noise_widen(sheet, samples, &sums);
    buffer_free(&sums);
    struct row *row = sheet_add(sheet,
                                (struct row){.name = match->name,
                                             .unit = match->any->unit,
                                             .goal = match->any->goal,
                                             .value = {samples[BEFORE].mean, samples[AFTER].mean},
                                             .test = sheet_test_means(sheet, match->any->goal, samples),
                                             .follows_load = true},
                                sheet->alpha);
    if (has_no_new_samples(match))
        row->verdict = VERDICT_NO_NEW_SAMPLES;
    else if (row->verdict == VERDICT_NOT_TESTED)
        row->verdict = VERDICT_TOO_FEW;
    if (row->verdict == VERDICT_NOT_SIGNIFICANT && is_needed(sheet, match) && has_too_few_after(match, row))
        row->verdict = VERDICT_TOO_FEW;
    row->is_missing = is_needed(sheet, match) && (isnan(row->test.p) || row->verdict == VERDICT_TOO_FEW);
    return row;
}

static struct row p99_row(const struct match *match) {
    return (struct row){.name = textf("%s p99", match->name), .unit = "s", .goal = GOAL_LOWER, .follows_load = true};
}

/* A file's tail has a row only if it has grown. */
static void add_bounded_p99(struct sheet *sheet, const struct match *match) {
    if (match->side[AFTER]->sample.count < LEAST_FOR_P99)
        return;
    struct remainder rests[SIDES];
    for (enum side side = 0; side < SIDES; side++)
        rests[side] =
            (struct remainder){match->side[side]->whole, match->side[side]->removed, independence(sheet, match, side)};
    struct tail_growth growth = tail_growth_test(&rests[BEFORE], &rests[AFTER]);
    if (!(growth.p < sheet->alpha))
        return;
    struct row row = p99_row(match);
    row.value[BEFORE] = growth.before;
    row.value[AFTER] = growth.after;
    row.test = (struct significance){growth.p, NAN, NAN};
    for (enum side side = 0; side < SIDES; side++)
        if (rests[side].part.sample.count > 0 || isnan(rests[side].whole.p99))
            row.bound[side] = side == BEFORE ? "<" : ">";
    sheet_add(sheet, row, sheet->alpha);
}

static double clustering(const struct sheet *sheet, const struct match *match, double p99) {
    struct buffer sums = {0};
    ARRAY_EACH(struct subject, block, sheet->pair->blocks) {
        const struct measurement *part = subject_measurement(block, match->any->name);
        if (part)
            *ARRAY_APPEND(struct block_sum, sums) =
                (struct block_sum){bins_count_above(&part->bins, p99), part->sample.count};
    }
    double factor = noise_clustering(&sums);
    buffer_free(&sums);
    return factor;
}

static void add_ranked_p99(struct sheet *sheet, const struct match *match) {
    struct row row = p99_row(match);
    struct binned binned[SIDES];
    double factor = clustering(sheet, match, bins_quantile(&match->side[BEFORE]->bins, 0.99));
    for (enum side side = 0; side < SIDES; side++) {
        row.value[side] = bins_quantile(&match->side[side]->bins, 0.99);
        binned[side] = (struct binned){&match->side[side]->bins, fmin(independence(sheet, match, side), 1 / factor)};
    }
    /* Two runs may drift apart by three errors, and a sample may cross the edge of its bucket. */
    row.test = p99_test(binned[BEFORE], binned[AFTER], BUCKET_WIDTH + 3 * sheet->drift, 1 - sheet->alpha);
    sheet_add(sheet, row, sheet->alpha);
}

static void add_match(struct sheet *sheet, const struct match *match) {
    const struct row *mean = add_mean(sheet, match);
    if (!mean || isnan(mean->test.p) || mean->goal != GOAL_LOWER || strcmp(mean->unit, "s") != 0)
        return;
    if (sheet->kind != RESULTS_HISTORY && mean->verdict != VERDICT_WORSE)
        add_bounded_p99(sheet, match);
    else if (sheet->kind == RESULTS_HISTORY && match->any->traits & TRAIT_P99)
        add_ranked_p99(sheet, match);
}

void rows_add_measurements(struct sheet *sheet, bool with_goal) {
    json_t *names[SIDES] = {measurements_by_name(&sheet->side[BEFORE]), measurements_by_name(&sheet->side[AFTER])};
    for (enum side side = 0; side < SIDES; side++) {
        const char *name;
        json_t *place;
        json_object_foreach(names[side], name, place) {
            struct match match = {.side = {measurement_find(&sheet->side[BEFORE], names[BEFORE], name),
                                           measurement_find(&sheet->side[AFTER], names[AFTER], name)}};
            match.any = match.side[side];
            if ((side == AFTER && match.side[BEFORE]) || (match.any->goal != GOAL_NONE) != with_goal)
                continue;
            match.name = sheet->side[side].kind == SUBJECT_SERIES ? sheet->side[side].title : textf("%s", name);
            add_match(sheet, &match);
        }
    }
    json_decref(names[BEFORE]);
    json_decref(names[AFTER]);
}

static struct row equal_batches_row(const struct sheet *sheet, const struct equal_batches *found,
                                    enum batch_kind kind) {
    const struct buffer *before = &sheet->side[BEFORE].batches;
    struct sample samples[SIDES] = {found->before, found->after};
    struct buffer sums = {0};
    ARRAY_EACH(struct subject, block, sheet->pair->blocks) {
        struct equal_batches part = batches_compare(before, &block->batches, kind);
        double usual = part.after.count * part.before.mean;
        if (usual > 0)
            *ARRAY_APPEND(struct block_sum, sums) = (struct block_sum){part.after.count * part.after.mean, usual};
    }
    noise_widen(sheet, samples, &sums);
    buffer_free(&sums);
    return (struct row){.name = textf("%s step at equal batches", kind == BATCHES_DECODE ? "decode" : "prefill"),
                        .unit = "s",
                        .goal = GOAL_LOWER,
                        .value = {found->before.mean, found->after.mean},
                        .test = sheet_test_means(sheet, GOAL_LOWER, samples)};
}

static enum steps steps_by_verdict(enum verdict verdict) {
    if (verdict == VERDICT_WORSE)
        return STEPS_SLOWER;
    return verdict == VERDICT_BETTER ? STEPS_FASTER : STEPS_SAME;
}

/* Each kind has its own row, so that a gain in one cannot cover a loss in the other. */
void rows_add_equal_batches(struct sheet *sheet) {
    if (!sheet->side[BEFORE].batches.size || !sheet->side[AFTER].batches.size)
        return;
    double compared_seconds = 0;
    double all_seconds = 0;
    sheet->steps = STEPS_UNLIKE;
    for (enum batch_kind kind = 0; kind < BATCH_KINDS; kind++) {
        struct equal_batches found = batches_compare(&sheet->side[BEFORE].batches, &sheet->side[AFTER].batches, kind);
        struct row row = equal_batches_row(sheet, &found, kind);
        all_seconds += found.all_seconds;
        if (isnan(row.test.p))
            continue;
        compared_seconds += found.compared_seconds;
        enum steps steps = steps_by_verdict(sheet_add(sheet, row, sheet->alpha)->verdict);
        if (steps > sheet->steps)
            sheet->steps = steps;
    }
    double coverage = compared_seconds / all_seconds;
    if (coverage < LEAST_COVERAGE && sheet->steps != STEPS_SLOWER)
        sheet->steps = STEPS_UNLIKE;
    if (coverage < NOTABLE_COVERAGE)
        buffer_printf(&sheet->notes, "Only %s of the step time after was in batches like those before.\n",
                      figure_percent(coverage));
}
