/* infermeter compare: reads two files or two spans of history, and takes them through the stages of comparison.h. */
#include "cli/comparison.h"
#include "cli/styled.h"
#include "cli/user_file.h"
#include "cli/variable.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_FILE_BYTES = 256 << 20 };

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

static const char *file_name(const struct comparison *comparison, enum side side) {
    return printable(comparison->arguments->words[side]);
}

static bool read_files(struct comparison *comparison) {
    static const char *const KINDS[] = {[RESULTS_BENCHMARKS] = "benchmark results", [RESULTS_SNAPSHOT] = "a snapshot"};
    const struct arguments *arguments = comparison->arguments;
    struct results *results = comparison->results;
    const char *span = arguments->span == SPAN_LAST_60S ? "last_60s" : "since_start";
    bool loaded = true;
    for (enum side side = 0; side < SIDES; side++)
        loaded &= load(&results[side], arguments->words[side], span);
    if (!loaded)
        return false;
    if (results[BEFORE].kind != results[AFTER].kind) {
        print_error("%s holds %s but %s holds %s: both must be of one kind", file_name(comparison, BEFORE),
                    KINDS[results[BEFORE].kind], file_name(comparison, AFTER), KINDS[results[AFTER].kind]);
        return false;
    }
    if (results->kind == RESULTS_SNAPSHOT)
        compare_separate_totals(comparison);
    return true;
}

static bool holds_nothing(const struct results *results) {
    return results->kind == RESULTS_BENCHMARKS ? !results->measurement_count : !results->subjects.size;
}

static int compare(struct comparison *comparison) {
    const struct results *results = comparison->results;
    compare_make_pairs(comparison);
    compare_make_rows(comparison);
    ARRAY_EACH(struct row, row, comparison->rows)
        if (!isnan(row->value[BEFORE]) && !isnan(row->value[AFTER]))
            return compare_report(comparison);
    if (results->kind == RESULTS_HISTORY)
        print_error("the spans before and after have no model in common; see --model");
    else if (holds_nothing(&results[BEFORE]) || holds_nothing(&results[AFTER]))
        print_error("%s: it holds no measurements",
                    file_name(comparison, holds_nothing(&results[BEFORE]) ? BEFORE : AFTER));
    else
        print_error("%s and %s have no measurement in common%s", file_name(comparison, BEFORE),
                    file_name(comparison, AFTER), comparison->shares_totals ? " with samples taken between them" : "");
    return EXIT_USAGE;
}

/* INFERMETER_MODEL may be set for other commands, and is then no mistake. */
static bool check_operands(const struct arguments *arguments) {
    const char *problem = NULL;
    if (arguments->at && arguments->word_count)
        problem = "--at reads the daemon's history, and takes no files";
    else if (!arguments->at && arguments->word_count < SIDES)
        problem = "compare needs BEFORE AFTER, or --at TIME";
    else if (!arguments->at && arguments->model && !variable_text("INFERMETER_MODEL"))
        problem = "--model needs --at: for files, save /snapshot?model=NAME";
    if (problem)
        print_error("%s; see --help", problem);
    return !problem;
}

int compare_run(const struct arguments *arguments) {
    if (!check_operands(arguments))
        return EXIT_USAGE;
    struct comparison comparison = {.arguments = arguments};
    bool is_read = arguments->at ? compare_read_history(&comparison) : read_files(&comparison);
    int status = is_read ? compare(&comparison) : EXIT_USAGE;
    compare_free_pairs(&comparison);
    for (enum side side = 0; side < SIDES; side++)
        results_free(&comparison.results[side]);
    ARRAY_EACH(struct results, block, comparison.blocks)
        results_free(block);
    buffer_free(&comparison.blocks);
    buffer_free(&comparison.rows);
    buffer_free(&comparison.notes);
    buffer_free(&comparison.doubts);
    return status;
}
