/* infermeter compare: pairs the measurements of two files, tests each pair, and reports. */
#include "base/alloc.h"
#include "cli/commands.h"
#include "cli/figures.h"
#include "cli/results.h"
#include "cli/table.h"
#include "cli/user_file.h"

enum { MAX_FILE_BYTES = 256 << 20 };
enum side { BEFORE, AFTER, SIDES };

struct pair {
    const char *name;
    const struct measurement *side[SIDES]; /* one may be NULL */
    struct sample sample[SIDES];
};

struct comparison {
    const struct arguments *arguments;
    struct results results[SIDES];
    struct pair *pairs;
    size_t count;
    size_t shared;
    size_t testable;
    size_t better;
    size_t worse;
    bool one_run;
};

static bool load(struct results *results, const char *path, const char *span) {
    struct buffer bytes = {0};
    struct buffer error = {0};
    bool is_stdin = strcmp(path, "-") == 0;
    const char *problem =
        is_stdin ? user_file_read_stdin(MAX_FILE_BYTES, &bytes) : user_file_read(path, MAX_FILE_BYTES, &bytes);
    if (!problem && !results_read(results, bytes.bytes, bytes.size, span, &error))
        problem = buffer_text(&error);
    if (problem)
        print_error("%s: %s", is_stdin ? "standard input" : printable(path), problem);
    buffer_free(&bytes);
    buffer_free(&error);
    return !problem;
}

/* Two snapshots of one model each are matched whatever the models are called, since comparing
 * two builds or quantisations is the usual reason for taking them. */
static bool ignores_models(const struct comparison *comparison) {
    return comparison->results[BEFORE].models == 1 && comparison->results[AFTER].models == 1;
}

/* A name that a file repeats is paired with the same repeat in the other. */
static void pair_up(struct comparison *comparison) {
    json_t *index = json_object();
    comparison->pairs =
        alloc_zeroed((comparison->results[BEFORE].count + comparison->results[AFTER].count) * sizeof(struct pair));
    for (enum side side = 0; side < SIDES; side++) {
        json_t *seen = json_object();
        for (size_t i = 0; i < comparison->results[side].count; i++) {
            const struct measurement *item = &comparison->results[side].items[i];
            const char *name =
                item->model && !ignores_models(comparison) ? textf("%s: %s", item->model, item->name) : item->name;
            json_int_t repeat = json_integer_value(json_object_get(seen, name)) + 1;
            json_object_set_new(seen, name, json_integer(repeat));
            const char *key = textf("%s\n%" JSON_INTEGER_FORMAT, name, repeat);
            if (!json_object_get(index, key))
                json_object_set_new(index, key, json_integer(comparison->count++));
            struct pair *pair = &comparison->pairs[json_integer_value(json_object_get(index, key))];
            pair->name = repeat > 1 ? textf("%s (%" JSON_INTEGER_FORMAT ")", name, repeat) : name;
            pair->side[side] = item;
        }
        json_decref(seen);
    }
    json_decref(index);
}

/* Within one run of a daemon the later totals include the earlier, which would hide most of a change. */
static void take_samples(struct comparison *comparison) {
    const struct results *results = comparison->results;
    comparison->one_run = results->kind == RESULTS_SNAPSHOT && comparison->arguments->span == SPAN_SINCE_START &&
                          results[BEFORE].daemon_start == results[AFTER].daemon_start &&
                          fabs(results[BEFORE].time - results[AFTER].time) > 0;
    enum side later = results[AFTER].time > results[BEFORE].time ? AFTER : BEFORE;
    enum side earlier = !later;
    for (struct pair *pair = comparison->pairs; pair < comparison->pairs + comparison->count; pair++) {
        double events[SIDES];
        for (enum side side = 0; side < SIDES; side++) {
            pair->sample[side] = pair->side[side] ? pair->side[side]->sample : (struct sample){0, NAN, NAN};
            events[side] = pair->side[side] ? pair->side[side]->events : 0;
        }
        if (comparison->one_run) {
            pair->sample[later] = sample_without(pair->sample[later], pair->sample[earlier]);
            events[later] -= events[earlier];
        }
        for (enum side side = 0; side < SIDES; side++)
            if (events[side] < pair->sample[side].count)
                pair->sample[side].count = events[side];
        comparison->shared += !isnan(pair->sample[BEFORE].mean) && !isnan(pair->sample[AFTER].mean);
        comparison->testable += !isnan(welch_test(pair->sample[BEFORE], pair->sample[AFTER], 0.5).p);
    }
}

static const char *value_text(double value, const char *unit) {
    return strcmp(unit, "s") == 0 ? figure_seconds(value) : figure_with_unit(value, unit);
}

static const char *factor_text(double factor) {
    if (isinf(factor))
        return glyph("∞", "inf");
    return factor < 10 && factor >= 0.01 ? textf("%.3f", factor) : figure_number(factor);
}

/* Also counts the pair as better or worse. */
static const char *verdict(struct comparison *comparison, const struct pair *pair, double p, double alpha) {
    double before = pair->sample[BEFORE].mean;
    double after = pair->sample[AFTER].mean;
    if (comparison->one_run && pair->side[BEFORE] && pair->side[AFTER] && pair->side[BEFORE]->sample.count > 0 &&
        pair->side[BEFORE]->sample.count == pair->side[AFTER]->sample.count)
        return DIM "no new samples";
    if (isnan(before) || isnan(after))
        return isnan(after) ? WARN "only before" : WARN "only after";
    if (isnan(p))
        return isnan(pair->sample[BEFORE].count) ? DIM "not tested" : DIM "too few samples";
    if (p >= alpha)
        return DIM "not significant";
    if (fabs(after - before) < comparison->arguments->threshold * fabs(before))
        return "below threshold";
    const struct measurement *measurement = pair->side[BEFORE];
    if (measurement->goal == GOAL_NONE)
        return after > before ? WARN "higher" : WARN "lower";
    bool is_time = strcmp(measurement->unit, "s") == 0;
    if ((after > before) == (measurement->goal == GOAL_HIGHER)) {
        comparison->better++;
        return is_time ? GOOD "faster" : GOOD "better";
    }
    comparison->worse++;
    return is_time ? BAD "slower" : BAD "worse";
}

static const char *change_text(double before, double after) {
    double change = before == after ? 0 : (after - before) / fabs(before);
    if (!isfinite(change))
        return "-";
    return textf(fabs(change) < 1e4 ? "%+.1f%%" : "%+.2g%%", change * 100);
}

static const char *p_text(double p) {
    if (isnan(p))
        return "-";
    return p < 0.001 ? "<0.001" : textf("%.3f", p);
}

static void add_row(struct comparison *comparison, struct table *table, const struct pair *pair, double alpha) {
    const struct measurement *measurement = pair->side[pair->side[BEFORE] ? BEFORE : AFTER];
    double before = pair->sample[BEFORE].mean;
    double after = pair->sample[AFTER].mean;
    if (isnan(before) && isnan(after))
        return;
    /* Turned so that a speed-up above 1 is always good. */
    enum side over = measurement->goal == GOAL_HIGHER ? AFTER : BEFORE;
    enum side under = !over;
    struct welch test = welch_test(pair->sample[over], pair->sample[under], 1 - alpha);
    bool has_factor = measurement->goal != GOAL_NONE && before > 0 && after > 0;
    TABLE_ROW(table, pair->name, value_text(before, measurement->unit), value_text(after, measurement->unit),
              change_text(before, after),
              has_factor ? textf("%sx", factor_text(pair->sample[over].mean / pair->sample[under].mean)) : "-",
              has_factor && !isnan(test.low) ? textf("%s to %s", factor_text(test.low), factor_text(test.high)) : "-",
              p_text(test.p), verdict(comparison, pair, test.p, alpha));
}

static const char *model_name(const struct results *results) {
    return results->items->model;
}

static void print_note(const struct comparison *comparison, const char *note) {
    bool markdown = comparison->arguments->format == FORMAT_MARKDOWN;
    styled_print(stdout, markdown ? textf("\n%s\n", markdown_text(note)) : textf("%s" PLAIN "\n", note));
}

static void print_notes(const struct comparison *comparison) {
    const struct arguments *arguments = comparison->arguments;
    const struct results *results = comparison->results;
    if (arguments->format == FORMAT_TABLE)
        putchar('\n');
    print_note(comparison, textf("%s%zu worse" PLAIN ", %s%zu better" PLAIN ", of %zu tested (Welch's t-test, %g%% "
                                 "confidence %s).",
                                 comparison->worse ? BAD : "", comparison->worse, comparison->better ? GOOD : "",
                                 comparison->better, comparison->testable, arguments->confidence * 100,
                                 arguments->familywise ? "for all rows together" : "for each row"));
    if (ignores_models(comparison) && strcmp(model_name(&results[BEFORE]), model_name(&results[AFTER])) != 0)
        print_note(comparison, textf("The model is %s before, and %s after.", model_name(&results[BEFORE]),
                                     model_name(&results[AFTER])));
    if (comparison->one_run)
        print_note(comparison, "Both snapshots are from one run of the daemon, so the later one counts only the "
                               "samples taken between them.");
}

static int report(struct comparison *comparison) {
    const struct arguments *arguments = comparison->arguments;
    /* Bonferroni's correction, which unlike Holm's also gives intervals. */
    double alpha = (1 - arguments->confidence) / (arguments->familywise ? fmax(comparison->testable, 1) : 1);
    struct table table = {.columns = "lrrrrrrl"};
    TABLE_ROW(&table, "name", "before", "after", "change", "speed-up",
              textf("%g%% interval", arguments->confidence * 100), "p", "verdict");
    for (size_t i = 0; i < comparison->count; i++)
        add_row(comparison, &table, &comparison->pairs[i], alpha);
    styled_print(stdout, arguments->format == FORMAT_MARKDOWN ? table_markdown(&table) : table_text(&table, 0));
    print_notes(comparison);
    if (!arguments->fail_on_regression)
        return EXIT_SUCCESS;
    if (comparison->testable)
        return comparison->worse ? EXIT_FAILURE : EXIT_SUCCESS;
    print_error("nothing has two samples in both files, so a regression could not have been found");
    return EXIT_USAGE;
}

static int compare(struct comparison *comparison) {
    static const char *const KINDS[] = {[RESULTS_BENCHMARKS] = "benchmark results", [RESULTS_SNAPSHOT] = "a snapshot"};
    const struct results *results = comparison->results;
    const char *before = printable(comparison->arguments->words[BEFORE]);
    const char *after = printable(comparison->arguments->words[AFTER]);
    if (results[BEFORE].kind != results[AFTER].kind) {
        print_error("%s holds %s but %s holds %s: both must be of one kind", before, KINDS[results[BEFORE].kind], after,
                    KINDS[results[AFTER].kind]);
        return EXIT_USAGE;
    }
    pair_up(comparison);
    take_samples(comparison);
    if (comparison->shared)
        return report(comparison);
    if (results[BEFORE].count && results[AFTER].count)
        print_error("%s and %s have no measurement in common%s", before, after,
                    comparison->one_run ? " with samples taken between them" : "");
    else
        print_error("%s: it holds no measurements", results[BEFORE].count ? after : before);
    return EXIT_USAGE;
}

int compare_run(const struct arguments *arguments) {
    struct comparison comparison = {.arguments = arguments};
    const char *span = arguments->span == SPAN_LAST_60S ? "last_60s" : "since_start";
    bool loaded = true;
    for (enum side side = 0; side < SIDES; side++)
        loaded &= load(&comparison.results[side], arguments->words[side], span);
    int status = loaded ? compare(&comparison) : EXIT_USAGE;
    free(comparison.pairs);
    for (enum side side = 0; side < SIDES; side++)
        results_free(&comparison.results[side]);
    return status;
}
