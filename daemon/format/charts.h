/* The charts' samples, as the JSON that docs/dashboard.md describes. */
#pragma once

#include "format/filter.h"
#include "format/json.h"
#include "format/view.h"

/* Those that are still kept, from number `first` to the present end. `models` must outlast the body. */
struct body *charts_body(const struct view *view, uint64_t first, const struct filter *models);

/* Puts one column's values under its key, and takes them over. */
void charts_put_column(json_t *object, enum chart_column column, json_t *values);
