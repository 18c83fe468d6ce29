#include "cli/results.h"

#include "cli/results_model.h"
#include "cli/saved_json.h"
#include "cli/snapshot.h"
#include "cli/styled.h"
#include "cli/subject.h"

enum { KNOWN_SCHEMA = 1 };

static void read_benchmarks(struct reader *reader, const json_t *benchmarks) {
    struct subject *subject =
        reader_add_subject(reader, (struct subject){.kind = SUBJECT_BENCHMARKS, .name = "", .title = ""});
    size_t i;
    const json_t *benchmark;
    json_array_foreach(benchmarks, i, benchmark) {
        if (!text_at(benchmark, "name"))
            buffer_printf(&reader->error, "benchmark %zu has no name", i + 1);
        struct measurement measurement = {
            .name = printable(text_at(benchmark, "name")), .unit = "s", .goal = GOAL_LOWER, .traits = TRAIT_CORE};
        if (!reader_add(reader, subject, measurement, benchmark, "runs", "_seconds"))
            return;
    }
}

static void read_models(struct reader *reader) {
    size_t i;
    const json_t *model;
    json_array_foreach(json_at(reader->results->root, "models"), i, model)
        if (!reader->error.size)
            results_add_model(reader, model);
}

static void read_series(struct reader *reader, const json_t *series) {
    const char *name = printable(text_at(series, "name"));
    const char *suffix = strrchr(name, '_');
    bool is_time = suffix && strcmp(suffix, "_seconds") == 0;
    json_t *labels = json_at(series, "labels");
    const char *title = textf("%s%s", name, labels_text(labels));
    struct subject *subject = reader_add_subject(
        reader, (struct subject){.kind = SUBJECT_SERIES, .name = name, .title = title, .labels = labels});
    struct measurement measurement = {
        .name = name, .unit = is_time ? "s" : "", .goal = is_time ? GOAL_LOWER : GOAL_NONE};
    reader_add_distribution(reader, subject, measurement, series, "");
}

/* Release 0.1.0 has no engines, and says it of each producer. */
static void count_stalls(struct results *results) {
    const json_t *engines = json_at(results->root, "engines");
    json_t *titles = subjects_by_title(results);
    size_t i;
    const json_t *each;
    json_array_foreach(engines ? engines : json_at(results->root, "producers"), i, each) {
        if (!json_is_true(json_at(each, "stalled")) && !text_is(each, "health", "stalled") &&
            !text_is(each, "health", "starved"))
            continue;
        struct subject *model = subject_find(results, titles, SUBJECT_MODEL, model_text(each));
        if (model)
            model->totals[TOTAL_STALLS] = fmax(model->totals[TOTAL_STALLS], 0) + 1;
    }
    json_decref(titles);
}

static void read_snapshot(struct reader *reader) {
    struct results *results = reader->results;
    const json_t *losses = json_at(results->root, "losses");
    results->kind = RESULTS_SNAPSHOT;
    results->daemon_start = number_at(results->root, "daemon.start_time_unix_seconds");
    results->time = number_at(results->root, "time_unix_seconds");
    results->records =
        (struct record_counts){number_at(losses, "records_applied"), number_at(losses, "records_dropped"),
                               number_at(losses, "records_invalid")};
    read_models(reader);
    count_stalls(results);
    size_t i;
    const json_t *series;
    json_array_foreach(json_at(results->root, "series"), i, series)
        if (json_at(series, reader->span) && !reader->error.size)
            read_series(reader, series);
}

static bool finish(struct reader *reader, struct buffer *error) {
    bool good = !reader->error.size;
    buffer_add_text(error, scratch_take(&reader->error));
    return good;
}

bool results_read(struct results *results, const char *bytes, size_t size, const char *span, struct buffer *error) {
    struct reader reader = {.results = results, .span = span};
    struct buffer *cause = &reader.error;
    json_t *root = saved_json_parse(bytes, size, error);
    *results = (struct results){.root = root};
    if (!root)
        return false;
    double schema = number_at(root, "schema_version");
    if (schema > KNOWN_SCHEMA)
        buffer_printf(cause, "its schema_version is %g and this tool reads %d: upgrade infermeter", schema,
                      KNOWN_SCHEMA);
    else if (json_is_array(json_at(root, "benchmarks")) && schema == KNOWN_SCHEMA)
        read_benchmarks(&reader, json_at(root, "benchmarks"));
    else if (json_at(root, "incidents"))
        buffer_add_text(cause, "it is an answer of /history: use --at, or save /snapshot instead");
    else if (json_is_array(json_at(root, "models")) && schema == KNOWN_SCHEMA)
        read_snapshot(&reader);
    else if (text_at(root, "schema_version"))
        buffer_add_text(cause, "its schema_version is in quotes: numbers must be saved as numbers");
    else if (json_at(root, "traceEvents"))
        buffer_add_text(cause, "it is a trace: save /snapshot instead");
    else
        buffer_add_text(cause, "it is JSON, but neither the results of infermeter/bench.h nor a whole snapshot");
    return finish(&reader, error);
}

bool results_read_history(struct results *results, json_t *answer, struct buffer *error) {
    struct reader reader = {.results = results};
    *results = (struct results){.kind = RESULTS_HISTORY, .root = answer};
    read_models(&reader);
    return finish(&reader, error);
}

void results_free(struct results *results) {
    ARRAY_EACH(struct subject, subject, results->subjects)
        subject_free(subject);
    buffer_free(&results->subjects);
    json_decref(results->root);
}
