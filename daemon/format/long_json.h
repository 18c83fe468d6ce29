/* JSON in which some lists can be very long: a model's phases, say. The rest is built at once, with
 * each long list left as a hole, which is filled an element a piece. */
#pragma once

#include "base/array.h"
#include "format/body.h"
#include "format/json.h"

/* Makes one element. `context` is the list's. */
typedef json_t *element_maker(const struct series *series, const json_t *context, uint64_t now_ns);

struct series_list {
    struct buffer series; /* pointers */
    element_maker *make;
    json_t *context;
    const char *key_label; /* names each element, for a list that is an object; NULL for an array */
};

/* One JSON value with its holes. All zeros is an empty one. */
struct long_json {
    struct hole *holes;
    struct buffer text; /* all but the holes */
    size_t sent;
    uint64_t now_ns;
};

/* Returns the list's object or array, to be put in the value. It takes over the list's series and context. */
json_t *long_json_list(struct long_json *json, struct series_list list);

/* Takes over the value, which is to sit `depth` levels deep. */
void long_json_begin(struct long_json *json, json_t *value, int depth);

/* As a body's `next`. */
bool long_json_next(struct long_json *json, struct buffer *out);

/* Leaves it empty. */
void long_json_free(struct long_json *json);

/* Adds an owner's series of one built-in metric. */
void series_list_collect(struct series_list *list, const struct series_owner *owner, enum metric metric);

static inline size_t series_list_count(const struct series_list *list) {
    return ARRAY_COUNT(struct series *, list->series);
}

static inline const struct series **series_list_items(const struct series_list *list) {
    return ARRAY_ITEMS(const struct series *, list->series);
}
