/* What engines tell of requests to whoever makes spans of them. */
#pragma once

#include "explain/explained.h"

struct model;

struct request_watcher {
    /* Told once of each request that has been explained, be it ended or sent on. It may give that a span. */
    void (*on_explained)(struct request_watcher *watcher, const struct model *model, struct explained *request);
    /* A process on this host has taken over the request that began and was sent at these times. */
    void (*on_received)(struct request_watcher *watcher, uint64_t begin_ns, uint64_t sent_ns);
};
