/* What slows one model's requests. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Takes the `summary` of /requests for the model, and returns a new object: that summary with the model's name and
 * `proxied`, its engines' `problems` and `slowdowns`, a `verdict`, and each cause's `evidence` and `advice`. It is what
 * --json prints. `model` is one of the snapshot's, or of history's. What is so at present, such as a stall, is left out
 * unless `is_current`. */
json_t *causes_report(const json_t *summary, const json_t *snapshot, const json_t *model, bool is_current);

/* The same as styled lines. `command` is what an id must follow, to tell that request's story. */
const char *causes_page(const json_t *report, const char *command);
