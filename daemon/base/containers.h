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
