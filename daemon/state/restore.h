/* Putting saved series into the store.
 *
 * Each is held until all are in. Then they end, in the order of their times, and the limits apply. */
#pragma once

#include "engine/models.h"
#include "store/store.h"

struct saved_series {
    struct labels labels, model_labels;
    bool has_model;
    uint32_t overridden;
    double created_unix_seconds;
    struct end_time ended, model_ended;
    double value, seen_value; /* for a histogram, the second is a sum */
    struct distribution samples;
    uint64_t classic[DEFINITION_MAX_BOUNDS + 1], seen_classic[DEFINITION_MAX_BOUNDS + 1];
};

struct restore {
    struct models *models;
    bool is_from_0_1;
    struct family *family; /* of the series that come next; NULL if the store refused it */
    struct buffer series_holds, model_holds;
};

/* `spec` says whether the daemon that saved it had it built in. */
void restore_family(struct restore *restore, struct family_spec spec);
void restore_series(struct restore *restore, struct saved_series *saved, struct bounds bounds);
void restore_finish(struct restore *restore);
