/* Who a request is. Its name may come at any time, even after it has been blamed for another's delay,
 * so all that refer to the request share this. */
#pragma once

#include "base/alloc.h"
#include "event/event.h"

enum { MOST_EARLIER_SERIALS = 3 };
enum { TRACE_IS_SAMPLED = 1 }; /* among the trace flags */

struct identity {
    uint64_t serial;                                /* among all that this daemon has seen, from 1 */
    uint64_t earlier_serials[MOST_EARLIER_SERIALS]; /* of the legs that were joined to it, and then zeros */
    uint32_t references;
    uint32_t uncached_tokens;           /* of its prompt, as last noted */
    char trace_id[TRACE_ID_DIGITS + 1]; /* empty for none */
    uint8_t trace_flags;                /* W3C's, from the caller */
    uint64_t parent_id;                 /* the caller's span; 0 if it gave no traceparent */
    uint64_t span_id;                   /* ours; 0 unless the request has ended and is exported as a span */
    char *name;                         /* safe to show: see engine/request_name.h; NULL for none */
};

struct identity *identity_new(uint64_t serial);

bool identity_has_serial(const struct identity *identity, uint64_t serial);

/* Takes what it lacks from a leg that came before it, and answers to that leg's serials too. */
void identity_join(struct identity *identity, const struct identity *earlier);

/* These two take NULL. */

static inline struct identity *identity_keep(struct identity *identity) {
    if (identity)
        identity->references++;
    return identity;
}

void identity_drop(struct identity *identity);
