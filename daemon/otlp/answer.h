/* What a receiver's reply means, by the OTLP specification. */
#pragma once

#include "base/buffer.h"

#include <stdint.h>

enum batch_verdict { BATCH_ACCEPTED, BATCH_REFUSED, BATCH_TO_RETRY };

struct answer {
    enum batch_verdict verdict;
    uint64_t rejected;     /* of the points or spans of a batch that was accepted */
    struct buffer message; /* for the caller to free; any bytes; empty if all is well */
};

/* `type` is the Content-Type, or NULL. */
struct answer answer_read(long status, const char *type, const struct buffer *body);
