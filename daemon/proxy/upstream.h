/* The server behind the proxy: finding its addresses, and connecting to it. */
#pragma once

#include "base/address.h"
#include "base/buffer.h"

#include <uv.h>

enum { UPSTREAM_ADDRESSES = 8 };

struct upstream {
    struct place place;
    union address addresses[UPSTREAM_ADDRESSES];
    size_t count;
    size_t preferred; /* the one that answered last */
    uv_getaddrinfo_t lookup;
    bool is_looking_up;
    uint64_t looked_up_ns;
};

/* `address` must outlive it. Returns NULL, or why the address was not found. It may wait for a name server. */
const char *upstream_find(struct upstream *upstream, const char *address);

/* Whether a connection to it would come to this listening socket. */
bool upstream_is(const struct upstream *upstream, int listener);

/* Gets a connected socket, or -1 and an errno. */
typedef void dial_callback(void *context, int fd, int error);

struct dial;

/* Tries each address in turn. The callback may come before this returns. `*dial` is NULL by the time
 * that it does, and until then may be given to upstream_hang_up, after which it never comes. */
void upstream_dial(struct upstream *upstream, uv_loop_t *loop, struct dial **dial, dial_callback *callback,
                   void *context);
void upstream_hang_up(struct dial **dial);
