#include "http/server.h"

#include "base/alloc.h"
#include "http/routes.h"
#include "http/streams.h"

#include <limits.h>

enum { MIN_HEADER_BYTES = 1 << 10, MAX_HEADER_BYTES = 1 << 20, MIN_CONNECTION_MEMORY_BYTES = 32 << 10 };
enum { STALLED_ANSWER_SECONDS = 10, MAX_INDEXED_PARAMETERS = 32 };
#define TLS_PRIORITIES "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"

struct client {
    struct connection connection;
    struct buffer query; /* of the current request, as it was sent */
    bool headers_seen;
};

const char *http_parse_header_size(const struct option_spec *spec, const char *text, void *field) {
    const uint64_t *bytes = field;
    bool good = !option_bytes(spec, text, field) && *bytes >= MIN_HEADER_BYTES && *bytes <= MAX_HEADER_BYTES;
    return good ? NULL : "a size from 1K to 1M";
}

static struct client *client_of(struct MHD_Connection *connection) {
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static void on_connection(void *data, struct MHD_Connection *connection, void **context,
                          enum MHD_ConnectionNotificationCode code) {
    struct http_server *server = data;
    struct client *client = *context;
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        client = alloc_zeroed(sizeof *client);
        *context = client;
        connection_opened(&server->connections, &client->connection,
                          MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);
    } else if (client) {
        connection_closed(&server->connections, &client->connection);
        buffer_free(&client->query);
        free(client);
        *context = NULL;
    }
}

/* The library indexes each parameter in the connection's memory, and never answers if that runs out,
 * as a long list of names makes it. Such a list is read from our copy, so the library's is cut short. */
static void shorten_indexed_query(char *query) {
    char *separator = query;
    for (int count = 0; count < MAX_INDEXED_PARAMETERS && separator; count++)
        separator = *separator ? strchr(separator + 1, '&') : NULL;
    if (separator)
        *separator = '\0';
}

/* Returns what the request's other callbacks are given. */
static void *on_request_line(void *data, const char *target, struct MHD_Connection *connection) {
    (void)data;
    struct client *client = client_of(connection);
    char *mark = target ? strchr(target, '?') : NULL;
    client->headers_seen = false;
    client->query.size = 0;
    buffer_add_text(&client->query, mark ? mark + 1 : "");
    if (mark)
        shorten_indexed_query(mark + 1);
    connection_request_began(&client->connection);
    return client;
}

/* The library calls once for the headers and again when the request is whole. An answer to the
 * first call closes the connection, which is right for a request that is not to be read to its end. */
static enum MHD_Result on_request(void *data, struct MHD_Connection *connection, const char *path, const char *method,
                                  const char *version, const char *upload, size_t *upload_size,
                                  void **context) { /* NOLINT(readability-non-const-parameter) */
    (void)version;
    (void)upload;
    struct http_server *server = data;
    struct client *client = *context;
    bool is_head = strcmp(method, MHD_HTTP_METHOD_HEAD) == 0;
    if (*upload_size) {
        *upload_size = 0; /* the body of a GET means nothing, and the deadline bounds it */
        return MHD_YES;
    }
    if (client->headers_seen) {
        connection_request_arrived(&server->connections, &client->connection);
        struct routes routes = {&server->replies, server->streams, &server->access,
                                server->settings->max_native_buckets};
        return routes_answer(&routes, &(struct http_request){connection, path, buffer_text(&client->query), is_head});
    }
    client->headers_seen = true;
    if (MHD_get_connection_info(connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)->header_size >
        server->settings->max_header_bytes)
        return reply_text(connection, MHD_HTTP_REQUEST_HEADER_FIELDS_TOO_LARGE,
                          "the headers are larger than --max-header-size\n");
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && !is_head)
        return reply_text(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "only GET and HEAD are allowed\n");
    return MHD_YES;
}

/* Headers too large for its memory are refused by the library itself, so they are counted here. */
static void on_answered(void *data, struct MHD_Connection *connection, void **context,
                        enum MHD_RequestTerminationCode code) {
    (void)context;
    struct http_server *server = data;
    const union MHD_ConnectionInfo *info = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_HTTP_STATUS);
    if (info && info->http_status == MHD_HTTP_REQUEST_HEADER_FIELDS_TOO_LARGE)
        loss_count(LOSS_HTTP_HEADER_SIZE, 1, NULL, NULL);
    if (code == MHD_REQUEST_TERMINATED_COMPLETED_OK)
        connection_answered(&server->connections, &client_of(connection)->connection);
}

/* Kept to explain a start that fails. The rest is about clients' mistakes, which they are told of. */
__attribute__((format(printf, 2, 0))) static void on_library_error(void *data, const char *format, va_list arguments) {
    struct http_server *server = data;
    if (*server->library_error)
        return;
    vsnprintf(server->library_error, sizeof server->library_error, format, arguments);
    server->library_error[strcspn(server->library_error, "\n")] = '\0';
}

static void run(struct http_server *server);
static void on_timer(uv_timer_t *timer) {
    run(timer->data);
}
static void on_backlog(uv_idle_t *idle) {
    run(idle->data);
}

void http_wake(void *server) {
    uv_idle_start(&((struct http_server *)server)->backlog, on_backlog);
}

static void on_readable(uv_poll_t *watcher, int status, int events) {
    (void)status;
    (void)events;
    run(watcher->data);
}

/* One round, in which each connection gets one read or write. When there is more to do, it comes
 * back through the loop, so that draining has its turn. */
static void go_round(struct http_server *server) {
    MHD_UNSIGNED_LONG_LONG wait_ms = 0;
    MHD_run(server->daemon);
    bool timed = MHD_get_timeout(server->daemon, &wait_ms) == MHD_YES;
    if ((timed && !wait_ms) || server->replies.waiting)
        uv_idle_start(&server->backlog, on_backlog);
    else
        uv_idle_stop(&server->backlog);
    if (timed && wait_ms)
        uv_timer_start(&server->timer, on_timer, wait_ms, 0);
    else
        uv_timer_stop(&server->timer);
}

static void run(struct http_server *server) {
    replies_begin_round(&server->replies);
    go_round(server);
}

static void take_connection(void *data, int fd, const struct sockaddr *peer, socklen_t peer_size, bool is_first) {
    struct http_server *server = data;
    MHD_add_connection(server->daemon, fd, peer, peer_size); /* closes it on failure */
    /* Those accepted together share one round's time for rendering. */
    if (is_first)
        replies_begin_round(&server->replies);
    go_round(server);
}

static bool start_library(struct http_server *server, struct buffer *error) {
    const struct http_settings *settings = server->settings;
    struct access *access = &server->access;
    bool tls = access->tls_cert.text.size != 0;
    /* The headers share a connection's memory with their index, and with the reply's headers. */
    size_t memory_bytes = 2 * settings->max_header_bytes;
    if (memory_bytes < MIN_CONNECTION_MEMORY_BYTES)
        memory_bytes = MIN_CONNECTION_MEMORY_BYTES;
    /* The library's timeout is for a client that stops reading, and must not cut a request short. */
    uint64_t idle_seconds = settings->limits.request_timeout_ns / NS_PER_SECOND + 2;
    if (idle_seconds < STALLED_ANSWER_SECONDS)
        idle_seconds = STALLED_ANSWER_SECONDS;
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_CONNECTION_LIMIT, INT_MAX, NULL}, /* connections.c keeps the limit */
        {MHD_OPTION_CONNECTION_TIMEOUT, (intptr_t)(idle_seconds < INT_MAX ? idle_seconds : INT_MAX), NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, (intptr_t)memory_bytes, NULL},
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, server},
        {MHD_OPTION_URI_LOG_CALLBACK, (intptr_t)on_request_line, server},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_answered, server},
        {tls ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, buffer_text(&access->tls_cert.text)},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, buffer_text(&access->tls_key.text)},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES},
        {MHD_OPTION_END, 0, NULL},
    };
    unsigned flags = MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME | MHD_USE_ERROR_LOG;
    server->daemon =
        MHD_start_daemon(flags | (tls ? MHD_USE_TLS : 0), 0, NULL, NULL, on_request, server, MHD_OPTION_EXTERNAL_LOGGER,
                         on_library_error, server, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    if (!server->daemon)
        buffer_printf(error, "cannot serve %s: %s", tls ? "HTTPS with this --tls-cert and --tls-key" : "HTTP",
                      server->library_error);
    return server->daemon != NULL;
}

static void release(struct http_server *server) {
    listeners_close(&server->listeners);
    replies_free(&server->replies);
    access_free(&server->access);
    buffer_free(&server->address);
}

bool http_start(struct http_server *server, uv_loop_t *loop, const struct http_settings *settings,
                struct pipeline *pipeline, struct buffer *error) {
    *server = (struct http_server){
        .settings = settings,
        .replies.pipeline = pipeline,
        .connections = {.limits = &settings->limits,

                        .take = take_connection,
                        .take_data = server},
    };
    if (!access_load(&server->access, &settings->access, error) ||
        !listeners_open(&server->listeners, "--listen", settings->listen, error) || !start_library(server, error)) {
        release(server);
        return false;
    }
    listeners_describe(&server->listeners, &server->address);
    if (!server->access.token.text.size && listeners_reach_beyond_loopback(&server->listeners))
        LOG(LOG_LEVEL_WARN,
            "serving beyond loopback with no token: whoever can connect can read everything; see --token-file",
            LOG_TEXT("address", buffer_text(&server->address)));
    if (server->access.token.text.size && settings->access.are_metrics_public)
        LOG(LOG_LEVEL_INFO, "--public-metrics: whoever can connect can read /metrics, without exemplars");

    uv_poll_init(loop, &server->watcher, MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd);
    uv_timer_init(loop, &server->timer);
    uv_idle_init(loop, &server->backlog);
    server->watcher.data = server->timer.data = server->backlog.data = server;
    uv_poll_start(&server->watcher, UV_READABLE, on_readable);
    connections_start(&server->connections, loop, &server->listeners);
    server->streams = streams_start(loop, &server->replies, http_wake, server);
    return true;
}

void http_reload(struct http_server *server) {
    secret_reload(&server->access.token, server->timer.loop);
}

void http_stop(struct http_server *server) {
    replies_stop(&server->replies);
    MHD_run(server->daemon);
    streams_stop(server->streams);
    uv_close((uv_handle_t *)&server->watcher, NULL);
    uv_close((uv_handle_t *)&server->timer, NULL);
    uv_close((uv_handle_t *)&server->backlog, NULL);
    MHD_stop_daemon(server->daemon);
    connections_stop(&server->connections);
    release(server);
}
