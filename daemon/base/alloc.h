/* Allocation that cannot fail. Every structure has a limit, so running out means that the machine
 * has, and the best that a sidecar can do then is to give its memory back and be restarted. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* The one way to run out: libraries' allocations end here too. */
_Noreturn void out_of_memory(void);

static inline void *must(void *allocated) {
    if (!allocated)
        out_of_memory();
    return allocated;
}

static inline void *alloc_zeroed(size_t bytes) {
    return must(calloc(1, bytes ? bytes : 1));
}
static inline void *alloc_resized(void *old, size_t bytes) {
    return must(realloc(old, bytes ? bytes : 1));
}
static inline char *copy_text(const char *text) {
    return must(strdup(text));
}
static inline char *copy_text_if_any(const char *text) {
    return text ? copy_text(text) : NULL;
}

static inline void *copy_bytes(const void *bytes, size_t size) {
    void *copy = alloc_zeroed(size);
    return size ? memcpy(copy, bytes, size) : copy;
}
