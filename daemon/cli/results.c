#include "cli/results.h"

#include "base/alloc.h"
#include "cli/figures.h"
#include "cli/saved_json.h"
#include "cli/styled.h"

enum { KNOWN_SCHEMA = 1 };

/* Every row repeats its model's name, so a small file can ask for a report that no memory would hold. */
enum { MAX_MEASUREMENTS = 500000, MAX_NAME_BYTES = 64 << 20 };

struct reader {
    struct buffer items;
    struct buffer *error;
    const char *span;
    const char *model;
    size_t name_bytes; /* of all the measurements */
};

/* NaN for a null, and for a missing key that is not `needed`. Anything else must be a number from `least` up. */
static double read_figure(struct reader *reader, const char *name, const json_t *object, const char *key, double least,
                          bool needed) {
    const json_t *value = json_object_get(object, key);
    double number = number_at(object, key);
    if (number >= least || json_is_null(value) || (!value && !needed) || reader->error->size)
        return number;
    const char *fault = "not a number";
    if (!value)
        fault = "missing";
    else if (json_is_number(value))
        fault = "negative";
    buffer_printf(reader->error, "in \"%s\", %s is %s", name, key, fault);
    return NAN;
}

/* Returns NULL once the file has been refused. */
static struct measurement *add(struct reader *reader, const char *name, const char *unit, enum goal goal,
                               struct sample sample) {
    struct measurement measurement = {reader->model, name, unit, goal, sample, NAN};
    if (reader->error->size)
        return NULL;
    reader->name_bytes += strlen(name) + (reader->model ? strlen(reader->model) : 0);
    if (reader->items.size / sizeof measurement == MAX_MEASUREMENTS || reader->name_bytes > MAX_NAME_BYTES) {
        buffer_printf(reader->error, "it holds over %s measurements, or %s of their names",
                      figure_count(MAX_MEASUREMENTS), figure_bytes(MAX_NAME_BYTES));
        return NULL;
    }
    buffer_add(&reader->items, &measurement, sizeof measurement);
    return (struct measurement *)(void *)(reader->items.bytes + reader->items.size) - 1;
}

static void read_benchmarks(struct reader *reader, const json_t *benchmarks) {
    size_t i;
    const json_t *benchmark;
    json_array_foreach(benchmarks, i, benchmark) {
        if (!text_at(benchmark, "name"))
            buffer_printf(reader->error, "benchmark %zu has no name", i + 1);
        const char *name = printable(text_at(benchmark, "name"));
        struct sample sample;
        sample.count = read_figure(reader, name, benchmark, "runs", 0, true);
        sample.mean = read_figure(reader, name, benchmark, "mean_seconds", 0, true);
        sample.stddev = read_figure(reader, name, benchmark, "stddev_seconds", 0, true);
        if (!add(reader, name, "s", GOAL_LOWER, sample))
            return;
    }
}

/* `suffix` follows "mean" and "stddev" in its keys. Returns NULL if the snapshot lacks it. */
static struct measurement *read_histogram(struct reader *reader, const char *name, const json_t *histogram,
                                          const char *suffix, const char *unit, enum goal goal) {
    const json_t *figures = json_at(histogram, reader->span);
    if (!figures)
        return NULL;
    struct sample sample;
    sample.count = read_figure(reader, name, figures, "count", 0, true);
    sample.mean = read_figure(reader, name, figures, textf("mean%s", suffix), -INFINITY, true);
    sample.stddev = read_figure(reader, name, figures, textf("stddev%s", suffix), 0, true);
    return add(reader, name, unit, goal, sample);
}

static void read_rate(struct reader *reader, const char *name, const json_t *object, const char *key, const char *unit,
                      enum goal goal) {
    add(reader, name, unit, goal, (struct sample){NAN, read_figure(reader, name, object, key, 0, false), NAN});
}

static void read_timers(struct reader *reader, const char *kind, json_t *by_name) {
    const char *name;
    json_t *timer;
    json_object_foreach(by_name, name, timer)
        read_histogram(reader, textf("%s %s", kind, printable(name)), timer, "_seconds", "s", GOAL_LOWER);
}

static void read_model(struct reader *reader, const json_t *model) {
    static const char *const LATENCIES[][2] = {{"time to first token", "requests.time_to_first_token"},
                                               {"time per output token", "requests.time_per_output_token"},
                                               {"output gap", "requests.output_gap"},
                                               {"request queue", "requests.queue"},
                                               {"request prefill", "requests.prefill"},
                                               {"request decode", "requests.decode"},
                                               {"request duration", "requests.duration"},
                                               {"step", "steps.duration"}};
    const char *span = reader->span;
    reader->model = model_text(model);
    read_rate(reader, "tokens/s", model, "tokens_per_second", "", GOAL_HIGHER);
    /* It is weighted by tokens, but the tokens of one output are one observation. */
    struct measurement *per_token = read_histogram(
        reader, "inter-token latency", json_at(model, "requests.inter_token_latency"), "_seconds", "s", GOAL_LOWER);
    if (per_token)
        per_token->events = number_at(model, textf("requests.output_gap.%s.count", span));
    for (size_t i = 0; i < COUNT_OF(LATENCIES); i++)
        read_histogram(reader, LATENCIES[i][0], json_at(model, LATENCIES[i][1]), "_seconds", "s", GOAL_LOWER);
    read_timers(reader, "phase", json_at(model, "phases"));
    read_timers(reader, "lane", json_at(model, "lanes"));
    read_histogram(reader, "request energy", json_at(model, "energy.per_request"), "_joules", "J", GOAL_LOWER);
    read_rate(reader, "energy per token", json_at(json_at(model, "energy"), span), "joules_per_token", "J", GOAL_LOWER);
    read_rate(reader, "acceptance rate", json_at(json_at(model, "speculation"), span), "acceptance_rate", "",
              GOAL_NONE);
    /* These describe the load. If they differ, the other rows may not be like for like. */
    read_histogram(reader, "step gap", json_at(model, "steps.gap"), "_seconds", "s", GOAL_NONE);
    read_histogram(reader, "batch size", json_at(model, "scheduler.batch_size"), "_sequences", "", GOAL_NONE);
    read_histogram(reader, "prompt tokens", json_at(model, "requests.prompt_size"), "_tokens", "", GOAL_NONE);
    read_histogram(reader, "output tokens", json_at(model, "requests.output_size"), "_tokens", "", GOAL_NONE);
}

static void read_snapshot(struct reader *reader, struct results *results, const json_t *root) {
    size_t i;
    const json_t *item;
    results->kind = RESULTS_SNAPSHOT;
    results->models = json_array_size(json_at(root, "models"));
    results->daemon_start = number_at(root, "daemon.start_time_unix_seconds");
    results->time = number_at(root, "time_unix_seconds");
    json_array_foreach(json_at(root, "models"), i, item)
        read_model(reader, item);
    reader->model = NULL;
    json_array_foreach(json_at(root, "series"), i, item) {
        if (!json_at(item, reader->span))
            continue;
        const char *name = printable(text_at(item, "name"));
        const char *suffix = strrchr(name, '_');
        bool is_time = suffix && strcmp(suffix, "_seconds") == 0;
        read_histogram(reader, textf("%s%s", name, labels_text(json_at(item, "labels"))), item, "", is_time ? "s" : "",
                       is_time ? GOAL_LOWER : GOAL_NONE);
    }
}

bool results_read(struct results *results, const char *bytes, size_t size, const char *span, struct buffer *error) {
    struct buffer cause = {0};
    struct reader reader = {.error = &cause, .span = span};
    json_t *root = saved_json_parse(bytes, size, error);
    *results = (struct results){0};
    if (!root)
        return false;
    double schema = number_at(root, "schema_version");
    if (schema > KNOWN_SCHEMA)
        buffer_printf(&cause, "its schema_version is %g and this tool reads %d: upgrade infermeter", schema,
                      KNOWN_SCHEMA);
    else if (json_is_array(json_at(root, "benchmarks")) && schema == KNOWN_SCHEMA)
        read_benchmarks(&reader, json_at(root, "benchmarks"));
    else if (json_is_array(json_at(root, "models")) && schema == KNOWN_SCHEMA)
        read_snapshot(&reader, results, root);
    else if (text_at(root, "schema_version"))
        buffer_add_text(&cause, "its schema_version is in quotes: numbers must be saved as numbers");
    else if (json_at(root, "traceEvents"))
        buffer_add_text(&cause, "it is a trace: save /snapshot instead");
    else
        buffer_add_text(&cause, "it is JSON, but neither the results of infermeter/bench.h nor a whole snapshot");
    json_decref(root);
    results->items = (struct measurement *)(void *)reader.items.bytes;
    results->count = reader.items.size / sizeof *results->items;
    bool good = !cause.size;
    buffer_add_text(error, scratch_take(&cause));
    return good;
}

void results_free(struct results *results) {
    free(results->items);
}
