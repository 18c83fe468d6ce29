#include "base/number.h"
#include "state/format.h"
#include "store/cursor.h"

#include <jansson.h>
#include <stdio.h>
#include <zlib.h>

static json_t *exact(double value) {
    char text[NUMBER_MAX_BYTES];
    return json_stringn(text, (size_t)(number_double(text, value) - text));
}

static json_t *own_labels(const struct store *store, const char *packed) {
    json_t *object = json_object();
    for (struct label label; labels_next(&packed, &label);) {
        const char *daemons = labels_find(store->settings->labels.bytes, label.name);
        if (!daemons || strcmp(daemons, label.value) != 0)
            json_object_set_new(object, label.name, json_string(label.value));
    }
    return object;
}

static void add_line(struct buffer *out, json_t *line) {
    char *text = json_dumps(line, JSON_COMPACT);
    buffer_printf(out, "%s\n", text);
    free(text);
    json_decref(line);
}

static json_t *family_line(const struct family_spec *spec) {
    json_t *bounds = json_array();
    for (size_t i = 0; i < spec->bounds.count; i++)
        json_array_append_new(bounds, exact(spec->bounds.values[i]));
    return json_pack("{ss ss sb ss so}", "family", spec->name, "type", metric_type_name(spec->type), "builtin",
                     spec->builtin, "help", spec->help, "bounds", bounds);
}

static json_t *histogram_fields(const struct histogram *histogram) {
    struct distribution all = histogram_since_start(histogram);
    struct moments moments = all.moments.count ? all.moments : (struct moments){0};
    json_t *classic = json_array(), *fine = json_array();
    for (size_t i = 0; i <= histogram->bound_count; i++)
        json_array_append_new(classic, json_integer((json_int_t)histogram->classic[i]));
    for (struct bucket_reader r = packed_read(&all.buckets); bucket_next(&r);) {
        json_array_append_new(fine, json_integer(r.key));
        json_array_append_new(fine, json_integer((json_int_t)r.count));
    }
    distribution_free(&all);
    return json_pack("{sI so so so so so so}", "count", (json_int_t)moments.count, "sum", exact(moments.sum), "squares",
                     exact(moments.squares), "min", exact(moments.min), "max", exact(moments.max), "classic", classic,
                     "fine", fine);
}

static json_t *series_line(const struct store *store, const struct series *series) {
    const struct model *model = series->owner;
    json_t *line =
        json_pack("{so so* so}", "labels", own_labels(store, series->labels), "model",
                  model ? own_labels(store, model->labels) : NULL, "created", exact(series->created_unix_seconds));
    if (series->histogram)
        json_object_update_new(line, histogram_fields(series->histogram));
    else
        json_object_set_new(line, "value", exact(series->value));
    return line;
}

/* Gauges are read again from the segments, and some counters describe this process alone. The
 * counters that --compat mirrors are copied again from their sources. */
static bool is_kept(const struct store *store, const struct series *series) {
    const struct family *family = series->family;
    if (family == store->builtins[METRIC_PROCESS_CPU] || family == store->builtins[METRIC_LOG_LINES_LOST] ||
        family == store->builtins[METRIC_GPU_FAULTS])
        return false;
    return family->spec.type != TYPE_GAUGE && (family->spec.builtin || !series->owner || series->histogram);
}

void state_encode(const struct inference *inference, struct buffer *out) {
    struct store *store = inference->store;
    struct store_cursor cursor;
    const struct family *written = NULL;
    buffer_printf(out, STATE_MAGIC "%d 00000000\n", STATE_VERSION);
    size_t start = out->size;
    cursor_open(&cursor, store);
    for (const struct series *series; (series = cursor_next(&cursor));) {
        if (!is_kept(store, series))
            continue;
        if (series->family != written)
            add_line(out, family_line(&series->family->spec));
        written = series->family;
        add_line(out, series_line(store, series));
    }
    cursor_close(&cursor);
    char checksum[9];
    snprintf(checksum, sizeof checksum, "%08x",
             (unsigned)crc32_z(0, (const Bytef *)out->bytes + start, out->size - start));
    memcpy(out->bytes + start - sizeof checksum, checksum, sizeof checksum - 1);
}
