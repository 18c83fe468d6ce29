/* The table of a comparison, its notes, and what the gate makes of it. */
#include "cli/comparison.h"
#include "cli/figures.h"
#include "cli/prose.h"
#include "cli/table.h"

enum { MOST_NAMED = 3 };

struct tally {
    size_t tested, better, worse, missing, maybe_load;
    struct buffer missing_names;
};

static bool is_share(const struct row *row) {
    return strcmp(row->unit, "%") == 0;
}

static const char *value_text(const struct row *row, enum side side) {
    double value = row->value[side];
    if (is_share(row))
        return isnan(value) ? "-" : textf("%s%%", figure_number(value * 100));
    const char *text = strcmp(row->unit, "s") == 0 ? figure_seconds(value) : figure_with_unit(value, row->unit);
    return row->bound[side] ? textf("%s%s", row->bound[side], text) : text;
}

static const char *factor_text(double factor) {
    if (isinf(factor))
        return glyph("∞", "inf");
    return factor < 10 && factor >= 0.01 ? textf("%.3f", factor) : figure_number(factor);
}

static const char *verdict_text(const struct row *row) {
    static const char *const TEXTS[] = {[VERDICT_NO_NEW_SAMPLES] = DIM "no new samples",
                                        [VERDICT_ONLY_BEFORE] = WARN "only before",
                                        [VERDICT_ONLY_AFTER] = WARN "only after",
                                        [VERDICT_NOT_TESTED] = DIM "not tested",
                                        [VERDICT_TOO_FEW] = DIM "too few samples",
                                        [VERDICT_NOT_SIGNIFICANT] = DIM "not significant",
                                        [VERDICT_BELOW_THRESHOLD] = "below threshold",
                                        [VERDICT_HIGHER] = WARN "higher",
                                        [VERDICT_LOWER] = WARN "lower",
                                        [VERDICT_BETTER] = GOOD "better",
                                        [VERDICT_WORSE] = BAD "worse",
                                        [VERDICT_MORE_LOAD] = WARN "more load",
                                        [VERDICT_LESS_LOAD] = WARN "less load",
                                        [VERDICT_MAYBE_LOAD] = WARN "load or build",
                                        [VERDICT_MORE_FAILED] = WARN "cut short"};
    bool is_time = strcmp(row->unit, "s") == 0;
    if (is_time && row->verdict == VERDICT_BETTER)
        return GOOD "faster";
    return is_time && row->verdict == VERDICT_WORSE ? BAD "slower" : TEXTS[row->verdict];
}

/* A share changes by points, since it often starts from 0. */
static const char *change_text(const struct row *row) {
    double before = row->value[BEFORE];
    double after = row->value[AFTER];
    double change = before == after ? 0 : (after - before) / (is_share(row) ? 1 : fabs(before));
    if (!isfinite(change))
        return "-";
    if (fabs(change) < 1e-9)
        change = 0;
    return textf(fabs(change) < 1e4 ? "%+.1f%s" : "%+.2g%s", change * 100, is_share(row) ? " pt" : "%");
}

static const char *p_text(double p) {
    if (isnan(p))
        return "-";
    return p < 0.001 ? "<0.001" : textf("%.3f", p);
}

static void add_row(struct table *table, const struct row *row) {
    /* Turned so that a speed-up above 1 is always good. */
    enum side over = row->goal == GOAL_HIGHER ? AFTER : BEFORE;
    bool has_factor = row->goal != GOAL_NONE && !is_share(row) && row->verdict != VERDICT_MORE_FAILED &&
                      row->value[BEFORE] > 0 && row->value[AFTER] > 0;
    bool has_interval = has_factor && !isnan(row->test.low);
    TABLE_ROW(table, row->name, value_text(row, BEFORE), value_text(row, AFTER), change_text(row),
              has_factor ? textf("%sx", factor_text(row->value[over] / row->value[!over])) : "-",
              has_interval ? textf("%s to %s", factor_text(row->test.low), factor_text(row->test.high)) : "-",
              p_text(row->test.p), verdict_text(row));
}

static struct tally tally_rows(const struct comparison *comparison) {
    struct tally tally = {0};
    ARRAY_EACH(struct row, row, comparison->rows) {
        tally.tested += !isnan(row->test.p) || row->is_certain;
        tally.better += row->verdict == VERDICT_BETTER;
        tally.worse += row->verdict == VERDICT_WORSE;
        tally.maybe_load += row->verdict == VERDICT_MAYBE_LOAD;
        tally.missing += row->is_missing;
        if (row->is_missing && tally.missing <= MOST_NAMED)
            buffer_printf(&tally.missing_names, "%s\"%s\"", tally.missing > 1 ? ", " : "", row->name);
    }
    if (tally.missing > MOST_NAMED)
        buffer_printf(&tally.missing_names, " and %zu more", tally.missing - MOST_NAMED);
    return tally;
}

static void print_note(const struct comparison *comparison, const char *note) {
    bool markdown = comparison->arguments->format == FORMAT_MARKDOWN;
    styled_print(stdout, markdown ? textf("\n%s\n", markdown_text(note)) : prose_paragraph("", "", note));
}

static void print_notes(struct comparison *comparison, const struct tally *tally) {
    const struct arguments *arguments = comparison->arguments;
    if (arguments->format == FORMAT_TABLE)
        putchar('\n');
    print_note(comparison,
               textf("%s%zu worse" PLAIN ", %s%zu better" PLAIN ", of %zu tested (%s%g%% confidence %s).",
                     tally->worse ? BAD : "", tally->worse, tally->better ? GOOD : "", tally->better, tally->tested,
                     comparison_kind(comparison) == RESULTS_BENCHMARKS ? "Welch's t-test, " : "",
                     arguments->confidence * 100,
                     comparison_is_familywise(comparison) ? "for all rows together" : "for each row"));
    for (const char *lines = buffer_text(&comparison->notes); *lines;)
        print_note(comparison, take_line(&lines));
    if (json_equal(comparison->results[BEFORE].root, comparison->results[AFTER].root))
        print_note(comparison, WARN "Note that both files hold the same run.");
    for (const char *lines = buffer_text(&comparison->doubts); *lines;)
        print_note(comparison, textf(WARN "Note that %s.", take_line(&lines)));
}

/* Why a pass would mean nothing, or NULL. */
static const char *blind_spot(struct comparison *comparison, struct tally *tally) {
    const struct results *results = comparison->results;
    if (!tally->tested)
        return textf("nothing has two samples %s, so a regression could not have been found",
                     results->kind == RESULTS_HISTORY ? "on both sides" : "in both files");
    if (comparison->arguments->allow_untested)
        return NULL;
    const char *doubts = buffer_text(&comparison->doubts);
    const char *reason = *doubts ? take_line(&doubts) : NULL;
    if (tally->maybe_load)
        reason = "times rose, and the build cannot be told from the load";
    if (tally->missing)
        reason = textf("too little was measured after for %s", buffer_text(&tally->missing_names));
    return reason ? textf("%s, so a regression could have been missed; --allow-untested accepts that", reason) : NULL;
}

static int gate(struct comparison *comparison, struct tally *tally) {
    if (tally->worse)
        return EXIT_FAILURE;
    const char *reason = blind_spot(comparison, tally);
    if (!reason)
        return EXIT_SUCCESS;
    fflush(stdout);
    print_error("%s", reason);
    return EXIT_USAGE;
}

int compare_report(struct comparison *comparison) {
    const struct arguments *arguments = comparison->arguments;
    bool markdown = arguments->format == FORMAT_MARKDOWN;
    for (const char *lines = comparison->heading; lines && *lines;)
        styled_print(stdout,
                     markdown ? textf("%s\n\n", markdown_text(take_line(&lines))) : textf("%s\n", take_line(&lines)));
    if (comparison->heading && !markdown)
        putchar('\n');
    struct table table = {.columns = "lrrrrrrl"};
    TABLE_ROW(&table, "name", "before", "after", "change", "speed-up",
              textf("%g%% interval", arguments->confidence * 100), "p", "verdict");
    ARRAY_EACH(struct row, row, comparison->rows)
        add_row(&table, row);
    styled_print(stdout, markdown ? table_markdown(&table) : table_text(&table, 0));
    struct tally tally = tally_rows(comparison);
    print_notes(comparison, &tally);
    int status = arguments->fail_on_regression ? gate(comparison, &tally) : EXIT_SUCCESS;
    buffer_free(&tally.missing_names);
    return status;
}
