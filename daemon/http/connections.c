#include "http/connections.h"

#include "base/clock.h"
#include "catalog/loss.h"

#include "base/containers.h"
#include <errno.h>
#include <unistd.h>

enum { ACCEPT_PAUSE_MS = 100, ACCEPTS_PER_TURN = 64 };

static uint64_t timeout_ms(const struct connections *connections) {
    return (connections->limits->request_timeout_ns + NS_PER_MS - 1) / NS_PER_MS;
}

static uint64_t now_ms(void) {
    return monotonic_ns() / NS_PER_MS;
}

static bool is_overdue(const struct connections *connections, const struct connection *connection) {
    return connection && now_ms() - connection->since_ms >= timeout_ms(connections);
}

static struct connection **queue_of(struct connections *connections, const struct connection *connection) {
    return connection->state == CONNECTION_ANSWERING ? &connections->answering : &connections->waiting;
}

/* Returns false if it had left for good already. */
static bool leave_queue(struct connections *connections, struct connection *connection) {
    if (connection->state == CONNECTION_CLOSING)
        return false;
    struct connection **queue = queue_of(connections, connection);
    DL_DELETE(*queue, connection);
    connections->count--;
    connection->state = CONNECTION_CLOSING;
    return true;
}

/* The descriptor is the library's to close, which it does when it finds the socket dead. */
static void hang_up(struct connections *connections, struct connection *connection) {
    leave_queue(connections, connection);
    shutdown(connection->fd, SHUT_RDWR);
}

static void on_deadline(uv_timer_t *timer) {
    struct connections *connections = timer->data;
    while (is_overdue(connections, connections->waiting)) {
        if (connections->waiting->state == CONNECTION_RECEIVING)
            loss_count(LOSS_HTTP_TIMEOUT, 1, NULL, NULL);
        hang_up(connections, connections->waiting);
    }
    if (!connections->waiting)
        return;
    uint64_t due_ms = connections->waiting->since_ms + timeout_ms(connections);
    uint64_t at_ms = now_ms();
    uv_timer_start(timer, on_deadline, due_ms > at_ms ? due_ms - at_ms : 1, 0);
}

static void join_queue(struct connections *connections, struct connection *connection, enum connection_state state) {
    connection->state = state;
    connection->since_ms = now_ms();
    struct connection **queue = queue_of(connections, connection);
    DL_APPEND(*queue, connection);
    connections->count++;
    if (connections->waiting && !uv_is_active((uv_handle_t *)&connections->deadline))
        uv_timer_start(&connections->deadline, on_deadline, timeout_ms(connections), 0);
}

void connection_opened(struct connections *connections, struct connection *connection, int fd) {
    connection->fd = fd;
    join_queue(connections, connection, CONNECTION_RECEIVING);
}

void connection_request_began(struct connection *connection) {
    if (connection->state == CONNECTION_IDLE)
        connection->state = CONNECTION_RECEIVING;
}

void connection_request_arrived(struct connections *connections, struct connection *connection) {
    if (leave_queue(connections, connection))
        join_queue(connections, connection, CONNECTION_ANSWERING);
}

void connection_answered(struct connections *connections, struct connection *connection) {
    if (leave_queue(connections, connection))
        join_queue(connections, connection, CONNECTION_IDLE);
}

void connection_closed(struct connections *connections, struct connection *connection) {
    leave_queue(connections, connection);
}

/* An answer gives way only once it has run for longer than any scrape should, as a stream does. */
static bool make_room(struct connections *connections) {
    struct connection *oldest = connections->waiting;
    if (!oldest && is_overdue(connections, connections->answering))
        oldest = connections->answering;
    if (oldest)
        hang_up(connections, oldest);
    return oldest != NULL;
}

static void on_pause_end(uv_timer_t *timer);

/* Returns whether there may be another. */
static bool accept_one(uv_poll_t *watcher, bool is_first) {
    struct connections *connections = watcher->data;
    struct sockaddr_storage peer;
    socklen_t peer_size = sizeof peer;
    int listener = -1;
    uv_fileno((uv_handle_t *)watcher, &listener);
    int fd = accept4(listener, (struct sockaddr *)&peer, &peer_size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) {
        if (errno != EMFILE && errno != ENFILE && errno != ENOBUFS && errno != ENOMEM)
            return false;
        /* The client stays in the kernel's queue, so watching on would spin. */
        loss_count(LOSS_HTTP_DESCRIPTORS, 1, NULL, NULL);
        uv_poll_stop(watcher);
        uv_timer_start(&connections->pause, on_pause_end, ACCEPT_PAUSE_MS, 0);
        return false;
    }
    bool full = connections->count >= connections->limits->max_connections;
    if (full)
        loss_count(LOSS_HTTP_CONNECTIONS, 1, NULL, NULL);
    if (full && !make_room(connections))
        close(fd);
    else
        connections->take(connections->take_data, fd, (struct sockaddr *)&peer, peer_size, is_first);
    return true;
}

/* Many in a turn, or a health check would wait a turn for each client ahead of it. The taker reads each
 * newcomer's request before the next one can take its place. */
static void on_acceptable(uv_poll_t *watcher, int status, int events) {
    (void)status;
    (void)events;
    for (int accepted = 0; accepted < ACCEPTS_PER_TURN && accept_one(watcher, accepted == 0); accepted++)
        continue;
}

static void watch(struct connections *connections) {
    for (size_t i = 0; i < connections->watcher_count; i++)
        uv_poll_start(&connections->watchers[i], UV_READABLE, on_acceptable);
}

static void on_pause_end(uv_timer_t *timer) {
    watch(timer->data);
}

void connections_start(struct connections *connections, uv_loop_t *loop, const struct listeners *listeners) {
    uv_timer_init(loop, &connections->deadline);
    uv_timer_init(loop, &connections->pause);
    connections->deadline.data = connections->pause.data = connections;
    connections->watcher_count = listeners->count;
    for (size_t i = 0; i < listeners->count; i++) {
        uv_poll_init(loop, &connections->watchers[i], listeners->fds[i]);
        connections->watchers[i].data = connections;
    }
    watch(connections);
}

void connections_stop(struct connections *connections) {
    for (size_t i = 0; i < connections->watcher_count; i++)
        uv_close((uv_handle_t *)&connections->watchers[i], NULL);
    uv_close((uv_handle_t *)&connections->deadline, NULL);
    uv_close((uv_handle_t *)&connections->pause, NULL);
}
