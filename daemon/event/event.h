/* What the reader makes of a segment. Each record is decoded once, into one of these, and all that
 * follows works from them alone.
 *
 * An event is checked: its counts are in range, and its times are in order, in the past, and on the
 * daemon's clock. It borrows its texts and arrays from the reader, for the length of the call. */
#pragma once

#include "catalog/loss.h"
#include "event/definition.h"

/* A verify may be wider, and then counts in the totals and the first depths alone. */
enum { MAX_DRAFTS = 64 };

enum { MAX_RANKS = 4096, REQUEST_ID_BYTES = 128, TRACE_ID_DIGITS = 32 };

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

/* A request that reached its token limit was served too. */
static inline bool outcome_is_success(enum outcome outcome) {
    return outcome <= OUTCOME_LENGTH;
}

/* One engine's state, or the sum over a model's. A pair that is not measured is 0 and 0. */
struct scheduler_state {
    uint64_t publishers, waiting, running, prefilling, swapped, kv_free, kv_total, ssm_used, ssm_total;
};

/* Numbers an entry of one producer's dictionary, and is never 0. The numbers are small but have gaps,
 * and one is used again after EVENT_ENTRY_CLOSED. */
typedef uint32_t entry_id;

enum event_kind {
    /* Recording calls; the comments name the member that they fill. A verify or an output may be many like ones. */
    EVENT_ADD,               /* sample */
    EVENT_OBSERVE,           /* sample */
    EVENT_SPAN,              /* span: a phase, a lane or a pause */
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
    EVENT_REQUEST_NAME,      /* name */
    EVENT_REQUEST_PROMPT,    /* prompt */
    EVENT_REQUEST_PREEMPTED, /* preemption */
    EVENT_REQUEST_RESUMED,   /* preemption */
    EVENT_REQUEST_SENT,      /* request, whose end is the send */
    EVENT_REQUEST_RECEIVED,  /* request, whose end is the receive */
    EVENT_BATCH,             /* batch */
    EVENT_ARRIVAL,           /* arrival */
    EVENT_CPU_WAIT,          /* cpu_wait */
    EVENT_NAN_OUTPUTS,       /* count */
    EVENT_LOG,               /* log */

    EVENT_EXEMPLAR, /* exemplar: it follows its sample, and is no call of its own */

    /* Many calls at once. */
    EVENT_SAMPLE_RUN, /* run: observations of weight 1 and increments that follow each other */
    EVENT_VALUES,     /* run: observations of weight 1 for one histogram */
    EVENT_SPAN_RUN,   /* run: spans that do */
    EVENT_LOST,       /* lost: calls or registrations that came to nothing, for the reason in `loss` */
    EVENT_SPILLED,    /* count: calls that went round a full ring and lost nothing */

    /* What does not travel in a ring. */
    EVENT_STATUS,         /* status */
    EVENT_TOTAL,          /* total: an engine's counts that found no room in a ring */
    EVENT_OUTCOMES,       /* outcomes: these are never records, so that none can drop */
    EVENT_OPEN_REQUESTS,  /* count */
    EVENT_DUMP_REQUESTED, /* nothing */
    EVENT_DEVICE,         /* device_uuid, which is not repaired */
    EVENT_MEMBERSHIP,     /* membership: it replaces any earlier one */
    EVENT_UNJUDGED,       /* reason, which is not repaired */
    EVENT_OPEN_TIMERS,    /* open */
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

struct exemplar_event {
    entry_id entry; /* of a counter, a histogram or a summary */
    bool has_repaired_name, has_repaired_utf8;
    double value;
    uint64_t unix_ns;   /* at most a second ahead */
    const char *labels; /* packed, and fit to serve. They may hold ids, so they are not for the log. */
};

/* What a proxy adds to a request's end. A time is NOT_STATED unless the server gave it. */
#define NOT_STATED UINT64_MAX
struct proxied {
    uint32_t choices;       /* that were generated side by side; never 0 */
    uint32_t has_estimates; /* its counts of tokens are not the server's */
    uint64_t load_ns, queue_ns, prefill_ns, decode_ns;
};

/* A request as of a milestone, which carries the earlier times that it needs. */
struct request_event {
    uint64_t id;
    uint64_t begin_ns;
    uint64_t scheduled_ns; /* the begin, unless it was scheduled */
    uint64_t first_ns, last_ns, end_ns;
    uint32_t prompt_tokens, output_tokens;
    uint32_t longest_gap_us, preemptions; /* of an end or a send; 0 if they are not known */
    bool was_scheduled;
    bool is_later_leg; /* it came from another clock, and its times start where it was received */
    enum outcome outcome;
    uint64_t sent_ns;  /* of one that is received; 0 if that was on another clock */
    uint64_t transfer; /* likewise: tells this transfer from any other */
    /* NULL but for a proxy's end. That has 0 for its prompt tokens, or its outputs' times, if they are not known. */
    const struct proxied *proxied;
};

static inline bool request_has_timed_output(const struct request_event *end) {
    return end->output_tokens && (end->first_ns || !end->proxied);
}

/* How many times its decode went from one token to the next. */
static inline double request_token_gaps(const struct request_event *end) {
    return (end->proxied ? (double)end->output_tokens / end->proxied->choices : end->output_tokens) - 1;
}

/* NOT_STATED if it is not known, as when a proxy saw all the tokens come at once. */
static inline uint64_t request_decode_ns(const struct request_event *end) {
    if (!request_has_timed_output(end))
        return NOT_STATED;
    bool came_at_once = request_token_gaps(end) > 0 && end->first_ns == end->last_ns;
    if (end->proxied && (end->proxied->decode_ns != NOT_STATED || came_at_once))
        return end->proxied->decode_ns;
    return end->last_ns - end->first_ns;
}

struct batch {
    uint64_t step_start_ns;
    uint32_t prefill_tokens, prefill_requests, decode_requests, draft_tokens;
    uint64_t context_tokens, prefill_context_tokens;
};

struct membership {
    const char *group;
    bool is_rank;
    uint32_t rank, ranks, stage;
    bool is_scheduler;
};

/* A phase or a pause that has begun and not ended. */
struct open_timer {
    entry_id entry; /* 0 for none */
    uint64_t since_ns;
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
        const char *reason;
        struct {
            uint64_t waited_ns, time_ns;
        } cpu_wait;
        struct batch batch;
        struct membership membership;
        struct {
            uint64_t id;
            const char *text;     /* empty if it is not given; not repaired */
            const char *trace_id; /* TRACE_ID_DIGITS of hex with no NUL, or NULL */
            uint64_t parent_id;   /* these two come with it */
            uint8_t trace_flags;
            bool was_cut;
        } name;
        struct {
            uint64_t id;
            uint32_t prompt_tokens, cached_tokens;
            uint32_t new_prompt_tokens, new_cached_tokens; /* that no earlier call has counted */
        } prompt;
        struct {
            uint64_t id;
            uint32_t number; /* among the request's preemptions, from 1 */
            uint64_t preempted_ns, resumed_ns;
        } preemption;
        struct {
            uint64_t round, time_ns;
        } arrival;
        struct {
            struct open_timer phase, pause; /* of each kind, the one that began last */
        } open;
        struct request_event request;
        struct scheduler_state tick;
        struct {
            entry_id entry;
            uint32_t weight; /* of an observation; it may be 0 */
            double value;
        } sample;
        struct exemplar_event exemplar;
        struct plain_span span;
        struct {
            uint32_t drafted, accepted;
            uint32_t calls;
        } verify;
        struct {
            double logprob;
            bool accepted;
        } draft;
        struct {
            uint64_t start_ns, end_ns, sequence_length;
            uint64_t gap_ns; /* since the same scheduler's previous step */
            bool has_gap;
        } step;
        struct {
            uint32_t queried_tokens, hit_tokens;
        } prefix;
        struct {
            uint32_t tokens; /* of each; 0 if they are counted apart */
            uint32_t calls;  /* times the tokens, it is below 2^31 */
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
                const double *values;
                const struct plain_span *spans;
                const struct gauge_reading *gauges;
            };
            size_t count;
            entry_id entry; /* of values */
        } run;
        struct {
            uint64_t count;
            entry_id entry; /* that it was meant for, if that is one that was accepted; else 0 */
        } lost;
        struct {
            const char *level; /* a constant */
            bool is_recording, is_proxy;
            uint32_t ring_count;
            uint32_t kv_block_tokens;
            uint64_t published_ns, open_step_ns; /* 0 if there is none, or if the client does not say */
            uint64_t heard_ns; /* when a proxy last heard its server, or 0 while no stream owes it a byte */
            uint64_t arrivals; /* 1 + the latest round that it has arrived at, or 0 */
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
