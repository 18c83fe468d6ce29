/* The shape that every format's output takes. It comes piece by piece, so that a large one needs little
 * memory and the loop can drain and answer between pieces. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>

struct body {
    /* Does a fraction of a millisecond's work, and appends a few KiB or nothing. Returns false once
     * there is nothing more. */
    bool (*next)(struct body *body, struct buffer *out);
    void (*destroy)(struct body *body);
};

/* Appends all of a body and destroys it. */
static inline void body_collect(struct body *body, struct buffer *out) {
    while (body->next(body, out))
        continue;
    body->destroy(body);
}
