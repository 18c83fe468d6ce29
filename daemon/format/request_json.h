/* A request, and where requests' time went, as JSON. */
#pragma once

#include "explain/explained.h"
#include "explain/recent.h"
#include "format/json.h"

/* An outcome's name, or "sent" or "open". */
const char *request_ending_name(unsigned ending);

/* What a request can be asked for by, even with no id of its own. */
struct request_reference {
    char text[sizeof "@18446744073709551615"];
};
struct request_reference request_reference(const struct identity *identity);

json_t *json_from_request(const struct explained *request, double begin_unix_seconds);

/* Seconds by part. Queue, prefill and decode are always there, and the others only if they had any time. */
json_t *json_from_parts(const double ns[PART_COUNT]);

/* Puts `duration_seconds` and `time_seconds`. */
void json_put_part_sums(json_t *object, const struct part_sums *sums);
