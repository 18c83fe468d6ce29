/* The state file. Its first line is
 *
 *     infermeter-state <version> <CRC-32 of all that follows the line, as 8 hex digits>
 *
 * and each later line is a JSON object. A family's line comes before those of its series, and again
 * wherever their bounds change:
 *
 *     {"family": name, "type": ..., "builtin": bool, "help": ..., "bounds": [number, ...]}
 *     {"labels": {...}, "model": {labels}, "created": number, "value": number}
 *     {"labels": {...}, "created": number, "count": n, "sum", "squares", "min", "max": number,
 *      "classic": [n, ...], "fine": [key, n, key, n, ...]}
 *
 * Each "number" is a string, as JSON has no infinity. "model" is there for a model's own series. The
 * daemon's --label labels are left out, so that changing them does not split a series.
 *
 * Readers pass over keys that they do not know; any other change takes a new version. 0.1.0 has none of these:
 *
 *     "written_by"                  on the first line: the daemon's version
 *     "ended", "model_ended"        when, in Unix seconds; absent for what was live
 *     "grace", "model_grace"        true if it was live at an earlier save, and is still within its day
 *     "seen"                        what scrapes have seen: true for all, or a counter's value, or
 *                                   {"sum": number, "classic": [n, ...]}; absent for nothing
 *     "overridden"                  a hash of the producer's labels that the series' own override, if any
 *     "coarseness"                  of the fine buckets, if not 0 */
#pragma once

#include "engine/models.h"

enum { STATE_VERSION = 1 };
#define STATE_MAGIC "infermeter-state "

void state_encode(const struct models *models, struct buffer *out);

struct state_verdict {
    unsigned long version; /* 0 if the first line does not say */
    const char *problem;   /* NULL if every line is sound */
    bool is_from_0_1;
};

struct state_verdict state_check(const char *bytes, size_t size);

/* Adds bytes that state_check found sound to the store. */
void state_decode(const char *bytes, size_t size, struct models *models);
