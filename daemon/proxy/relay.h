/* The proxy's loop. It has a thread of its own, so that nothing else that the tool waits for can delay a byte. */
#pragma once

#include "base/listener.h"
#include "proxy/news.h"
#include "proxy/upstream.h"

struct relay_settings {
    uint64_t max_named_models;
    uint64_t stop_timeout_ns;
};

struct relay;

/* Takes over the listeners' sockets. It records on the channel that the environment names, which must not
 * change afterwards. The other arguments must outlive it. Returns NULL with the reason in `*problem`. */
struct relay *relay_start(struct listeners *listeners, struct upstream *upstream, struct relay_settings settings,
                          struct proxy_news *news, const char **problem);

/* Takes no more connections, and stops once those that it has are between requests, or `stop_timeout_ns` have passed.
 */
void relay_drain(struct relay *relay);

bool relay_has_drained(const struct relay *relay);

/* Cuts whatever is left, and frees it. */
void relay_stop(struct relay *relay);
