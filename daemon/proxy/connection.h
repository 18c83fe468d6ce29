/* Relays one client's bytes to a connection of its own to the server, and back.
 *
 * Each piece is sent on before anything reads it. What the receiver cannot take at once waits here, and
 * meanwhile no more is read, so a connection holds at most one piece each way. */
#pragma once

#include "proxy/pieces.h"
#include "proxy/upstream.h"

/* What the connections share. */
struct connections {
    uv_loop_t *loop;
    struct upstream *upstream;
    struct books *books;
    struct connection *all;
    bool is_draining;     /* each closes as soon as it is between requests */
    struct pieces pieces; /* for the caller to read when there is no more to relay */
};

/* For a listener that has a connection waiting. */
void connections_accept(struct connections *connections, uv_stream_t *listener);

/* Call it several times a second, while there are any. */
void connections_tick(struct connections *connections);

void connections_close(struct connections *connections);
