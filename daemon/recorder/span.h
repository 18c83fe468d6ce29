/* One place in the flight recorder. */
#pragma once

#include "event/event.h"

#include <assert.h>

enum span_kind {
    SPAN_STEP,
    SPAN_PHASE,
    SPAN_LANE,
    SPAN_PAUSE,
    /* A request's parts, and then the whole. */
    SPAN_QUEUE,
    SPAN_PREFILL,
    SPAN_DECODE,
    SPAN_PREEMPTED,
    SPAN_TRANSFER,
    SPAN_REQUEST,
    /* No spans, but text for the request that follows them: see request_spans.h. */
    SPAN_NAME_TEXT,
    SPAN_TRACE_ID_TEXT
};

static_assert(OUTCOME_COUNT <= 8, "a span has three bits for it");

enum { SPAN_IS_OPEN = 1, SPAN_WAS_SENT = 2, SPAN_HAS_BATCH = 4, SPAN_IS_PROXIED = 8, SPAN_HAS_ESTIMATES = 16 };

struct timed_span {
    union {
        struct {
            uint64_t start_ns, end_ns;
            union {
                uint64_t name_id; /* of a phase, lane or pause */
                uint64_t request_id, sequence_length;
            };
            uint64_t producer_id;
        };
        char text[TRACE_ID_DIGITS]; /* with no NUL if it is full */
    };
    union {
        uint32_t thread_id;
        uint32_t cached_tokens; /* of a whole request */
    };
    uint8_t kind;
    uint8_t outcome : 3, flags : 5;
    uint16_t preemptions;
    union {
        struct {
            uint32_t prompt_tokens, output_tokens;
        };
        struct {
            uint32_t prefill_tokens, decode_requests; /* of a step */
        };
    };
};

static inline bool span_is_text(const struct timed_span *span) {
    return span->kind >= SPAN_NAME_TEXT;
}
