/* Times as people type them. Local time follows TZ. */
#pragma once

#include <stdbool.h>

/* Reads `text` into Unix seconds. Returns NULL, or why it is no time. A time of day with no date is the latest that
 * is not later than `now`; or, unless `after` is NaN, the first that is later than that. */
const char *typed_time_parse(const char *text, double now, double after, double *unix_seconds);

/* The same for a flag's value. On failure it complains, and lists the forms. */
bool typed_time_read_flag(const char *flag, const char *text, double now, double after, double *unix_seconds);

/* These are local, with the zone: "2026-03-01 03:12:00 CET", and "2026-03-01 03:12:00 to 03:20:00 CET". */
const char *time_text(double unix_seconds);
const char *time_span_text(double from, double to);
