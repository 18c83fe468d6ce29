/* What a trace lacks of the time that it covers. */
#pragma once

#include "base/buffer.h"
#include "recorder/span_pool.h"

/* The recorder's queues, and its logged events. */
enum { CUT_LOGS = QUEUE_COUNT, CUT_KINDS };

enum cut_limit { LIMIT_RECORDER_MEMORY, LIMIT_DUMP_SIZE };

/* All zeros has none. */
struct cuts {
    struct cut {
        uint64_t until_ns; /* the latest end of what is missing, or 0 */
        enum cut_limit limit;
    } of[CUT_KINDS];
};

void cuts_note(struct cuts *cuts, int kind, uint64_t end_ns, enum cut_limit limit);

/* Events that show them in a viewer, each after a comma. */
void cuts_add_events(const struct cuts *cuts, struct buffer *out, uint64_t zero_ns);

/* A JSON array. */
void cuts_add_list(const struct cuts *cuts, struct buffer *out);

/* No less than those two can write together. */
size_t cuts_most_bytes(void);
