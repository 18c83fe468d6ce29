/* A buffer that holds items of one type. */
#pragma once

#include "base/buffer.h"

#define ARRAY_ITEMS(type, array) ((type *)(void *)(array).bytes)
#define ARRAY_COUNT(type, array) ((array).size / sizeof(type))

/* NOLINTBEGIN(bugprone-macro-parentheses): they are a type and a name */
#define ARRAY_EACH(type, item, array)                                                                               \
    for (type *item = ARRAY_ITEMS(type, array); item && item < ARRAY_ITEMS(type, array) + ARRAY_COUNT(type, array); \
         item++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Returns the place of a new last item, for the caller to fill in. */
#define ARRAY_APPEND(type, array) ((type *)array_append(&(array), sizeof(type)))

static inline void *array_append(struct buffer *array, size_t bytes) {
    void *place = buffer_reserve(array, bytes);
    array->size += bytes;
    return place;
}

#define ARRAY_DROP_FIRST(type, array, count) array_drop_first(&(array), (count) * sizeof(type))

static inline void array_drop_first(struct buffer *array, size_t bytes) {
    array->size -= bytes;
    if (array->size)
        memmove(array->bytes, array->bytes + bytes, array->size);
}
