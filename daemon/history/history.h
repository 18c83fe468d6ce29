/* --history-size: requests, incidents and figures in SQLite.
 *
 *     the loop                       a thread                two threads
 *     news, slicer ─► parcels ─► writer ─► archive ─► file ─► readers ─► answers
 *
 * Between its start and its stop the loop never touches the file, so a disk that is slow, full or broken costs it
 * nothing. */
#pragma once

#include "base/options.h"
#include "engine/model.h"
#include "history/readers.h"

struct history_settings {
    uint64_t limit_bytes; /* 0 for no history */
    const char *directory;
    bool keeps_reserve; /* since the state file shares that directory */
};

option_parser history_parse_size; /* uint64_t */

struct history_source {
    struct models *models;
    const char *channel;
    /* Takes the records that are waiting, so that they count in the slice of their own time. */
    void (*drain)(void *data);
    void *drain_data;
};

/* Call before anything is drained. It fails only for want of threads, and then returns NULL with the reason in
 * `error`. Trouble with the file is logged, counted and tried again. */
struct history *history_start(uv_loop_t *loop, const struct history_settings *settings,
                              const struct history_source *source, struct buffer *error);

/* Hands the writer all that is left, and gives up the disk that it held for the state file. The pipeline must
 * have been halted. */
void history_finish(struct history *history);

/* Waits for the writer, but not for a disk that has stopped answering. It is freed when the loop next runs. */
void history_stop(struct history *history);

/* The same object for as long as it lives, which this brings up to date. */
const struct history_status *history_status(struct history *history);

/* Whether any request that ended at or after this Unix time can be in the history alone, given that memory has
 * all that this daemon has seen since then. */
bool history_may_reach(const struct history *history, double unix_seconds);

/* Hands over the requests that wait, and returns the number of the last. */
uint64_t history_number_requests(struct history *history);

/* Whether so many inquiries wait that no more should. */
bool history_is_busy(struct history *history);

/* Has it answered once the history holds all that has been drained: its figures too, if they reach to `to_ms`. */
void history_ask(struct history *history, struct inquiry *inquiry, int64_t to_ms);

/* `on_change` is called when an inquiry may be done, or out of time. It may be NULL. */
void history_watch(struct history *history, void (*on_change)(void *data), void *data);
