/* The pieces that the snapshot's sections have in common. */
#pragma once

#include "store/series.h"

#include <jansson.h>

/* A whole number as an integer, and what JSON cannot say (NaN, infinities) as null. */
json_t *json_from_double(double value);
/* The same to six significant digits, for what is derived or estimated. */
json_t *json_from_estimate(double value);
/* To a hundredth of a millisecond, which is all that 15 digits hold. */
json_t *json_from_unix_seconds(double seconds);
/* A counter's or a gauge's value; null if it is absent or `series` is NULL. */
json_t *json_from_series(const struct series *series);
/* Repairs UTF-8; NULL gives null. */
json_t *json_from_text(const char *text);
/* Packed labels as an object, leaving out the one named `except`, if any. */
json_t *json_from_labels(const char *packed, const char *except);

/* {count, sum, mean, stddev, p50, p90, p99, max}, with `unit` ("_seconds", say) after each key but the count.
 * Quantiles that are less exact than 0.55% have quantile_error_ratio beside them. */
json_t *json_from_distribution(const struct distribution *distribution, const char *unit);

/* The same for "since_start" and for "last_60s". Null if `series` is NULL. */
json_t *json_from_histogram(const struct series *series, const char *unit, uint64_t now_ns);

/* Sets a key and takes over the value. */
static inline void json_put(json_t *object, const char *key, json_t *value) {
    json_object_set_new(object, key, value);
}

/* Appends a value and frees it. With a `depth` of 0 or more it is indented to sit that many levels
 * deep; with JSON_ONE_LINE it is not. */
enum { JSON_ONE_LINE = -1 };
void json_append(struct buffer *out, json_t *value, int depth);
