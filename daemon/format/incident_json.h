/* An incident as JSON, in the one form that the snapshot and /history share. */
#pragma once

#include "engine/journal.h"

#include <jansson.h>

/* The time is given apart, since a stored incident has none on the monotonic clock. */
json_t *json_from_incident(const struct incident *incident, double at_unix_seconds);
