/* What a reply's events add up to: its names, its outputs' times, its counts and how it ended. */
#pragma once

#include "base/buffer.h"
#include "proxy/dialects.h"

enum { MODEL_NAME_BYTES = 256 };

struct counts {
    uint32_t prompt, cached, generated, drafted, accepted;
    uint32_t choices; /* that shared the generated tokens; at least 1 */
    bool is_estimate;
};

/* In nanoseconds. Each is NOT_STATED until the server has given it. */
struct stated_times {
    uint64_t total_ns, load_ns, prefill_ns, decode_ns;
    uint64_t heard_ns; /* when it did */
};

/* The values of some fields. */
struct numbers {
    uint64_t given; /* a bit for each field */
    double values[FIELD_COUNT];
};

/* What an event, or one choice in it, has said so far. */
struct sayings {
    unsigned meaning;
    bool has_output;
};

struct reply {
    uint64_t now_ns; /* when the bytes at hand came; the caller sets it */
    bool is_stream;

    char *id, *model;      /* NULL until an event gives them */
    unsigned meaning;      /* of all its words */
    unsigned error_status; /* that an error in it has given, or 0 */
    uint32_t events, outputs;
    uint64_t first_ns, last_ns; /* of a stream's outputs */
    struct buffer gaps;         /* uint64_t nanoseconds between outputs of a choice, for the caller to take */
    struct stated_times stated;

    struct numbers usage;  /* the latest counts for the whole reply */
    bool is_usage_current; /* no output has come since they counted what was generated */
    struct buffer choices;
    uint32_t latest_choice;

    /* The event at hand. */
    struct numbers numbers;
    unsigned event_meaning;
    struct sayings sayings; /* since the last choice ended: the next one's, or else the event's own */
    bool has_type, has_tool_name;
};

void reply_start(struct reply *reply);
void reply_free(struct reply *reply);

/* For a scan of REPLY_KEYS, whose context is the reply. */
void reply_take(void *context, const struct scan_value *value);

/* Forgets the event at hand, which has turned out to be malformed. */
void reply_drop_event(struct reply *reply);

/* Whatever follows its last event, or an error, is not looked at. */
static inline bool reply_is_over(const struct reply *reply) {
    return reply->meaning & (SAYS_OVER | SAYS_FAILED);
}

/* `asked` is the request's `n`: how many choices each of its prompts gets. */
bool reply_has_finished(const struct reply *reply, uint32_t asked);
struct counts reply_counts(const struct reply *reply, uint32_t asked);

/* A copy of a model's name, or NULL if the value is none that can be used. */
char *copy_model_name(const struct scan_value *value);
