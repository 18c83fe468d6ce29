/* uthash's tables and lists. Include them through here, so that they run out of memory as all else does. */
#pragma once

#include "base/alloc.h"

#define uthash_fatal(message) out_of_memory()

#include <assert.h>
#include <stddef.h>
#include <uthash.h>
#include <utlist.h>

/* The struct that holds `pointer` as its `member`. */
#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* Empties a table, and passes each of its items to `destroy`. */
#define HASH_FREE_ALL(type, table, destroy)                                    \
    do {                                                                       \
        type *item = (table); /* NOLINT(bugprone-macro-parentheses): a type */ \
        HASH_CLEAR(hh, table);                                                 \
        while (item) {                                                         \
            void *following = item->hh.next;                                   \
            destroy(item);                                                     \
            item = following;                                                  \
        }                                                                      \
    } while (0)
