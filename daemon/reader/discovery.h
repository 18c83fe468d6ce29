/* Finding the channel's segments in /dev/shm, by inotify with a periodic scan behind it, and cleaning
 * up after them. A search goes in small steps, since anyone can fill that directory. */
#pragma once

#include "reader/reader.h"

#include <uv.h>

/* Claims the channel. `on_news` is called whenever a search would be worth beginning. Returns NULL,
 * with the reason in `error`. */
struct discovery *discovery_start(uv_loop_t *loop, const char *channel, void (*on_news)(void *), void *data,
                                  struct buffer *error);

/* It tells of no more news. */
void discovery_halt(struct discovery *discovery);

/* Every reader must have been released. It is freed when the loop next runs. */
void discovery_stop(struct discovery *discovery);

/* Each looks at all that the one before does. */
enum search {
    SEARCH_NONE,
    SEARCH_PENDING, /* segments that were still being made */
    SEARCH_NEWS,    /* every segment that was ready before the search began */
    SEARCH_ALL      /* those too that had to wait, or were set aside */
};

/* Not while another is under way. */
void discovery_begin(struct discovery *discovery, enum search search);
bool discovery_is_searching(const struct discovery *discovery);

/* Takes the search a step further, and returns a new reader or NULL. Without `has_place`, a live
 * producer is left waiting. One that has ended needs no place, as it is soon done with. */
struct reader *discovery_step(struct discovery *discovery, bool has_place);

/* Whether there is anything for SEARCH_PENDING. */
bool discovery_has_pending(const struct discovery *discovery);
size_t discovery_waiting_count(const struct discovery *discovery);

/* Frees a reader. If it `is_finished` with, its segment is removed now or when its producer ends.
 * Otherwise that is left for the next daemon. */
void discovery_release(struct discovery *discovery, struct reader *reader, bool is_finished);
