/* What top's panels are made from: a table under a title, cut to its first few rows. */
#pragma once

#include "cli/snapshot.h"
#include "cli/table.h"

struct panel_context {
    const json_t *snapshot;
    const json_t *model; /* may be NULL */
    int width;
    bool all_rows; /* or only the first few of a long list */
};

/* Returns NULL if there is nothing to show. */
typedef const char *panel(const struct panel_context *context);

size_t rows_shown(const struct panel_context *context, size_t count);

/* `count` is the length of the list that the table's rows come from, or 0 if they are all there. */
const char *panel_text(const struct panel_context *context, const char *title, const char *remark, struct table *table,
                       size_t count);

/* At least as wide as most times are, so that columns keep still as the figures change. */
const char *time_at(const json_t *value, const char *path);
const char *time_quantile(const json_t *summary, const char *key);

struct weighted {
    const char *name;
    const json_t *value;
    double weight;
};

/* Takes an object or an array, and gives it in order of falling weight. The caller frees the result. */
struct weighted *sort_by_weight(json_t *list, const char *weight_path, size_t *count);
