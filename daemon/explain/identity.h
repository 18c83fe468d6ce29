/* Who a request is. Its name may come at any time, even after it has been blamed for another's delay,
 * so all that refer to the request share this. */
#pragma once

#include "base/alloc.h"
#include "event/event.h"

struct identity {
    uint64_t serial; /* among all that this daemon has seen, from 1 */
    uint32_t references;
    uint32_t uncached_tokens;           /* of its prompt, as last noted */
    char trace_id[TRACE_ID_DIGITS + 1]; /* empty for none */
    char *name;                         /* safe to show: see engine/request_name.h; NULL for none */
};

static inline struct identity *identity_new(uint64_t serial) {
    struct identity *identity = must(malloc(sizeof *identity));
    *identity = (struct identity){.serial = serial, .references = 1};
    return identity;
}

/* These two take NULL. */

static inline struct identity *identity_keep(struct identity *identity) {
    if (identity)
        identity->references++;
    return identity;
}

void identity_drop(struct identity *identity);
