/* What the reader makes of a segment. Each record is decoded once, into one of these, and all that
 * follows works from them alone.
 *
 * An event is checked: its counts are in range, and its times are in order, in the past, and on the
 * daemon's clock. It borrows its texts and arrays from the reader, for the length of the call. */
#pragma once

#include "catalog/loss.h"
#include "event/definition.h"

enum { MAX_DRAFTS = 64 };

/* The first five are the protocol's. */
enum outcome {
    OUTCOME_COMPLETED,
    OUTCOME_LENGTH,
    OUTCOME_CANCELLED,
    OUTCOME_TIMEOUT,
    OUTCOME_ERROR,
    OUTCOME_ABANDONED,
    OUTCOME_COUNT
};

/* One engine's state, or the sum over a model's. A pair that is not measured is 0 and 0. */
struct scheduler_state {
    uint64_t publishers, waiting, running, prefilling, swapped, kv_free, kv_total, ssm_used, ssm_total;
};

/* Numbers an entry of one producer's dictionary, and is never 0. The numbers are small but have gaps,
 * and one is used again after EVENT_ENTRY_CLOSED. */
typedef uint32_t entry_id;

enum event_kind {
    /* Recording calls, one each; the comments name the member that they fill. */
    EVENT_ADD,               /* sample */
    EVENT_OBSERVE,           /* sample */
    EVENT_SPAN,              /* span: a phase or a lane */
    EVENT_TOKENS,            /* tokens */
    EVENT_VERIFY,            /* verify */
    EVENT_DRAFT,             /* draft */
    EVENT_TICK,              /* tick */
    EVENT_STEP,              /* step */
    EVENT_PREFIX_LOOKUP,     /* prefix */
    EVENT_REQUEST_BEGIN,     /* request */
    EVENT_REQUEST_SCHEDULED, /* request */
    EVENT_REQUEST_FIRST,     /* request */
    EVENT_REQUEST_OUTPUT,    /* output */
    EVENT_REQUEST_END,       /* request */
    EVENT_LOG,               /* log */

    /* Many calls at once. */
    EVENT_SAMPLE_RUN, /* run: observations of weight 1 and increments that follow each other */
    EVENT_SPAN_RUN,   /* run: phases and lanes that do */
    EVENT_LOST,       /* lost: calls or registrations that came to nothing, for the reason in `loss` */
    EVENT_SPILLED,    /* count: calls that went round a full ring and lost nothing */

    /* What does not travel in a ring. */
    EVENT_STATUS,         /* status */
    EVENT_TOTAL,          /* total: an engine's counts that found no room in a ring */
    EVENT_OUTCOMES,       /* outcomes: these are never records, so that none can drop */
    EVENT_OPEN_REQUESTS,  /* count */
    EVENT_DUMP_REQUESTED, /* nothing */
    EVENT_DEVICE,         /* device_uuid, which is not repaired */
    EVENT_COUNTER_CELL,   /* sample: increments that found no room in a ring */
    EVENT_GAUGES,         /* run: their values now, changed or not */
    EVENT_ENTRY_REMOVED,  /* entry: records that name it may still come */
    EVENT_ENTRY_CLOSED    /* entry: none will */
};

struct gauge_reading {
    entry_id entry;
    uint32_t stamp; /* changes with each write */
    double value;
    uint64_t set_ns; /* if its mode is GAUGE_LAST; 0 for an initial value, which is older than any write */
};

struct plain_span {
    entry_id entry;
    uint64_t start_ns, end_ns;
};

struct plain_sample {
    entry_id entry;
    bool is_increment; /* else an observation */
    double value;
};

/* A request as of a milestone, which carries the earlier times that it needs. */
struct request_event {
    uint64_t id;
    uint64_t begin_ns;
    uint64_t scheduled_ns; /* the begin, unless it was scheduled */
    uint64_t first_ns, last_ns, end_ns;
    uint32_t prompt_tokens, output_tokens;
    bool was_scheduled;
    enum outcome outcome;
};

struct event {
    enum event_kind kind;
    /* Of a request's event: why it gives no sample. Its counts of tokens still hold, and its times do not. */
    enum loss loss;
    uint32_t thread_id; /* of a recording call; 0 for threads that share a ring */
    union {
        uint64_t count;
        uint32_t tokens;
        entry_id entry;
        const char *device_uuid;
        struct request_event request;
        struct scheduler_state tick;
        struct {
            entry_id entry;
            uint32_t weight; /* of an observation; it may be 0 */
            double value;
        } sample;
        struct plain_span span;
        struct {
            uint32_t drafted, accepted;
        } verify;
        struct {
            double logprob;
            bool accepted;
        } draft;
        struct {
            uint64_t start_ns, end_ns, sequence_length;
            uint64_t gap_ns; /* since the same thread's previous step */
            bool has_gap;
        } step;
        struct {
            uint32_t queried_tokens, hit_tokens;
        } prefix;
        struct {
            uint32_t tokens;
            uint64_t gap_ns; /* since the request's previous output */
        } output;
        struct {
            enum log_level level;
            uint64_t time_ns;
            const char *message; /* this and the fields' texts are not repaired */
            const struct log_field *fields;
            size_t field_count;
            bool was_cut;
        } log;
        struct {
            union {
                const struct plain_sample *samples;
                const struct plain_span *spans;
                const struct gauge_reading *gauges;
            };
            size_t count;
        } run;
        struct {
            uint64_t count;
            entry_id entry; /* that it was meant for, if that is one that was accepted; else 0 */
        } lost;
        struct {
            const char *level; /* a constant */
            bool is_recording;
            uint32_t ring_count;
            uint32_t kv_block_tokens;
            const struct scheduler_state *scheduler; /* all zeros if it has nothing current to say */
        } status;
        struct {
            enum metric metric;
            uint64_t amount;
        } total;
        struct {
            enum outcome outcome;
            uint64_t count;
        } outcomes;
    };
};

enum offer {
    OFFER_NEW,
    OFFER_AGAIN,  /* it was refused before */
    OFFER_REMOVED /* it came and went before the reader looked, but records may name it */
};

/* Where a reader sends what it finds. */
struct event_sink {
    void (*handle)(struct event_sink *sink, const struct event *events, size_t count);
    /* Returns LOSS_NONE to accept an entry, after which events may name it, or else why not. It may add
     * to the definition's labels. */
    enum loss (*define)(struct event_sink *sink, entry_id entry, struct definition *definition, enum offer offer);
};

static inline void event_send(struct event_sink *sink, const struct event *event) {
    sink->handle(sink, event, 1);
}
