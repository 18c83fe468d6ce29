/* One query's use of the database. */
#pragma once

#include "history/stored_names.h"

struct lookup {
    struct sql sql; /* it fails with SQLITE_INTERRUPT once the query's time is up */
    struct stored_names names;
    int64_t number_offset; /* see struct archive_facts */
};

static inline const struct stored_model *lookup_model(struct lookup *lookup, int64_t id) {
    return stored_model_find(&lookup->names, &lookup->sql, id);
}
