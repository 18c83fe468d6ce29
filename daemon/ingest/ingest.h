/* Drains a channel's producers into the store: when to poll, and how a turn of the loop is spent. */
#pragma once

#include "ingest/feed.h"

#include <uv.h>

struct ingest_settings {
    const char *channel;
    uint64_t max_producers, log_rate;
    uint64_t spare_descriptors; /* that producers must leave for HTTP */
};

/* Claims the channel. Returns NULL, with the reason in `error`. Nothing is drained before the loop
 * runs or a refresh is asked for, so a start that fails later takes nothing with it. */
struct ingest *ingest_start(uv_loop_t *loop, const struct ingest_settings *settings, struct models *models,
                            struct recorder *recorder, struct buffer *error);

/* From now on nothing is drained, though the loop may run, and a refresh ends at once. */
void ingest_halt(struct ingest *ingest);

/* Leaves live segments as they are, for the next daemon. It is freed when the loop next runs. */
void ingest_stop(struct ingest *ingest);

/* `on_incident` is told when a producer has "stalled", "starved", "died" or "requested" a dump. It may be NULL. */
void ingest_watch_incidents(struct ingest *ingest,
                            void (*on_incident)(void *data, const struct producer *producer, const char *reason),
                            void *data);

/* A refresh brings the store up to date with all that was recorded before it was asked for. That may
 * take many turns of the loop, so asking gives a ticket. Those who ask together share the work. */
uint64_t ingest_ask_refresh(struct ingest *ingest);

/* Works for about `work_ns` at most, and returns whether the ticket's refresh has finished. */
bool ingest_refresh(struct ingest *ingest, uint64_t ticket, uint64_t work_ns);

/* Takes the records that are waiting, as far as one turn allows. */
void ingest_drain(struct ingest *ingest);
