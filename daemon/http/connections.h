/* Who gets a connection, and for how long.
 *
 * libmicrohttpd could accept for itself, but its timeout starts again with every byte, and at its
 * limit it stops accepting, so a few idle clients could keep out scrapes and health checks. Here a
 * request has a deadline, and a newcomer takes the place of whoever has been idle longest. */
#pragma once

#include "base/listener.h"

#include <uv.h>

struct connection_limits {
    uint64_t max_connections, request_timeout_ns;
};

struct connection {
    int fd;
    enum connection_state {
        CONNECTION_RECEIVING, /* new, or part of the way through a request */
        CONNECTION_ANSWERING,
        CONNECTION_IDLE,   /* kept alive after an answer */
        CONNECTION_CLOSING /* shut down, which the library has yet to notice */
    } state;
    uint64_t since_ms; /* when it joined its queue */
    struct connection *prev, *next;
};

/* Takes over an accepted socket, which may be the first of several in this turn of the loop. */
typedef void connection_taker(void *data, int fd, const struct sockaddr *peer, socklen_t peer_size, bool is_first);

struct connections {
    const struct connection_limits *limits;
    connection_taker *take;
    void *take_data;
    struct connection *waiting, *answering; /* two queues, oldest first */
    size_t count;                           /* in both */
    uv_poll_t watchers[LISTENERS_MAX];
    size_t watcher_count;
    uv_timer_t deadline, pause;
};

/* Set the first three fields beforehand. `connections` must outlast the loop. */
void connections_start(struct connections *connections, uv_loop_t *loop, const struct listeners *listeners);
void connections_stop(struct connections *connections);

/* A connection's life, as the library reports it. */
void connection_opened(struct connections *connections, struct connection *connection, int fd);
void connection_request_began(struct connection *connection);
void connection_request_arrived(struct connections *connections, struct connection *connection);
void connection_answered(struct connections *connections, struct connection *connection);
void connection_closed(struct connections *connections, struct connection *connection);
