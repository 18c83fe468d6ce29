/* The file is read twice by the same code: once to check all of it, and once to apply it. So a damaged
 * file adds nothing. */
#include "base/alloc.h"
#include "base/text.h"
#include "inference/speculation.h"
#include "shm_protocol/dictionary.h"
#include "state/format.h"

#include <jansson.h>
#include <zlib.h>

struct reader {
    struct inference *inference; /* NULL while checking */
    struct family *family;       /* NULL too if the store refused it */
    bool in_family;
    enum metric_type type;
    size_t bound_count;
};

static bool read_number(const json_t *json, double *value) {
    const char *text = json_string_value(json);
    char *end;
    *value = text ? strtod(text, &end) : NAN;
    return text && *text && !*end && !isnan(*value);
}

static bool is_legal_name(const char *name, bool colons) {
    struct buffer repaired = {0};
    bool legal = *name && !text_add_name(&repaired, name, colons);
    buffer_free(&repaired);
    return legal;
}

static bool read_labels(json_t *object, enum metric_type type, struct labels *labels) {
    const char *reserved = type == TYPE_HISTOGRAM ? "le" : type == TYPE_SUMMARY ? "quantile" : "", *name;
    const json_t *value;
    labels->count = 0;
    json_object_foreach(object, name, value) {
        if (!is_legal_name(name, false) || label_name_is_internal(name) || strcmp(name, reserved) == 0 ||
            !json_is_string(value))
            return false;
        labels_add(labels, name, json_string_value(value));
    }
    return json_is_object(object) && json_object_size(object) <= LABELS_MAX - LABELS_MAX_GIVEN;
}

static void leave_family(struct reader *reader) {
    if (reader->family)
        store_release_family(reader->inference->store, reader->family);
    reader->family = NULL;
}

static bool read_family(struct reader *reader, json_t *line) {
    double bounds[IMSHM_MAX_BOUNDS];
    struct family_spec spec = {.bounds.values = bounds};
    const char *type;
    int builtin;
    json_t *listed;
    if (json_unpack(line, "{ss ss sb ss so}", "family", &spec.name, "type", &type, "builtin", &builtin, "help",
                    &spec.help, "bounds", &listed) != 0)
        return false;
    while (spec.type <= TYPE_SUMMARY && strcmp(type, metric_type_name(spec.type)) != 0)
        spec.type++;
    spec.bounds.count = json_array_size(listed);
    if (spec.type > TYPE_SUMMARY || spec.type == TYPE_GAUGE || !is_legal_name(spec.name, true) ||
        spec.bounds.count > (spec.type == TYPE_HISTOGRAM ? IMSHM_MAX_BOUNDS : 0))
        return false;
    for (size_t i = 0; i < spec.bounds.count; i++)
        if (!read_number(json_array_get(listed, i), &bounds[i]) || !isfinite(bounds[i]) ||
            (i && bounds[i] <= bounds[i - 1]))
            return false;

    leave_family(reader);
    *reader = (struct reader){reader->inference, NULL, true, spec.type, spec.bounds.count};
    if (!reader->inference)
        return true;
    /* A metric that only another version has built in is kept like any producer's. */
    const struct family *known = store_find_family(reader->inference->store, spec.name);
    spec.builtin = builtin && known && known->spec.builtin;
    spec.mode = spec.builtin ? known->spec.mode : GAUGE_LAST;
    reader->family = store_family(reader->inference->store, &spec);
    if (reader->family && !known)
        reader->family->inherited = true;
    return true;
}

static bool read_count(const json_t *json, uint64_t *count) {
    *count = (uint64_t)json_integer_value(json);
    return json_is_integer(json);
}

/* `classic` has room for a count for each bound and one more. The caller frees the distribution. */
static bool read_histogram(const struct reader *reader, const json_t *line, struct distribution *saved,
                           uint64_t *classic) {
    const json_t *counts = json_object_get(line, "classic"), *fine = json_object_get(line, "fine");
    struct moments *m = &saved->moments;
    uint64_t total = 0, count;
    bool sound =
        read_count(json_object_get(line, "count"), &m->count) && read_number(json_object_get(line, "sum"), &m->sum) &&
        read_number(json_object_get(line, "squares"), &m->squares) &&
        read_number(json_object_get(line, "min"), &m->min) && read_number(json_object_get(line, "max"), &m->max) &&
        json_array_size(counts) == reader->bound_count + 1 && json_array_size(fine) % 2 == 0;
    for (size_t i = 0; sound && i <= reader->bound_count; i++) {
        sound = read_count(json_array_get(counts, i), &classic[i]);
        total += classic[i];
    }
    struct bucket_packer packer = packer_start();
    for (size_t i = 0; sound && i < json_array_size(fine); i += 2) {
        json_int_t key = json_integer_value(json_array_get(fine, i));
        sound = read_count(json_array_get(fine, i + 1), &count) && key > packer.key && key >= -BUCKETS_MAX_KEY &&
                key <= BUCKETS_MAX_KEY;
        if (sound)
            packer_add(&packer, (int32_t)key, count);
    }
    saved->buckets = packer_finish(&packer);
    return sound && total == m->count;
}

/* Makes the model, and has it take up the series as if it had created it. */
static void give_to_model(struct inference *inference, struct series *series, struct labels *identity) {
    struct model *model = inference_model(inference, identity);
    series->owner = model;
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        if (inference->store->builtins[metric] != series->family)
            continue;
        if (metric == METRIC_REQUESTS || !*CATALOG[metric].labels)
            model_show(model, metric);
        speculation_resume(model, metric, series);
    }
}

static bool read_series(struct reader *reader, json_t *line) {
    struct labels labels, identity;
    struct distribution saved = {0};
    uint64_t classic[IMSHM_MAX_BOUNDS + 1];
    double created, value = 0;
    json_t *model = json_object_get(line, "model");
    bool sound = reader->in_family && read_labels(json_object_get(line, "labels"), reader->type, &labels) &&
                 read_number(json_object_get(line, "created"), &created) && created >= 0 && created < 1e12 &&
                 (!model || read_labels(model, TYPE_HISTOGRAM, &identity)) &&
                 (reader->type == TYPE_COUNTER ? read_number(json_object_get(line, "value"), &value) && value >= 0
                                               : read_histogram(reader, line, &saved, classic));
    if (sound && reader->family) {
        struct store *store = reader->inference->store;
        struct series *series = store_hold(store, reader->family, &labels);
        series->value += value;
        series->created_unix_seconds = fmin(created, series->created_unix_seconds);
        if (series->histogram)
            histogram_restore(series->histogram, &saved, classic);
        if (model && series != reader->family->overflow)
            give_to_model(reader->inference, series, &identity);
        store_release(store, series);
    }
    distribution_free(&saved);
    return sound;
}

static bool read_lines(const char *at, const char *end, struct inference *inference) {
    struct reader reader = {.inference = inference};
    bool sound = true;
    while (sound && at < end) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        json_t *line = newline ? json_loadb(at, (size_t)(newline - at), 0, NULL) : NULL;
        at = newline ? newline + 1 : end;
        sound = json_object_get(line, "family") ? read_family(&reader, line) : read_series(&reader, line);
        json_decref(line);
    }
    leave_family(&reader);
    return sound;
}

struct state_verdict state_check(const char *bytes, size_t size) {
    char first_line[64] = "", *rest;
    const char *newline = size ? memchr(bytes, '\n', size) : NULL;
    if (newline && (size_t)(newline - bytes) < sizeof first_line)
        memcpy(first_line, bytes, (size_t)(newline - bytes));
    if (!newline || strncmp(first_line, STATE_MAGIC, strlen(STATE_MAGIC)) != 0)
        return (struct state_verdict){0, "it does not start like a state file"};
    struct state_verdict verdict = {strtoul(first_line + strlen(STATE_MAGIC), &rest, 10), NULL};
    const char *lines = newline + 1, *end = bytes + size;
    if (verdict.version != STATE_VERSION)
        verdict.problem = "its version is unknown";
    else if (strlen(rest) != 9 || strtoul(rest, NULL, 16) != crc32_z(0, (const Bytef *)lines, (size_t)(end - lines)))
        verdict.problem = "its checksum is wrong";
    else if (!read_lines(lines, end, NULL))
        verdict.problem = "a line makes no sense";
    return verdict;
}

void state_decode(const char *bytes, size_t size, struct inference *inference) {
    read_lines((const char *)memchr(bytes, '\n', size) + 1, bytes + size, inference);
}
