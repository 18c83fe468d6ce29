/* Spare objects of one size. A drain makes and frees them by the thousand, which is far more than malloc keeps
 * at hand. For the loop's thread alone. */
#pragma once

#include "base/alloc.h"

/* The sanitizer must see each object freed. gcc announces it with a macro, and clang as a feature. */
#ifdef __SANITIZE_ADDRESS__
#define POOLS_ARE_OFF
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define POOLS_ARE_OFF
#endif
#endif

#ifdef POOLS_ARE_OFF
enum { MOST_SPARES = 0 };
#else
enum { MOST_SPARES = 2048 };
#endif

/* Start from the size alone. */
struct pool {
    size_t object_bytes;
    int spare_count;
    struct spare {
        struct spare *next;
    } * spares;
};

/* Its bytes are not cleared. */
static inline void *pool_take(struct pool *pool) {
    struct spare *spare = pool->spares;
    if (!spare)
        return must(malloc(pool->object_bytes));
    pool->spares = spare->next;
    pool->spare_count--;
    return spare;
}

static inline void pool_give(struct pool *pool, void *object) {
    if (pool->spare_count >= MOST_SPARES) {
        free(object);
        return;
    }
    struct spare *spare = object;
    spare->next = pool->spares;
    pool->spares = spare;
    pool->spare_count++;
}
