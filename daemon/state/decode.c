/* The file is read twice by the same code: once to check all of it, and once to apply it. So a damaged
 * file adds nothing. */
#include "base/text.h"
#include "state/format.h"
#include "state/restore.h"

#include <jansson.h>
#include <zlib.h>

/* Later than any real one, and small enough to count in nanoseconds. */
#define LATEST_UNIX_SECONDS 9e9

struct decoding {
    struct restore restore; /* with no models while checking */
    uint64_t now_ns;
    double now_unix_seconds;
    bool in_family;
    enum metric_type type;
    struct bounds bounds;
    double bound_values[DEFINITION_MAX_BOUNDS];
};

static bool read_number(const json_t *json, double *value) {
    const char *text = json_string_value(json);
    if (!text || !*text)
        return false;
    char *end;
    *value = strtod(text, &end);
    return !*end && !isnan(*value);
}

static bool read_count(const json_t *json, uint64_t *count) {
    *count = (uint64_t)json_integer_value(json);
    return json_is_integer(json);
}

static bool is_legal_name(const char *name, bool colons) {
    struct buffer repaired = {0};
    bool legal = *name && !text_add_name(&repaired, name, colons);
    buffer_free(&repaired);
    return legal;
}

static bool read_labels(json_t *object, enum metric_type type, struct labels *labels) {
    const char *name;
    const json_t *value;
    labels_clear(labels);
    json_object_foreach(object, name, value) {
        if (!is_legal_name(name, false) || !metric_type_allows_label(type, name) || !json_is_string(value))
            return false;
        labels_add(labels, name, json_string_value(value));
    }
    return json_is_object(object) && json_object_size(object) <= LABELS_MAX - LABELS_MAX_GIVEN;
}

static bool read_bounds(struct decoding *decoding, const json_t *listed) {
    size_t count = json_array_size(listed);
    if (count > (decoding->type == TYPE_HISTOGRAM ? DEFINITION_MAX_BOUNDS : 0))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!read_number(json_array_get(listed, i), &decoding->bound_values[i]))
            return false;
    decoding->bounds = (struct bounds){decoding->bound_values, count};
    return bounds_are_valid(decoding->bounds);
}

static bool read_family(struct decoding *decoding, json_t *line) {
    struct family_spec spec = {0};
    const char *type;
    int builtin;
    json_t *bounds;
    if (json_unpack(line, "{ss ss sb ss so}", "family", &spec.name, "type", &type, "builtin", &builtin, "help",
                    &spec.help, "bounds", &bounds) != 0)
        return false;
    while (spec.type <= TYPE_SUMMARY && strcmp(type, metric_type_name(spec.type)) != 0)
        spec.type++;
    spec.builtin = builtin;
    if (!decoding->in_family)
        decoding->restore.is_from_0_1 = !json_object_get(line, "written_by");
    decoding->in_family = true;
    decoding->type = spec.type;
    if (spec.type > TYPE_SUMMARY || spec.type == TYPE_GAUGE || !is_legal_name(spec.name, true) ||
        !read_bounds(decoding, bounds))
        return false;
    if (decoding->restore.models)
        restore_family(&decoding->restore, spec);
    return true;
}

/* What was live at the save counts as ending now, with a day's grace. */
static bool read_end_time(const struct decoding *decoding, const json_t *ended, const json_t *grace,
                          struct end_time *time) {
    double seconds;
    *time = (struct end_time){decoding->now_ns, true};
    if (!ended)
        return true;
    if (!read_number(ended, &seconds) || fabs(seconds) > LATEST_UNIX_SECONDS)
        return false;
    double age_seconds = fmin(fmax(decoding->now_unix_seconds - seconds, 0), LATEST_UNIX_SECONDS / 4);
    *time = (struct end_time){decoding->now_ns - (uint64_t)(age_seconds * 1e9), json_is_true(grace)};
    return true;
}

static bool read_classic(const struct decoding *decoding, const json_t *listed, uint64_t *counts) {
    bool sound = json_array_size(listed) == decoding->bounds.count + 1;
    for (size_t i = 0; sound && i <= decoding->bounds.count; i++)
        sound = read_count(json_array_get(listed, i), &counts[i]);
    return sound;
}

static bool read_fine(const json_t *line, struct packed_buckets *buckets) {
    const json_t *fine = json_object_get(line, "fine");
    json_int_t coarseness = json_integer_value(json_object_get(line, "coarseness"));
    if (coarseness < 0 || coarseness > BUCKETS_MAX_COARSENESS || json_array_size(fine) % 2)
        return false;
    struct bucket_packer packer = packer_start((uint32_t)coarseness);
    json_int_t last_key = -BUCKETS_MAX_KEY - 1;
    bool sound = true;
    for (size_t i = 0; sound && i < json_array_size(fine); i += 2) {
        json_int_t key = json_integer_value(json_array_get(fine, i));
        uint64_t count;
        sound = read_count(json_array_get(fine, i + 1), &count) && key > last_key && key <= BUCKETS_MAX_KEY;
        if (sound)
            packer_add(&packer, (int32_t)key, count);
        last_key = key;
    }
    *buckets = packer_finish(&packer);
    return sound;
}

static bool read_seen_samples(const struct decoding *decoding, const json_t *seen, struct saved_series *saved) {
    if (json_is_object(seen))
        return read_number(json_object_get(seen, "sum"), &saved->seen_value) &&
               read_classic(decoding, json_object_get(seen, "classic"), saved->seen_classic);
    saved->seen_value = json_is_true(seen) ? saved->samples.moments.sum : 0;
    for (size_t i = 0; i <= decoding->bounds.count; i++)
        saved->seen_classic[i] = json_is_true(seen) ? saved->classic[i] : 0;
    return true;
}

static bool read_histogram(const struct decoding *decoding, const json_t *line, struct saved_series *saved) {
    struct moments *moments = &saved->samples.moments;
    if (!read_count(json_object_get(line, "count"), &moments->count) ||
        !read_number(json_object_get(line, "sum"), &moments->sum) ||
        !read_number(json_object_get(line, "squares"), &moments->squares) ||
        !read_number(json_object_get(line, "min"), &moments->min) ||
        !read_number(json_object_get(line, "max"), &moments->max) ||
        !read_classic(decoding, json_object_get(line, "classic"), saved->classic) ||
        !read_fine(line, &saved->samples.buckets) || !read_seen_samples(decoding, json_object_get(line, "seen"), saved))
        return false;
    uint64_t total = 0;
    for (size_t i = 0; i <= decoding->bounds.count; i++) {
        if (saved->seen_classic[i] > saved->classic[i])
            return false;
        total += saved->classic[i];
    }
    return total == moments->count;
}

static bool read_counter(const json_t *line, struct saved_series *saved) {
    const json_t *seen = json_object_get(line, "seen");
    if (!read_number(json_object_get(line, "value"), &saved->value) || saved->value < 0)
        return false;
    saved->seen_value = json_is_true(seen) ? saved->value : 0;
    return !json_is_string(seen) || (read_number(seen, &saved->seen_value) && saved->seen_value >= 0);
}

static bool read_identity(const struct decoding *decoding, json_t *line, struct saved_series *saved) {
    json_t *model = json_object_get(line, "model");
    saved->has_model = model != NULL;
    saved->overridden = (uint32_t)json_integer_value(json_object_get(line, "overridden"));
    return read_labels(json_object_get(line, "labels"), decoding->type, &saved->labels) &&
           (!model || read_labels(model, TYPE_HISTOGRAM, &saved->model_labels)) &&
           read_number(json_object_get(line, "created"), &saved->created_unix_seconds) &&
           saved->created_unix_seconds >= 0 && saved->created_unix_seconds < 1e12 &&
           read_end_time(decoding, json_object_get(line, "ended"), json_object_get(line, "grace"), &saved->ended) &&
           read_end_time(decoding, json_object_get(line, "model_ended"), json_object_get(line, "model_grace"),
                         &saved->model_ended);
}

static bool read_series(struct decoding *decoding, json_t *line) {
    struct saved_series saved; /* large, so only what is used is set */
    saved.value = 0;
    saved.samples = (struct distribution){0};
    bool sound = decoding->in_family && read_identity(decoding, line, &saved) &&
                 (decoding->type == TYPE_COUNTER ? read_counter(line, &saved) : read_histogram(decoding, line, &saved));
    if (sound && decoding->restore.models)
        restore_series(&decoding->restore, &saved, decoding->bounds);
    distribution_free(&saved.samples);
    return sound;
}

static bool read_lines(struct decoding *decoding, const char *at, const char *end) {
    bool sound = true;
    decoding->now_ns = monotonic_ns();
    decoding->now_unix_seconds = unix_seconds();
    while (sound && at < end) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        if (!newline)
            return false;
        json_t *line = json_loadb(at, (size_t)(newline - at), 0, NULL);
        sound = json_object_get(line, "family") ? read_family(decoding, line) : read_series(decoding, line);
        json_decref(line);
        at = newline + 1;
    }
    return sound;
}

struct state_verdict state_check(const char *bytes, size_t size) {
    char first_line[64] = "";
    const char *newline = size ? memchr(bytes, '\n', size) : NULL;
    if (newline && (size_t)(newline - bytes) < sizeof first_line)
        memcpy(first_line, bytes, (size_t)(newline - bytes));
    if (!newline || !text_starts_with(first_line, STATE_MAGIC))
        return (struct state_verdict){.problem = "it does not start like a state file"};
    char *rest;
    struct state_verdict verdict = {.version = strtoul(first_line + strlen(STATE_MAGIC), &rest, 10)};
    struct decoding decoding = {0};
    const char *lines = newline + 1;
    const char *end = bytes + size;
    if (verdict.version != STATE_VERSION)
        verdict.problem = "its version is unknown";
    else if (strlen(rest) != 9 || strtoul(rest, NULL, 16) != crc32_z(0, (const Bytef *)lines, (size_t)(end - lines)))
        verdict.problem = "its checksum is wrong";
    else if (!read_lines(&decoding, lines, end))
        verdict.problem = "a line makes no sense";
    verdict.is_from_0_1 = decoding.restore.is_from_0_1;
    return verdict;
}

void state_decode(const char *bytes, size_t size, struct models *models) {
    struct decoding decoding = {.restore.models = models};
    store_begin_restoring(models->store);
    read_lines(&decoding, (const char *)memchr(bytes, '\n', size) + 1, bytes + size);
    restore_finish(&decoding.restore);
}
