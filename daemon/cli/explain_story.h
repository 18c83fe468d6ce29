/* One request's story. `request` is one of /requests, and `snapshot` has the daemon's engines. */
#pragma once

#include <jansson.h>

/* What it is called in a sentence: its id, or else its reference. */
const char *story_name(const json_t *request);

/* What kept the queue from moving, by the daemon's word for what was short: "the KV cache was full". Or NULL. */
const char *story_shortage(const char *short_of);

/* What to try, or NULL. */
const char *story_advice(const json_t *request, const json_t *snapshot);

/* The sentences alone, with no style. */
const char *story_text(const json_t *request, const json_t *snapshot);

/* Styled lines: the sentences with a bar, and without the advice. */
const char *story_page(const json_t *request, const json_t *snapshot);
