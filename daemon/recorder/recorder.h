/* The flight recorder: a bounded memory of what every producer did last. It outlives them, so it
 * holds the moments before a crash. When it is full, the oldest of some kind goes. */
#pragma once

#include "base/containers.h"
#include "recorder/span_pool.h"

struct recorder_settings {
    uint64_t memory_bytes;
};

/* The recorder's own copy of the name of a producer, a phase or a lane, so that a span depends on
 * nothing that the store can forget. A span has its id, and goes when it does. */
struct recorded_name {
    uint64_t id;
    uint32_t pid;                     /* of a producer */
    uint64_t last_spans[QUEUE_COUNT]; /* no span with a higher number has it */
    struct recorded_name *prev, *next;
    UT_hash_handle hh;
    char text[];
};

struct logged_event {
    struct logged_event *prev, *next;
    uint64_t number, time_ns;
    struct recorded_name *producer; /* a copy of its own */
    uint32_t thread_id;
    size_t bytes;
    const char *fields; /* a JSON object */
    char message[];
};

struct recorder {
    struct span_pool spans;
    uint64_t span_count;                  /* ever recorded */
    uint64_t batched_counts[QUEUE_COUNT]; /* each queue's count at the end of the last batch */
    struct logged_event *events;
    uint64_t event_count;
    uint64_t events_forgotten_until_ns; /* the latest time of one that has gone, or 0 */
    size_t event_bytes, max_event_bytes;
    struct recorded_name *names;   /* by id */
    struct recorded_name *retired; /* the oldest first */
    size_t retired_bytes, max_retired_bytes;
    uint64_t last_name_id;
    struct recorded_name *overflow_name; /* of every phase and lane that was folded at a limit */
};

/* Returns NULL, with the reason in `error`. */
struct recorder *recorder_new(const struct recorder_settings *settings, struct buffer *error);
void recorder_free(struct recorder *recorder);

/* A name is the caller's until it retires it, after which no new span may have it. */
struct recorded_name *recorder_add_name(struct recorder *recorder, const char *text, uint32_t pid);
void recorder_retire_name(struct recorder *recorder, struct recorded_name *name);

/* Has a name, if there is one with this id, last as long as the latest phase and pause. */
void recorder_keep_name(struct recorder *recorder, uint64_t id);

/* NULL if it has been forgotten. */
const struct recorded_name *recorder_find_name(const struct recorder *recorder, uint64_t id);

static inline struct timed_span *recorder_take_place(struct recorder *recorder, enum span_kind kind) {
    recorder->span_count++;
    return span_pool_take_place(&recorder->spans, queue_of(kind));
}

/* Returns the new span, for the caller to fill in what its kind has besides. */
static inline struct timed_span *recorder_add_span(struct recorder *recorder, struct recorded_name *producer,
                                                   uint32_t thread_id, enum span_kind kind, uint64_t start_ns,
                                                   uint64_t end_ns) {
    struct timed_span *span = recorder_take_place(recorder, kind);
    *span = (struct timed_span){.start_ns = start_ns,
                                .end_ns = end_ns,
                                .producer_id = producer->id,
                                .thread_id = thread_id,
                                .kind = (uint8_t)kind};
    return span;
}

static inline void recorder_add_named_span(struct recorder *recorder, struct recorded_name *producer,
                                           uint32_t thread_id, enum span_kind kind, uint64_t start_ns, uint64_t end_ns,
                                           struct recorded_name *name) {
    recorder_add_span(recorder, producer, thread_id, kind, start_ns, end_ns)->name_id = name->id;
    name->last_spans[queue_of(kind)] = recorder->spans.queues[queue_of(kind)].count;
}

/* Call this after adding a producer's spans, with the span_count from before, so that its name lasts as they do. */
static inline void recorder_end_batch(struct recorder *recorder, struct recorded_name *producer,
                                      uint64_t count_before) {
    if (recorder->span_count == count_before)
        return;
    for (int queue = 0; queue < QUEUE_COUNT; queue++) {
        uint64_t count = recorder->spans.queues[queue].count;
        if (count != recorder->batched_counts[queue])
            producer->last_spans[queue] = count;
        recorder->batched_counts[queue] = count;
    }
}

void recorder_add_spans(struct recorder *recorder, const struct timed_span *spans, size_t count);

/* `batch` may be NULL. */
void recorder_add_step(struct recorder *recorder, struct recorded_name *producer, const struct event *event,
                       const struct batch *batch);

/* Notes the part of a request that an event completes, so that one cut short by a crash still shows.
 * It passes over other events. */
void recorder_add_request_part(struct recorder *recorder, struct recorded_name *producer, const struct event *event);

void recorder_add_log(struct recorder *recorder, const struct recorded_name *producer, uint32_t thread_id,
                      uint64_t time_ns, const struct log_event *line);
