#include "base/alloc.h"

#include <jansson.h>

void out_of_memory(void) {
    fputs("infermeter: out of memory\n", stderr);
    abort();
}

static void *alloc_for_json(size_t bytes) {
    return alloc_resized(NULL, bytes);
}

/* Left to itself, jansson would drop a key in silence. */
__attribute__((constructor)) static void route_json_allocations(void) {
    json_set_alloc_funcs(alloc_for_json, free);
}
