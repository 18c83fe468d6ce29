#include "format/protobuf.h"

#include "base/alloc.h"
#include "format/native.h"
#include "format/wire.h"
#include "store/cursor.h"

/* A message starts with its length, so it cannot be streamed. A family larger than this goes on in
 * another message of the same name, which Prometheus takes as more of the same. */
enum { MESSAGE_BYTES = 256 << 10 };

/* Field numbers, from io/prometheus/client/metrics.proto. */
enum { FAMILY_NAME = 1, FAMILY_HELP, FAMILY_TYPE, FAMILY_METRIC };
enum { SAMPLE_LABEL = 1, SAMPLE_GAUGE, SAMPLE_COUNTER, SAMPLE_SUMMARY, SAMPLE_HISTOGRAM = 7 };
enum { PAIR_NAME = 1, PAIR_VALUE };
enum { SCALAR_VALUE = 1, COUNTER_CREATED = 3 };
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
enum { BUCKET_CUMULATIVE_COUNT = 1, BUCKET_UPPER_BOUND };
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
    bool is_delivered;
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

static void add_native_buckets(struct buffer *out, const struct histogram *histogram, size_t max_buckets) {
    struct distribution all = histogram_since_start(histogram);
    /* If they fell short of the count, Prometheus would refuse the scrape. */
    if (distribution_is_complete(&all)) {
        struct native_histogram native = native_from_packed(&all.buckets, max_buckets);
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
    distribution_free(&all);
}

/* The bucket for +Inf is implied by the count. */
static void add_classic_buckets(struct buffer *out, const struct histogram *histogram) {
    uint64_t count = 0;
    for (size_t i = 0; i < histogram->bounds->count; i++) {
        size_t bucket = wire_begin_field(out, HISTOGRAM_BUCKET);
        wire_unsigned(out, BUCKET_CUMULATIVE_COUNT, count += histogram->classic[i]);
        wire_double(out, BUCKET_UPPER_BOUND, histogram->bounds->values[i]);
        wire_end(out, bucket);
    }
}

static void add_timestamp(struct buffer *out, unsigned field, double unix_time) {
    uint64_t ms = (uint64_t)round(unix_time * 1000);
    size_t timestamp = wire_begin_field(out, field);
    wire_unsigned(out, TIMESTAMP_SECONDS, ms / 1000);
    wire_unsigned(out, TIMESTAMP_NANOS, ms % 1000 * NS_PER_MS);
    wire_end(out, timestamp);
}

static void add_labels(struct buffer *out, const char *packed) {
    for (struct label label; labels_next(&packed, &label);) {
        size_t pair = wire_begin_field(out, SAMPLE_LABEL);
        wire_string(out, PAIR_NAME, label.name);
        wire_string(out, PAIR_VALUE, label.value);
        wire_end(out, pair);
    }
}

static void add_series(struct buffer *out, const struct series *series, size_t max_native_buckets) {
    enum metric_type type = series->family->spec.type;
    size_t metric = wire_begin_field(out, FAMILY_METRIC);
    add_labels(out, series->labels);
    size_t value = wire_begin_field(out, TYPES[type].value_field);
    if (series->histogram) {
        wire_unsigned(out, DISTRIBUTION_COUNT, histogram_count(series->histogram));
        wire_double(out, DISTRIBUTION_SUM, histogram_sum(series->histogram));
        if (type == TYPE_HISTOGRAM)
            add_classic_buckets(out, series->histogram);
        if (type == TYPE_HISTOGRAM && max_native_buckets)
            add_native_buckets(out, series->histogram, max_native_buckets);
    } else {
        wire_double(out, SCALAR_VALUE, series_value(series));
    }
    if (TYPES[type].created_field)
        add_timestamp(out, TYPES[type].created_field, series->created_unix_seconds);
    wire_end(out, value);
    wire_end(out, metric);
}

/* Each piece is one message, or none. */
static bool next(struct body *body, struct buffer *out) {
    struct protobuf_body *protobuf = (struct protobuf_body *)body;
    const struct series *series = cursor_next_series(&protobuf->cursor);
    if (!series)
        return filter_next_family(&protobuf->names, &protobuf->cursor);
    const struct family *family = series->family;
    size_t message = wire_begin(out);
    wire_string(out, FAMILY_NAME, family->spec.name);
    if (*family->spec.help)
        wire_string(out, FAMILY_HELP, family->spec.help);
    wire_unsigned(out, FAMILY_TYPE, TYPES[family->spec.type].code);
    while (series) {
        add_series(out, series, protobuf->max_native_buckets);
        if (protobuf->is_delivered)
            series_mark_seen(series);
        series = out->size - message < MESSAGE_BYTES ? cursor_next_series(&protobuf->cursor) : NULL;
    }
    wire_end(out, message);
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
    cursor_open(&protobuf->cursor, view->store);
    return &protobuf->body;
}
