/* A request, and where requests' time went, as JSON. */
#pragma once

#include "explain/recent.h"
#include "explain/row.h"
#include "format/json.h"

/* What a request can be asked for by, even with no id of its own. */
struct request_reference {
    char text[sizeof "@18446744073709551615"];
};
struct request_reference request_reference(uint64_t serial);

json_t *json_from_request(const struct request_row *row);

/* Puts `duration_seconds` and `time_seconds`. */
void json_put_part_sums(json_t *object, const struct part_sums *sums);
