#include "base/number.h"
#include "base/version.h"
#include "state/format.h"
#include "store/cursor.h"

#include <jansson.h>
#include <zlib.h>

static json_t *exact(double value) {
    char text[NUMBER_MAX_BYTES];
    return json_stringn(text, (size_t)(number_double(text, value) - text));
}

static json_t *own_labels(const struct store *store, const char *packed) {
    json_t *object = json_object();
    for (struct label label; labels_next(&packed, &label);)
        if (!labels_contain(store_labels(store), label))
            json_object_set_new(object, label.name, json_string(label.value));
    return object;
}

static void add_line(struct buffer *out, json_t *line) {
    char *text = json_dumps(line, JSON_COMPACT);
    buffer_printf(out, "%s\n", text);
    free(text);
    json_decref(line);
}

/* `set` is NULL for a counter. */
static json_t *family_line(const struct family_spec *spec, const struct bound_set *set, bool is_first) {
    json_t *bounds = json_array();
    for (size_t i = 0; set && i < set->count; i++)
        json_array_append_new(bounds, exact(set->values[i]));
    return json_pack("{ss ss sb ss so ss*}", "family", spec->name, "type", metric_type_name(spec->type), "builtin",
                     spec->builtin, "help", spec->help, "bounds", bounds, "written_by",
                     is_first ? INFERMETER_VERSION : NULL);
}

static json_t *classic_counts(const struct histogram *histogram, const uint64_t *counts) {
    json_t *array = json_array();
    for (size_t i = 0; i <= histogram->bounds->count; i++)
        json_array_append_new(array, json_integer((json_int_t)counts[i]));
    return array;
}

static json_t *histogram_fields(const struct histogram *histogram) {
    struct distribution all = histogram_since_start(histogram);
    struct moments moments = all.moments;
    json_t *coarseness = all.buckets.coarseness ? json_integer(all.buckets.coarseness) : NULL;
    json_t *fine = json_array();
    for (struct bucket_reader r = packed_read(&all.buckets); bucket_next(&r);) {
        json_array_append_new(fine, json_integer(r.key));
        json_array_append_new(fine, json_integer((json_int_t)r.count));
    }
    distribution_free(&all);
    return json_pack("{sI so so so so so so so*}", "count", (json_int_t)moments.count, "sum", exact(moments.sum),
                     "squares", exact(moments.squares), "min", exact(moments.min), "max", exact(moments.max), "classic",
                     classic_counts(histogram, histogram->classic), "fine", fine, "coarseness", coarseness);
}

/* NULL for nothing. */
static json_t *seen_part(const struct series *series) {
    const struct histogram *histogram = series->histogram;
    if (histogram ? !histogram->seen_count : series->seen_value == 0)
        return NULL;
    if (!series_has_unseen(series))
        return json_true();
    if (!histogram)
        return exact(series->seen_value);
    return json_pack("{so so}", "sum", exact(histogram->seen_sum), "classic",
                     classic_counts(histogram, histogram_seen_classic(histogram)));
}

static void put_end_time(json_t *line, const char *ended_key, const char *grace_key, const struct ended *ended) {
    if (ended->state != NOT_ENDED)
        json_object_set_new(line, ended_key, exact(round(unix_seconds_at(ended->since_ns) * 1e6) / 1e6));
    if (ended->state == ENDED_IN_GRACE)
        json_object_set_new(line, grace_key, json_true());
}

static json_t *series_line(const struct store *store, const struct series *series) {
    const struct model *model = model_of(series);
    json_t *line =
        json_pack("{so so* so}", "labels", own_labels(store, series->labels), "model",
                  model ? own_labels(store, model->labels) : NULL, "created", exact(series->created_unix_seconds));
    if (series->histogram)
        json_object_update_new(line, histogram_fields(series->histogram));
    else
        json_object_set_new(line, "value", exact(series->value));
    json_object_update_new(line, json_pack("{so*}", "seen", seen_part(series)));
    if (series->overridden)
        json_object_set_new(line, "overridden", json_integer(series->overridden));
    /* A model goes on holding its fixed series when it has ended, so those end when it does. */
    put_end_time(line, "ended", "grace", model && series->holds ? &model->ended : &series->ended);
    if (model)
        put_end_time(line, "model_ended", "model_grace", &model->ended);
    return line;
}

/* Gauges are read again from the segments, and some counters describe this process alone. */
static bool is_family_saved(const struct family_spec *spec) {
    bool is_of_this_process = spec->metric == METRIC_PROCESS_CPU || spec->metric == METRIC_LOG_LINES_LOST ||
                              spec->metric == METRIC_GPU_FAULTS;
    return spec->type != TYPE_GAUGE && !(spec->builtin && is_of_this_process);
}

/* The counters that --compat mirrors are copied again from their sources. */
static bool is_series_saved(const struct series *series) {
    return series->family->spec.builtin || !series->owner || series->histogram;
}

static void add_family(struct store_cursor *cursor, const struct store *store, size_t start, struct buffer *out) {
    const struct bound_set *last_bounds = NULL;
    bool has_line = false;
    for (const struct series *series; (series = cursor_next_series(cursor));) {
        if (!is_series_saved(series))
            continue;
        const struct bound_set *bounds = series->histogram ? series->histogram->bounds : NULL;
        if (!has_line || bounds != last_bounds)
            add_line(out, family_line(&series->family->spec, bounds, out->size == start));
        has_line = true;
        last_bounds = bounds;
        add_line(out, series_line(store, series));
    }
}

void state_encode(const struct models *models, struct buffer *out) {
    struct store_cursor cursor;
    buffer_printf(out, STATE_MAGIC "%d 00000000\n", STATE_VERSION);
    size_t start = out->size;
    cursor_open(&cursor, models->store);
    for (const struct family *family; (family = cursor_next_family(&cursor));)
        if (is_family_saved(&family->spec))
            add_family(&cursor, models->store, start, out);
    cursor_close(&cursor);
    char checksum[9];
    snprintf(checksum, sizeof checksum, "%08x",
             (unsigned)crc32_z(0, (const Bytef *)out->bytes + start, out->size - start));
    memcpy(out->bytes + start - sizeof checksum, checksum, sizeof checksum - 1);
}
