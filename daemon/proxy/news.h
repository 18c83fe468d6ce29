/* What the user should hear of. The relay's thread only notes it, since a write to a log could block. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

/* Why something was passed on without being understood. */
enum unread {
    UNREAD_TLS,
    UNREAD_HTTP2,
    UNREAD_UPGRADE,
    UNREAD_REQUEST,
    UNREAD_REPLY,
    UNREAD_ENCODING,
    UNREAD_PIPELINE,
    UNREAD_COUNT
};

extern const char *const UNREAD_NAMES[UNREAD_COUNT];

struct proxy_news {
    atomic_bool has_met[UNREAD_COUNT];
    atomic_bool has_met_model_limit;
    atomic_int connect_error;            /* the errno of the latest attempt, or 0 */
    const char *_Atomic recording_error; /* a constant, or NULL */
};
