/* Makes every pair's rows, at the level that the number of them calls for. */
#include "cli/compare_rows.h"

#include "cli/styled.h"
#include "cli/subject.h"

#include <math.h>

/* A time that rose by this factor is worth a word even where chance could explain it. */
#define LARGE_RISE 2

static void note_noise(struct sheet *sheet) {
    ARRAY_EACH(struct row, row, sheet->rows) {
        if (row->verdict != VERDICT_NOT_SIGNIFICANT || !row->follows_load || row->goal != GOAL_LOWER ||
            !(row->value[AFTER] > row->value[BEFORE] * LARGE_RISE))
            continue;
        buffer_printf(&sheet->notes, "\"%s\" more than doubled, but varies too much to tell: try a longer --window.\n",
                      row->name);
        return;
    }
}

static void fill(struct sheet *sheet, bool is_model) {
    if (sheet->pair->is_all_models) {
        rows_add_failures(sheet);
        return;
    }
    if (is_model) {
        rows_add_throughput(sheet);
        rows_add_failures(sheet);
        rows_add_equal_batches(sheet);
    }
    rows_add_measurements(sheet, true);
    if (is_model)
        rows_add_efficiency(sheet);
    rows_add_measurements(sheet, false);
    if (is_model)
        rows_allow_for_load(sheet);
    if (sheet->kind == RESULTS_HISTORY)
        note_noise(sheet);
}

static struct subject present_or_empty(const struct subject *subject) {
    if (subject->title)
        return *subject;
    struct subject empty = {0};
    subject_clear_figures(&empty);
    return empty;
}

static const struct subject *named_side(const struct pair *pair) {
    return &pair->side[pair->side[AFTER].title ? AFTER : BEFORE];
}

/* Even a model that has only phases, none of which is needed by itself, must not vanish unnoticed. */
static void check_presence(struct sheet *sheet) {
    if (!sheet->pair->is_required || sheet->side[BEFORE].kind != SUBJECT_MODEL ||
        subject_is_active(&sheet->side[AFTER]))
        return;
    ARRAY_EACH(struct row, row, sheet->rows)
        row->is_missing = row->goal != GOAL_NONE;
}

static void add_pair(struct comparison *comparison, const struct pair *pair, double alpha, const char *prefix,
                     struct buffer *notes) {
    bool is_model = named_side(pair)->kind == SUBJECT_MODEL;
    struct subject sides[SIDES] = {present_or_empty(&pair->side[BEFORE]), present_or_empty(&pair->side[AFTER])};
    struct sheet sheet = {.arguments = comparison->arguments,
                          .kind = comparison_kind(comparison),
                          .pair = pair,
                          .side = sides,
                          .alpha = alpha};
    sheet.drift = sheet.kind == RESULTS_BENCHMARKS ? 0 : comparison->arguments->drift;
    fill(&sheet, is_model);
    check_presence(&sheet);
    ARRAY_EACH(struct row, row, sheet.rows)
        row->name = *prefix ? textf("%s%s", prefix, row->name) : row->name;
    buffer_add(&comparison->rows, sheet.rows.bytes, sheet.rows.size);
    for (const char *lines = scratch_take(&sheet.notes); *lines;)
        buffer_printf(notes, "%s%s\n", prefix, take_line(&lines));
    buffer_free(&sheet.rows);
}

static void add_pairs(struct comparison *comparison, double alpha, struct buffer *notes) {
    size_t models = 0;
    ARRAY_EACH(struct pair, pair, comparison->pairs)
        models += named_side(pair)->kind == SUBJECT_MODEL && !pair->is_all_models;
    comparison->rows.size = 0;
    ARRAY_EACH(struct pair, pair, comparison->pairs) {
        bool is_named = named_side(pair)->kind == SUBJECT_MODEL && (models > 1 || pair->is_all_models);
        add_pair(comparison, pair, alpha, is_named ? textf("%s: ", named_side(pair)->title) : "", notes);
    }
}

void compare_make_rows(struct comparison *comparison) {
    double alpha = 1 - comparison->arguments->confidence;
    if (comparison_is_familywise(comparison)) {
        struct buffer unused_notes = {0};
        double tested = 0;
        add_pairs(comparison, alpha, &unused_notes);
        buffer_free(&unused_notes);
        ARRAY_EACH(struct row, row, comparison->rows)
            tested += !isnan(row->test.p);
        /* Bonferroni's correction, which unlike Holm's also gives intervals. */
        alpha /= fmax(tested, 1);
    }
    add_pairs(comparison, alpha, &comparison->notes);
}
