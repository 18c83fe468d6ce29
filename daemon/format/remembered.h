/* How far back the daemon has requests. */
#pragma once

#include "format/json.h"
#include "format/view.h"

/* Memory has every request that has ended since this Unix time. */
double remembered_in_memory_since(const struct view *view);

/* Appends a sentence about memory alone. */
void remembered_describe_memory(const struct view *view, struct buffer *out);

/* The `remembered` of /requests. `problem` is a sentence to add, or NULL. */
json_t *remembered_json(const struct view *view, bool with_history, const char *problem);
