#include "format/json.h"

#include "base/text.h"

#include <stdio.h>

json_t *json_from_double(double value) {
    if (!isfinite(value))
        return json_null();
    return fabs(value) <= 0x1p53 && value == trunc(value) ? json_integer((json_int_t)value) : json_real(value);
}

json_t *json_from_estimate(double value) {
    if (!(fabs(value) > 1e-15 && fabs(value) < 1e15))
        return json_from_double(value);
    double scale = pow(10, fmax(5 - floor(log10(fabs(value))), 0));
    return json_from_double(round(value * scale) / scale);
}

json_t *json_from_unix_seconds(double seconds) {
    return json_from_double(round(seconds * 1e5) / 1e5);
}

json_t *json_from_series(const struct series *series) {
    return json_from_double(series_value(series));
}

json_t *json_from_text(const char *text) {
    if (!text)
        return json_null();
    struct buffer repaired = {0};
    text_add_utf8(&repaired, text);
    json_t *string = json_string_nocheck(buffer_text(&repaired));
    buffer_free(&repaired);
    return string;
}

json_t *json_from_labels(const char *packed, const char *except) {
    json_t *object = json_object();
    for (struct label label; labels_next(&packed, &label);)
        if (!except || strcmp(label.name, except) != 0)
            json_put(object, label.name, json_string(label.value));
    return object;
}

static void put_with_unit(json_t *object, const char *name, const char *unit, json_t *value) {
    char key[48];
    stpcpy(stpcpy(key, name), unit);
    json_put(object, key, value);
}

/* Rounding an estimate must not carry it past the exact extremes beside it. */
static json_t *quantile(const struct distribution *distribution, double q) {
    double value = distribution_quantile(distribution, q);
    return value == distribution->moments.max || value == distribution->moments.min ? json_from_double(value)
                                                                                    : json_from_estimate(value);
}

/* A little over the buckets' own, to allow for rounding. */
static double quantile_error(const struct distribution *distribution) {
    return bucket_error(distribution->buckets.coarseness) * 1.001 + 1e-5;
}

json_t *json_from_distribution(const struct distribution *distribution, const char *unit) {
    const struct moments *moments = &distribution->moments;
    json_t *object = json_object();
    json_put(object, "count", json_from_double((double)moments->count));
    put_with_unit(object, "sum", unit, json_from_double(moments->sum));
    put_with_unit(object, "mean", unit, json_from_double(moments_mean(moments)));
    put_with_unit(object, "stddev", unit, json_from_estimate(moments_deviation(moments)));
    put_with_unit(object, "p50", unit, quantile(distribution, 0.5));
    put_with_unit(object, "p90", unit, quantile(distribution, 0.9));
    put_with_unit(object, "p99", unit, quantile(distribution, 0.99));
    put_with_unit(object, "max", unit, json_from_double(moments->count ? moments->max : NAN));
    if (distribution->buckets.coarseness)
        json_put(object, "quantile_error_ratio", json_from_estimate(quantile_error(distribution)));
    return object;
}

static json_t *summarise(struct distribution distribution, const char *unit) {
    json_t *object = json_from_distribution(&distribution, unit);
    distribution_free(&distribution);
    return object;
}

json_t *json_from_histogram(const struct series *series, const char *unit, uint64_t now_ns) {
    if (!series)
        return json_null();
    return json_pack("{so so}", "since_start", summarise(histogram_since_start(series->histogram), unit), "last_60s",
                     summarise(histogram_recent(series->histogram, epoch_at(now_ns)), unit));
}

struct indenter {
    struct buffer *out;
    int depth;
};

/* jansson escapes newlines within strings, so each one that it writes is one of its own. */
static int add_indented(const char *bytes, size_t size, void *data) {
    const struct indenter *indenter = data;
    buffer_add(indenter->out, bytes, size);
    for (int i = 0; size == 1 && *bytes == '\n' && i < indenter->depth; i++)
        buffer_add_text(indenter->out, "  ");
    return 0;
}

void json_append(struct buffer *out, json_t *value, int depth) {
    /* 15 digits print 0.1 as 0.1. /metrics has every bit. */
    size_t flags = JSON_ENCODE_ANY | JSON_REAL_PRECISION(15) | (depth == JSON_ONE_LINE ? 0 : JSON_INDENT(2));
    json_dump_callback(value, add_indented, &(struct indenter){out, depth}, flags);
    json_decref(value);
}
