/* Finding figures in JSON, and writing them for people. What was not measured is NaN, and shows as "-". */
#pragma once

#include <jansson.h>
#include <math.h>
#include <stdbool.h>

/* Follows keys with dots between. Whatever is missing, null or of another type gives NULL or NaN. */
json_t *json_at(const json_t *value, const char *path);
double number_at(const json_t *value, const char *path);
const char *text_at(const json_t *value, const char *path);
bool text_is(const json_t *value, const char *path, const char *text);

/* These return scratch text (see styled.h), of about three significant digits. */
const char *figure_number(double value); /* 0.52, 7.25, 1,550, 31.0M */
const char *figure_count(double value);  /* in full: 1,204,551 */
const char *figure_seconds(double seconds);
const char *figure_age(double seconds);       /* 42s, 3m07s, 2d04h */
const char *figure_duration(double seconds);  /* 250 ms, 42.0 s, 3m07s */
const char *figure_time(double unix_seconds); /* local, as 14:03:59, and with its date unless that is today */
const char *figure_bytes(double bytes);
const char *figure_percent(double fraction);
const char *figure_with_unit(double value, const char *unit);
/* "1 producer", "2 producers" */
const char *figure_plural(double count, const char *noun);
/* `figure` is a quantile of this histogram's summary. It gains a ~ if it is less exact than promised. */
const char *figure_quantile(const json_t *summary, const char *figure);
