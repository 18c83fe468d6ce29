/* Making up an engine's work, with the figures that the daemon stores for the simulated engine. */
#pragma once

#include "history/parcel.h"

enum { STEPS_PER_REQUEST = 5 };

struct traffic {
    uint64_t chance;
    int64_t requests_per_second; /* over a whole day */
    const char *labels;          /* packed */
    bool is_in_incident;

    uint64_t request_count;
    double next_end; /* of a request, in seconds from the start of the second that is next */
    char last_id[48];
};

/* Tallies one second, notes it in the ledger, and adds the requests that ended in it to `news`. */
void traffic_make_second(struct traffic *traffic, int64_t unix_seconds, struct parcel *news);
