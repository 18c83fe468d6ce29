/* Finds a channel's producers, drains them into the store, and cleans up after them. This folder
 * is the only code that touches shared memory. */
#pragma once

#include "ingest/producer.h"
#include "recorder/recorder.h"

#include <uv.h>

struct ingest_settings {
    const char *channel;
    uint64_t max_producers, stall_after_ns, log_rate;
};

struct ingest {
    const struct ingest_settings *settings;
    struct store *store;
    struct inference *inference;
    struct recorder *recorder;
    /* Told when a producer has "stalled", "died" or "requested" a dump. May be NULL. */
    void (*on_incident)(void *data, const struct producer *producer, const char *reason);
    void *incident_data;
    uint32_t last_serial;
    struct producer *producers; /* the live ones, oldest first */
    size_t producer_count, waiting_count;

    int directory; /* /dev/shm; it holds our claim on the channel */
    struct discovery *discovery;
    struct series *records, *exits[EXIT_KINDS], *producers_gauge, *waiting_gauge;
    uv_timer_t poll_timer, upkeep_timer;
    uv_idle_t backlog;
    uint64_t poll_ms, polled_ns, alert_until_ns;
};

/* Claims the channel. Returns false, with the reason in `error`, and then needs no ingest_stop. */
bool ingest_start(struct ingest *ingest, uv_loop_t *loop, const struct ingest_settings *settings,
                  struct inference *inference, struct recorder *recorder, struct buffer *error);

/* Leaves live segments as they are, for the next daemon. `ingest` must outlast the loop. */
void ingest_stop(struct ingest *ingest);

/* Brings the store up to date with everything that was recorded before this call. */
void ingest_refresh(struct ingest *ingest);

/* The same for records alone, which is cheaper. */
void ingest_drain(struct ingest *ingest);

static inline void ingest_report(const struct producer *producer, const char *reason) {
    const struct ingest *ingest = producer->ingest;
    if (ingest->on_incident)
        ingest->on_incident(ingest->incident_data, producer, reason);
}

/* For discovery: drains a mapped segment's producer from now on, or at once if it is dead. */
void ingest_adopt(struct ingest *ingest, struct producer *producer, const char *file_name);

/* For discovery: something is about to need attention, so the next poll should come soon. */
void ingest_hurry(struct ingest *ingest);
