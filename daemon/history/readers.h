/* The threads that query the history, so that the loop never does. */
#pragma once

#include "history/lookup.h"
#include "history/writer.h"

#include <uv.h>

/* A query stops at the first, with what it has. If the disk holds it until the second, the loop gives it up. */
#define INQUIRY_LIMIT_NS (5 * NS_PER_SECOND)
#define INQUIRY_PATIENCE_NS (8 * NS_PER_SECOND)

/* One query. What `run` touches belongs to a reader from readers_add until `is_done`. */
struct inquiry {
    void (*run)(struct inquiry *inquiry, struct lookup *lookup);
    void (*destroy)(struct inquiry *inquiry);
    uint64_t asked_ns;
    uint64_t ticket; /* for what the writer should have written first */

    enum { INQUIRY_FAILED, INQUIRY_CUT_SHORT, INQUIRY_WHOLE } result;
    bool lacks_latest;                   /* the writer had not reached the ticket */
    char problem[HISTORY_PROBLEM_BYTES]; /* a sentence, unless it is whole and lacks nothing */

    atomic_bool is_done;
    atomic_int references;
    struct inquiry *prev, *next;
};

void inquiry_drop(struct inquiry *inquiry);

/* `on_done` is called on the loop, some time after any inquiry is done. Returns NULL with errno set. */
struct readers *readers_start(uv_loop_t *loop, struct database *database, struct writer *writer,
                              void (*on_done)(void *data), void *data);

/* Takes a reference of its own. */
void readers_add(struct readers *readers, struct inquiry *inquiry);

/* How many wait or run. */
size_t readers_load(struct readers *readers);

/* Cuts short all that run. It is freed when the loop next runs, unless a thread is stuck on the disk. Then this
 * returns false, and the database and the writer must be left as they are. */
bool readers_stop(struct readers *readers);
