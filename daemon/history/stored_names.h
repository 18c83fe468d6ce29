/* The tables of models and of series, which other tables refer to by number. */
#pragma once

#include "history/figures.h"
#include "history/sql.h"

#include "base/containers.h"

/* For one connection. All zeros has looked nothing up. */
struct stored_names {
    struct stored_model {
        int64_t id;
        char *labels; /* packed */
        bool is_proxied;
        UT_hash_handle hh;
    } * models;
    struct stored_series {
        int64_t id;
        enum figure_kind kind; /* FIGURE_KINDS if this version does not know it */
        char *label;
        UT_hash_handle hh;
    } * series;
};

/* For reading. What has no row gets no labels, or no kind. */
const struct stored_model *stored_model_find(struct stored_names *names, struct sql *sql, int64_t id);
const struct stored_series *stored_series_find(struct stored_names *names, struct sql *sql, int64_t id);
void stored_names_free(struct stored_names *names);

/* For writing. These add one that is new. */
int64_t stored_model_id(struct sql *sql, const char *labels, bool is_proxied);
int64_t stored_series_id(struct sql *sql, enum figure_kind kind, const char *label);

/* Removes those that nothing refers to any longer. */
void stored_names_remove_unused(struct sql *sql);
