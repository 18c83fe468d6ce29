/* libmicrohttpd, run on the daemon's own loop. */
#pragma once

#include "http/access.h"
#include "http/connections.h"
#include "http/reply.h"
#include "service/pipeline.h"

struct http_settings {
    const char *listen;
    struct access_settings access;
    struct connection_limits limits;
    uint64_t max_header_bytes, max_native_buckets;
};

option_parser http_parse_header_size; /* uint64_t */

struct http_server {
    const struct http_settings *settings;
    struct MHD_Daemon *daemon;
    struct replies replies;
    struct streams *streams;
    struct access access;
    struct listeners listeners;
    struct connections connections;
    struct buffer address;   /* as bound */
    char library_error[256]; /* the first that it reported */
    uv_poll_t watcher;
    uv_timer_t timer;
    uv_idle_t backlog;
};

/* Returns false, with the reason in `error`, and then needs no http_stop. */
bool http_start(struct http_server *server, uv_loop_t *loop, const struct http_settings *settings,
                struct pipeline *pipeline, struct buffer *error);

/* Has it look soon for replies that can go on. It takes an http_server. */
void http_wake(void *server);

/* For SIGHUP. */
void http_reload(struct http_server *server);

/* Closes every connection. `server` must outlast the loop. */
void http_stop(struct http_server *server);
