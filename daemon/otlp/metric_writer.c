#include "otlp/metric_writer.h"

#include "base/array.h"
#include "base/hex.h"
#include "engine/genai.h"
#include "format/native.h"
#include "otlp/attributes.h"
#include "otlp/envelope.h"
#include "store/exemplars.h"

/* What OpenTelemetry's own libraries keep of one exponential histogram. */
enum { MOST_BUCKETS = 160, MOST_EXEMPLARS = 20 };

/* Field numbers and values, from opentelemetry/proto/metrics/v1/metrics.proto. */
enum { FIELD_NAME = 1, FIELD_DESCRIPTION, FIELD_UNIT, FIELD_METADATA = 12 };
enum { DATA_POINT = 1, DATA_TEMPORALITY, DATA_IS_MONOTONIC };
enum { IS_DELTA = 1, IS_CUMULATIVE };
enum { POINT_START = 2, POINT_TIME, POINT_COUNT, POINT_TOTAL };
enum { NUMBER_VALUE = 4, NUMBER_FLAGS = 8, FLAG_NO_VALUE = 1 };
enum { EXPLICIT_COUNTS = 6, EXPLICIT_BOUNDS };
enum {
    EXPONENTIAL_SCALE = 6,
    EXPONENTIAL_ZEROS,
    EXPONENTIAL_POSITIVE,
    EXPONENTIAL_NEGATIVE,
    EXPONENTIAL_THRESHOLD = 14
};
enum { SIDE_OFFSET = 1, SIDE_COUNTS };
enum { EXEMPLAR_TIME = 2, EXEMPLAR_VALUE, EXEMPLAR_SPAN, EXEMPLAR_TRACE, EXEMPLAR_ATTRIBUTE = 7 };

/* The fields whose numbers differ between the kinds of point. 0 where a kind has none. */
static const struct point_fields {
    unsigned attribute, exemplar, min, max;
} FIELDS[] = {[POINT_GAUGE] = {7, 0, 0, 0},
              [POINT_SUM] = {7, 5, 0, 0},
              [POINT_EXPLICIT] = {9, 8, 11, 12},
              [POINT_EXPONENTIAL] = {1, 11, 12, 13},
              [POINT_SUMMARY] = {7, 0, 0, 0}};

/* In UCUM, from the end of its name; or NULL. */
static const char *unit_of(const struct family_spec *spec) {
    static const struct {
        const char *ending, *unit;
    } UNITS[] = {{"_seconds", "s"}, {"_bytes", "By"},    {"_joules", "J"},
                 {"_watts", "W"},   {"_celsius", "Cel"}, {"_hertz", "Hz"}};
    size_t stem = family_stem_length(spec);
    for (size_t i = 0; i < COUNT_OF(UNITS); i++) {
        size_t length = strlen(UNITS[i].ending);
        if (stem > length && strncmp(spec->name + stem - length, UNITS[i].ending, length) == 0)
            return UNITS[i].unit;
    }
    return NULL;
}

void metric_writer_close(struct metric_writer *writer) {
    if (!writer->family_id)
        return;
    wire_end(&writer->items, writer->data_mark);
    wire_end(&writer->items, writer->metric_mark);
    writer->family_id = 0;
}

static void open_metric(struct metric_writer *writer, const struct point *point) {
    const struct family *family = point->series->family;
    const char *unit = unit_of(&family->spec);
    struct buffer *out = &writer->items;
    writer->family_id = family->id;
    writer->kind = point->kind;
    writer->metric_mark = wire_begin_field(out, ENVELOPE_ITEM);
    wire_string(out, FIELD_NAME, genai_metric_in_otlp(family->spec.name));
    wire_string(out, FIELD_DESCRIPTION, family->spec.help);
    if (unit)
        wire_string(out, FIELD_UNIT, unit);
    attribute_text(out, FIELD_METADATA, "prometheus.type", metric_type_name(family->spec.type));
    writer->data_mark = wire_begin_field(out, point->kind);
    if (point->kind != POINT_GAUGE && point->kind != POINT_SUMMARY)
        wire_unsigned(out, DATA_TEMPORALITY, point->is_delta ? IS_DELTA : IS_CUMULATIVE);
    if (point->kind == POINT_SUM)
        wire_unsigned(out, DATA_IS_MONOTONIC, 1);
}

static void add_attributes(struct buffer *out, const struct point *point) {
    const char *packed = point->series->labels;
    bool is_genai = genai_has_name(point->series->family->spec.name);
    for (struct label label; labels_next(&packed, &label);) {
        const char *key = is_genai ? genai_label_in_otlp(label.name) : label.name;
        attribute_text(out, FIELDS[point->kind].attribute, key, label.value);
    }
}

static void add_moments(struct buffer *out, const struct point *point) {
    const struct moments *moments = &point->amounts.samples.moments;
    const struct point_fields *fields = &FIELDS[point->kind];
    wire_fixed64(out, POINT_COUNT, moments->count);
    /* A histogram's sum is taken to rise, so OTLP has it left out once it may fall. A summary cannot do so. */
    if (point->kind == POINT_SUMMARY || !moments->count || moments->min >= 0)
        wire_double(out, POINT_TOTAL, moments->sum);
    if (fields->min && moments->count && !point->is_delta) {
        wire_double(out, fields->min, moments->min);
        wire_double(out, fields->max, moments->max);
    }
}

static void add_explicit_buckets(struct buffer *out, const struct point *point) {
    const struct bound_set *bounds = point->series->histogram->bounds;
    size_t list = wire_begin_field(out, EXPLICIT_COUNTS);
    for (size_t i = 0; i <= bounds->count; i++)
        wire_eight_bytes(out, point->amounts.classic[i]);
    wire_end(out, list);
    list = wire_begin_field(out, EXPLICIT_BOUNDS);
    for (size_t i = 0; i < bounds->count; i++)
        wire_eight_bytes(out, bits_of_double(bounds->values[i]));
    wire_end(out, list);
}

/* Every count from the first bucket to the last, empty ones too. A bucket's index is one below Prometheus's. */
static void add_side(struct buffer *out, unsigned field, const struct native_side *side) {
    if (!side->count)
        return;
    int32_t index = side->buckets[0].index;
    size_t mark = wire_begin_field(out, field);
    wire_unsigned(out, SIDE_OFFSET, wire_zigzag(index - 1));
    size_t counts = wire_begin_field(out, SIDE_COUNTS);
    for (size_t i = 0; i < side->count; index++)
        wire_varint(out, side->buckets[i].index == index ? side->buckets[i++].count : 0);
    wire_end(out, counts);
    wire_end(out, mark);
}

static void add_exponential_buckets(struct buffer *out, const struct point *point) {
    struct native_histogram native = native_from_packed(&point->amounts.samples.buckets, SIZE_MAX);
    native_narrow(&native, MOST_BUCKETS);
    wire_unsigned(out, EXPONENTIAL_SCALE, wire_zigzag(native.schema));
    wire_fixed64(out, EXPONENTIAL_ZEROS, native.zero_count);
    wire_double(out, EXPONENTIAL_THRESHOLD, BUCKETS_ZERO_THRESHOLD);
    add_side(out, EXPONENTIAL_POSITIVE, &native.positive);
    add_side(out, EXPONENTIAL_NEGATIVE, &native.negative);
    native_free(&native);
}

/* Returns false if the label is no such id. A receiver refuses a whole batch for one of the wrong length. */
static bool add_id(struct buffer *out, unsigned field, struct label label, const char *name, size_t size) {
    uint8_t id[TRACE_ID_DIGITS / 2];
    if (strcmp(label.name, name) != 0 || !hex_decode(label.value, id, size) || label.value[2 * size])
        return false;
    wire_bytes(out, field, id, size);
    return true;
}

static void add_exemplar(struct buffer *out, unsigned field, const struct exemplar *exemplar) {
    const char *packed = exemplar->labels->packed;
    size_t mark = wire_begin_field(out, field);
    wire_fixed64(out, EXEMPLAR_TIME, exemplar->unix_ns);
    wire_double(out, EXEMPLAR_VALUE, exemplar->value);
    for (struct label label; labels_next(&packed, &label);)
        if (!add_id(out, EXEMPLAR_TRACE, label, EXEMPLAR_TRACE_ID, TRACE_ID_DIGITS / 2) &&
            !add_id(out, EXEMPLAR_SPAN, label, EXEMPLAR_SPAN_ID, sizeof(uint64_t)))
            attribute_text(out, EXEMPLAR_ATTRIBUTE, label.name, label.value);
    wire_end(out, mark);
}

static bool is_chosen(const struct exemplar_choice *choice, const struct exemplar *exemplar) {
    if (!exemplar || exemplar->number <= choice->after || exemplar->number > choice->last)
        return false;
    const struct exemplar_labels *labels = exemplar->labels;
    return !choice->needs_trace || (labels_find(labels->packed, EXEMPLAR_TRACE_ID) && !labels->is_unsampled);
}

static int earliest_first(const void *left, const void *right) {
    const struct exemplar *a = left;
    const struct exemplar *b = right;
    return (a->unix_ns > b->unix_ns) - (a->unix_ns < b->unix_ns);
}

/* Where there are too many, those of the highest buckets. Prometheus drops any that come out of order. */
static void add_exemplars(struct buffer *out, const struct point *point, const struct exemplar_choice *choice) {
    size_t most = point->kind == POINT_EXPONENTIAL ? MOST_EXEMPLARS : SIZE_MAX;
    struct buffer chosen = {0};
    for (size_t bucket = series_exemplar_places(point->series);
         bucket-- && ARRAY_COUNT(struct exemplar, chosen) < most;) {
        const struct exemplar *exemplar = series_exemplar(point->series, bucket);
        if (is_chosen(choice, exemplar))
            *ARRAY_APPEND(struct exemplar, chosen) = *exemplar;
    }
    if (!chosen.size)
        return;
    qsort(chosen.bytes, ARRAY_COUNT(struct exemplar, chosen), sizeof(struct exemplar), earliest_first);
    ARRAY_EACH(struct exemplar, exemplar, chosen)
        add_exemplar(out, FIELDS[point->kind].exemplar, exemplar);
    series_mark_exemplars_served(point->series);
    buffer_free(&chosen);
}

static void add_amounts(struct buffer *out, const struct point *point) {
    if (point->is_gone)
        wire_unsigned(out, NUMBER_FLAGS, FLAG_NO_VALUE);
    else if (point->series->histogram)
        add_moments(out, point);
    else
        wire_double(out, NUMBER_VALUE, point->amounts.value);
    if (point->kind == POINT_EXPLICIT)
        add_explicit_buckets(out, point);
    if (point->kind == POINT_EXPONENTIAL)
        add_exponential_buckets(out, point);
}

void metric_writer_add(struct metric_writer *writer, const struct point *point) {
    struct buffer *out = &writer->items;
    if (writer->family_id != point->series->family->id || writer->kind != point->kind) {
        metric_writer_close(writer);
        open_metric(writer, point);
    }
    size_t mark = wire_begin_field(out, DATA_POINT);
    add_attributes(out, point);
    if (point->kind != POINT_GAUGE)
        wire_fixed64(out, POINT_START, point->start_unix_ns);
    wire_fixed64(out, POINT_TIME, point->unix_ns);
    add_amounts(out, point);
    if (FIELDS[point->kind].exemplar && point->series->exemplars)
        add_exemplars(out, point, &writer->exemplars);
    wire_end(out, mark);
    writer->point_count++;
}
