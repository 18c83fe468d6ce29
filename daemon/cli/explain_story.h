/* One request's story. `request` is one of /requests, and `snapshot` has the daemon's engines. */
#pragma once

#include <jansson.h>

/* What to try, or NULL. */
const char *story_advice(const json_t *request, const json_t *snapshot);

/* The sentences alone, with no style. */
const char *story_text(const json_t *request, const json_t *snapshot);

/* Styled lines: the sentences, a bar and the advice. */
const char *story_page(const json_t *request, const json_t *snapshot);
