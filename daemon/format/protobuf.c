#include "format/protobuf.h"

#include "base/alloc.h"
#include "format/native.h"
#include "format/wire.h"
#include "store/cursor.h"
#include "store/exemplars.h"

/* A message starts with its length, so it cannot be streamed. A family larger than this goes on in
 * another message of the same name, which Prometheus takes as more of the same. */
enum { MESSAGE_BYTES = 256 << 10 };

/* Field numbers, from io/prometheus/client/metrics.proto. */
enum { FAMILY_NAME = 1, FAMILY_HELP, FAMILY_TYPE, FAMILY_METRIC };
enum { SAMPLE_LABEL = 1, SAMPLE_GAUGE, SAMPLE_COUNTER, SAMPLE_SUMMARY, SAMPLE_HISTOGRAM = 7 };
enum { PAIR_NAME = 1, PAIR_VALUE };
enum { SCALAR_VALUE = 1, COUNTER_EXEMPLAR, COUNTER_CREATED };
enum { DISTRIBUTION_COUNT = 1, DISTRIBUTION_SUM, SUMMARY_CREATED = 4 };
enum {
    HISTOGRAM_BUCKET = 3,
    HISTOGRAM_SCHEMA = 5,
    HISTOGRAM_ZERO_THRESHOLD,
    HISTOGRAM_ZERO_COUNT,
    HISTOGRAM_NEGATIVE_SPAN = 9,
    HISTOGRAM_NEGATIVE_DELTA,
    HISTOGRAM_POSITIVE_SPAN = 12,
    HISTOGRAM_POSITIVE_DELTA,
    HISTOGRAM_CREATED = 15
};
enum { BUCKET_CUMULATIVE_COUNT = 1, BUCKET_UPPER_BOUND, BUCKET_EXEMPLAR };
enum { EXEMPLAR_LABEL = 1, EXEMPLAR_VALUE, EXEMPLAR_TIMESTAMP };
enum { SPAN_OFFSET = 1, SPAN_LENGTH };
enum { TIMESTAMP_SECONDS = 1, TIMESTAMP_NANOS };

static const struct {
    unsigned code, value_field, created_field;
} TYPES[] = {[TYPE_COUNTER] = {0, SAMPLE_COUNTER, COUNTER_CREATED},
             [TYPE_GAUGE] = {1, SAMPLE_GAUGE, 0},
             [TYPE_SUMMARY] = {2, SAMPLE_SUMMARY, SUMMARY_CREATED},
             [TYPE_HISTOGRAM] = {4, SAMPLE_HISTOGRAM, HISTOGRAM_CREATED}};

struct protobuf_body {
    struct body body;
    struct store_cursor cursor;
    struct filter names;
    size_t max_native_buckets;
    bool is_delivered, has_exemplars;
};

/* One that is being written. */
struct message {
    size_t mark;
    bool has_native, has_classic_only;
};

static void add_span(struct buffer *out, unsigned field, int32_t offset, size_t length) {
    size_t span = wire_begin_field(out, field);
    wire_unsigned(out, SPAN_OFFSET, wire_zigzag(offset));
    wire_unsigned(out, SPAN_LENGTH, length);
    wire_end(out, span);
}

/* Spans say which buckets there are, each from the end of the one before. Counts go as differences. */
static void add_side(struct buffer *out, const struct native_side *side, unsigned span_field, unsigned delta_field) {
    const struct native_bucket *buckets = side->buckets;
    if (!side->count)
        return;
    for (size_t first = 0, end; first < side->count; first = end) {
        for (end = first + 1; end < side->count && buckets[end].index == buckets[end - 1].index + 1;)
            end++;
        add_span(out, span_field, buckets[first].index - (first ? buckets[first - 1].index + 1 : 0), end - first);
    }
    size_t deltas = wire_begin_field(out, delta_field);
    for (size_t i = 0; i < side->count; i++)
        wire_varint(out, wire_zigzag((int64_t)(buckets[i].count - (i ? buckets[i - 1].count : 0))));
    wire_end(out, deltas);
}

static void add_native_buckets(struct buffer *out, const struct packed_buckets *fine, size_t max_buckets) {
    struct native_histogram native = native_from_packed(fine, max_buckets);
    wire_unsigned(out, HISTOGRAM_SCHEMA, wire_zigzag(native.schema));
    wire_double(out, HISTOGRAM_ZERO_THRESHOLD, BUCKETS_ZERO_THRESHOLD);
    wire_unsigned(out, HISTOGRAM_ZERO_COUNT, native.zero_count);
    add_side(out, &native.negative, HISTOGRAM_NEGATIVE_SPAN, HISTOGRAM_NEGATIVE_DELTA);
    add_side(out, &native.positive, HISTOGRAM_POSITIVE_SPAN, HISTOGRAM_POSITIVE_DELTA);
    /* Some readers know an empty native histogram by its threshold, and others by an empty span. */
    if (!native.negative.count && !native.positive.count)
        add_span(out, HISTOGRAM_POSITIVE_SPAN, 0, 0);
    native_free(&native);
}

static void add_timestamp(struct buffer *out, unsigned field, uint64_t unix_time_ms) {
    size_t timestamp = wire_begin_field(out, field);
    wire_unsigned(out, TIMESTAMP_SECONDS, unix_time_ms / 1000);
    wire_unsigned(out, TIMESTAMP_NANOS, unix_time_ms % 1000 * NS_PER_MS);
    wire_end(out, timestamp);
}

static_assert((int)SAMPLE_LABEL == EXEMPLAR_LABEL, "add_labels serves both");

static void add_labels(struct buffer *out, const char *packed) {
    for (struct label label; labels_next(&packed, &label);) {
        size_t pair = wire_begin_field(out, SAMPLE_LABEL);
        wire_string(out, PAIR_NAME, label.name);
        wire_string(out, PAIR_VALUE, label.value);
        wire_end(out, pair);
    }
}

static void add_exemplar(struct buffer *out, unsigned field, const struct exemplar *exemplar) {
    size_t message = wire_begin_field(out, field);
    add_labels(out, exemplar->labels->packed);
    wire_double(out, EXEMPLAR_VALUE, exemplar->value);
    add_timestamp(out, EXEMPLAR_TIMESTAMP, exemplar->unix_ns / NS_PER_MS);
    wire_end(out, message);
}

static inline size_t begin_bucket(struct buffer *out, uint64_t cumulative_count, double upper_bound) {
    size_t bucket = wire_begin_field(out, HISTOGRAM_BUCKET);
    wire_unsigned(out, BUCKET_CUMULATIVE_COUNT, cumulative_count);
    wire_double(out, BUCKET_UPPER_BOUND, upper_bound);
    return bucket;
}

/* The bucket for +Inf is implied by the count. */
static void add_classic_buckets(struct buffer *out, const struct histogram *histogram) {
    uint64_t count = 0;
    for (size_t i = 0; i < histogram->bounds->count; i++) {
        count += histogram->classic[i];
        wire_end(out, begin_bucket(out, count, histogram->bounds->values[i]));
    }
}

/* A native histogram's exemplars go here too: every Prometheus finds them here, and 2.42 nowhere else. */
static void add_buckets_with_exemplars(struct buffer *out, const struct series *series) {
    const struct histogram *histogram = series->histogram;
    uint64_t count = 0;
    bool needs_infinity = series_exemplar(series, histogram->bounds->count) != NULL;
    for (size_t i = 0; i < histogram->bounds->count + needs_infinity; i++) {
        count += histogram->classic[i];
        size_t bucket = begin_bucket(out, count, histogram->bounds->values[i]);
        if (series_exemplar(series, i))
            add_exemplar(out, BUCKET_EXEMPLAR, series_exemplar(series, i));
        wire_end(out, bucket);
    }
}

/* `fine` is NULL unless it is to be a native histogram. */
static void add_series(const struct protobuf_body *protobuf, const struct series *series,
                       const struct packed_buckets *fine, struct buffer *out) {
    enum metric_type type = series->family->spec.type;
    bool has_exemplars = protobuf->has_exemplars && series->exemplars;
    size_t metric = wire_begin_field(out, FAMILY_METRIC);
    add_labels(out, series->labels);
    size_t value = wire_begin_field(out, TYPES[type].value_field);
    if (series->histogram) {
        wire_unsigned(out, DISTRIBUTION_COUNT, histogram_count(series->histogram));
        wire_double(out, DISTRIBUTION_SUM, histogram_sum(series->histogram));
        if (type == TYPE_HISTOGRAM && has_exemplars)
            add_buckets_with_exemplars(out, series);
        else if (type == TYPE_HISTOGRAM)
            add_classic_buckets(out, series->histogram);
        if (fine)
            add_native_buckets(out, fine, protobuf->max_native_buckets);
    } else {
        wire_double(out, SCALAR_VALUE, series_value(series));
        if (has_exemplars && type == TYPE_COUNTER)
            add_exemplar(out, COUNTER_EXEMPLAR, series_exemplar(series, 0));
    }
    if (TYPES[type].created_field)
        add_timestamp(out, TYPES[type].created_field, (uint64_t)round(series->created_unix_seconds * 1000));
    wire_end(out, value);
    wire_end(out, metric);
    if (has_exemplars)
        series_mark_exemplars_served(series);
}

static struct message begin_message(const struct family_spec *spec, struct buffer *out) {
    struct message message = {.mark = wire_begin(out)};
    wire_string(out, FAMILY_NAME, spec->name);
    if (*spec->help)
        wire_string(out, FAMILY_HELP, spec->help);
    wire_unsigned(out, FAMILY_TYPE, TYPES[spec->type].code);
    return message;
}

/* Prometheus fails the whole scrape if a message has some histograms with native buckets and some without,
 * so each change from one kind to the other starts a message. */
static void add_maybe_native(const struct protobuf_body *protobuf, const struct series *series, struct message *message,
                             struct buffer *out) {
    struct distribution all = histogram_since_start(series->histogram);
    /* If they fell short of the count, Prometheus would refuse the scrape. */
    bool is_native = distribution_is_complete(&all);
    if (is_native ? message->has_classic_only : message->has_native) {
        wire_end(out, message->mark);
        *message = begin_message(&series->family->spec, out);
    }
    message->has_native = is_native;
    message->has_classic_only = !is_native;
    add_series(protobuf, series, is_native ? &all.buckets : NULL, out);
    distribution_free(&all);
}

/* Each piece is whole messages of one family, or nothing. */
static bool next(struct body *body, struct buffer *out) {
    struct protobuf_body *protobuf = (struct protobuf_body *)body;
    const struct series *series = cursor_next_series(&protobuf->cursor);
    if (!series)
        return filter_next_family(&protobuf->names, &protobuf->cursor);
    bool may_be_native = series->family->spec.type == TYPE_HISTOGRAM && protobuf->max_native_buckets;
    size_t enough = out->size + MESSAGE_BYTES;
    struct message message = begin_message(&series->family->spec, out);
    while (series) {
        if (may_be_native)
            add_maybe_native(protobuf, series, &message, out);
        else
            add_series(protobuf, series, NULL, out);
        if (protobuf->is_delivered)
            series_mark_seen(series);
        series = out->size < enough ? cursor_next_series(&protobuf->cursor) : NULL;
    }
    wire_end(out, message.mark);
    return true;
}

static void destroy(struct body *body) {
    struct protobuf_body *protobuf = (struct protobuf_body *)body;
    cursor_close(&protobuf->cursor);
    filter_free(&protobuf->names);
    free(protobuf);
}

struct body *protobuf_body(const struct view *view, const struct exposition_options *options) {
    struct protobuf_body *protobuf = alloc_zeroed(sizeof *protobuf);
    protobuf->body = (struct body){next, destroy};
    protobuf->names = filter_copy(&options->names);
    protobuf->max_native_buckets = options->max_native_buckets;
    protobuf->is_delivered = options->is_delivered;
    protobuf->has_exemplars = options->has_exemplars;
    cursor_open(&protobuf->cursor, view->store);
    return &protobuf->body;
}
