/* Delivers one signal's batches, one at a time. It tries again where the specification says so, and counts
 * each point or span as exported or lost.
 *
 *     ready ─► packing ─► posting ─► resting ─► ready
 *                          ▲   │
 *                          waiting
 */
#pragma once

#include "otlp/post.h"
#include "store/store.h"

/* How long one turn of the loop may spend on an export. */
#define OTLP_TURN_NS NS_PER_MS

#define NO_DEADLINE UINT64_MAX

/* What the couriers of both signals share. */
struct otlp_context {
    const struct otlp_settings *settings;
    struct transfers transfers;
    struct secret headers_file;
    struct store *store;
};

struct courier {
    /* Told when it can take another batch. */
    void (*on_ready)(struct courier *courier);
    /* Told when a try has failed. May be NULL. */
    void (*on_failure)(struct courier *courier);
    bool is_failing; /* the latest try did not succeed */
    bool was_late;   /* the latest batch was given up for want of time */

    /* The rest are its own. */
    const struct otlp_context *context;
    enum otlp_signal signal;
    enum { COURIER_READY, COURIER_PACKING, COURIER_POSTING, COURIER_WAITING, COURIER_RESTING } stage;
    struct post post;
    uv_idle_t packer;
    uv_timer_t timer;
    struct body *unpacked;
    struct buffer batch;
    uint64_t item_count, deadline_ns;
    uint64_t backoff_ms;
    bool is_hurried, was_asked_to_wait;
    struct series *exported, *retries;
};

/* `courier` must outlast the loop. */
void courier_start(struct courier *courier, struct otlp_context *context, enum otlp_signal signal,
                   void (*on_ready)(struct courier *courier));

/* A batch that it still has is lost. */
void courier_stop(struct courier *courier);

static inline bool courier_is_ready(const struct courier *courier) {
    return courier->stage == COURIER_READY;
}

/* Takes over encoded Metric or Span fields, which hold `count` points or spans. */
void courier_send(struct courier *courier, struct buffer *items, uint64_t count, uint64_t deadline_ns);

/* For a stop: from now on each batch gets one try, and at once, unless the receiver has asked for a wait. */
void courier_hurry(struct courier *courier);

/* Whether the receiver has asked for a wait that lasts past that time. */
bool courier_waits_until(const struct courier *courier, uint64_t time_ns);

/* Counts what its sender gave up for want of time. */
void courier_count_late(const struct courier *courier, uint64_t count);
