/* What the user should hear of. The relay's thread only notes it, since a write to a log could block. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

/* Why something was passed on without being understood. */
enum unmeasured {
    UNMEASURED_TLS,
    UNMEASURED_HTTP2,
    UNMEASURED_UPGRADE,
    UNMEASURED_REQUEST,
    UNMEASURED_REPLY,
    UNMEASURED_ENCODING,
    UNMEASURED_PIPELINE,
    UNMEASURED_COUNT
};

extern const char *const UNMEASURED_NAMES[UNMEASURED_COUNT];

struct proxy_news {
    atomic_bool has_met[UNMEASURED_COUNT];
    atomic_bool has_met_model_limit;
    atomic_int connect_error;            /* the errno of the latest attempt, or 0 */
    const char *_Atomic recording_error; /* a constant, or NULL */
};
