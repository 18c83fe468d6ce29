#include "proxy/relay.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "proxy/connection.h"

enum { TICK_MS = 200 };

enum order { ORDER_RELAY, ORDER_DRAIN, ORDER_STOP };

struct relay {
    /* Between the two threads. */
    uv_thread_t thread;
    uv_async_t wake;
    enum order order;
    atomic_bool has_drained;
    uv_mutex_t ordering; /* guards the order, and keeps `wake` open while that is being sent */

    struct relay_settings settings;
    struct proxy_news *news;
    uv_loop_t loop;
    uv_timer_t ticker;
    uv_check_t after_relaying;
    uv_idle_t another_look;
    size_t pieces_before; /* this turn of the loop */
    uv_tcp_t listeners[LISTENERS_MAX];
    size_t listener_count;
    uint64_t draining_since_ns;
    struct books books;
    struct connections connections;
};

static void on_tick(uv_timer_t *ticker) {
    struct relay *relay = ticker->loop->data;
    struct connections *connections = &relay->connections;
    connections_tick(connections);
    if (connections->is_draining && monotonic_ns() - relay->draining_since_ns >= relay->settings.stop_timeout_ns)
        connections_close(connections);
    if (connections->all)
        return;
    uv_timer_stop(ticker);
    relay->has_drained = connections->is_draining;
}

static void keep_from_sleeping(uv_idle_t *idle) {
    (void)idle;
}

/* The pieces are read after a turn that has found no more to relay. */
static void on_relayed(uv_check_t *check) {
    struct relay *relay = check->loop->data;
    struct pieces *pieces = &relay->connections.pieces;
    if (pieces->count == relay->pieces_before)
        pieces_read(pieces);
    relay->pieces_before = pieces->count;
    if (pieces->count)
        uv_idle_start(&relay->another_look, keep_from_sleeping);
    else
        uv_idle_stop(&relay->another_look);
}

/* Out of descriptors, libuv turns the client away itself. */
static void on_connection(uv_stream_t *listener, int status) {
    struct relay *relay = listener->loop->data;
    if (status != 0)
        return;
    connections_accept(&relay->connections, listener);
    if (!uv_is_active((uv_handle_t *)&relay->ticker))
        uv_timer_start(&relay->ticker, on_tick, TICK_MS, TICK_MS);
}

static void stop_listening(struct relay *relay) {
    while (relay->listener_count)
        uv_close((uv_handle_t *)&relay->listeners[--relay->listener_count], NULL);
}

static void close_handles(struct relay *relay) {
    stop_listening(relay);
    connections_close(&relay->connections);
    uv_close((uv_handle_t *)&relay->ticker, NULL);
    uv_close((uv_handle_t *)&relay->after_relaying, NULL);
    uv_close((uv_handle_t *)&relay->another_look, NULL);
    uv_close((uv_handle_t *)&relay->wake, NULL);
}

static void on_order(uv_async_t *wake) {
    struct relay *relay = wake->loop->data;
    uv_mutex_lock(&relay->ordering);
    enum order order = relay->order;
    uv_mutex_unlock(&relay->ordering);
    if (order == ORDER_STOP) {
        close_handles(relay);
    } else if (order == ORDER_DRAIN && !relay->connections.is_draining) {
        stop_listening(relay);
        relay->connections.is_draining = true;
        relay->draining_since_ns = monotonic_ns();
        uv_timer_start(&relay->ticker, on_tick, 0, TICK_MS);
    }
}

static void run(void *context) {
    struct relay *relay = context;
    books_open(&relay->books, relay->settings.max_named_models, relay->news);
    uv_run(&relay->loop, UV_RUN_DEFAULT);
    books_close(&relay->books);
}

/* These return 0, or libuv's error. */
static int start_listening(struct relay *relay, struct listeners *listeners) {
    while (listeners->count) {
        uv_tcp_t *listener = &relay->listeners[relay->listener_count++];
        uv_tcp_init(&relay->loop, listener);
        int status = uv_tcp_open(listener, listeners->fds[--listeners->count]);
        if (!status)
            status = uv_listen((uv_stream_t *)listener, SOMAXCONN, on_connection);
        if (status)
            return status;
    }
    return 0;
}

static int start_thread(struct relay *relay, struct listeners *listeners) {
    int status = uv_async_init(&relay->loop, &relay->wake, on_order);
    if (status)
        return status;
    uv_timer_init(&relay->loop, &relay->ticker);
    uv_idle_init(&relay->loop, &relay->another_look);
    uv_check_init(&relay->loop, &relay->after_relaying);
    uv_check_start(&relay->after_relaying, on_relayed);
    status = start_listening(relay, listeners);
    if (!status)
        status = uv_thread_create(&relay->thread, run, relay);
    if (status) {
        close_handles(relay);
        uv_run(&relay->loop, UV_RUN_DEFAULT);
    }
    return status;
}

static int start_loop(struct relay *relay, struct listeners *listeners) {
    int status = uv_loop_init(&relay->loop);
    if (status)
        return status;
    relay->loop.data = relay;
    status = start_thread(relay, listeners);
    if (status)
        uv_loop_close(&relay->loop);
    return status;
}

struct relay *relay_start(struct listeners *listeners, struct upstream *upstream, struct relay_settings settings,
                          struct proxy_news *news, const char **problem) {
    struct relay *relay = alloc_zeroed(sizeof *relay);
    relay->settings = settings;
    relay->news = news;
    relay->ordering = (uv_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    relay->connections.loop = &relay->loop;
    relay->connections.upstream = upstream;
    relay->connections.books = &relay->books;
    int status = start_loop(relay, listeners);
    if (!status)
        return relay;
    *problem = uv_strerror(status);
    free(relay);
    return NULL;
}

static void send_order(struct relay *relay, enum order order) {
    uv_mutex_lock(&relay->ordering);
    relay->order = order;
    uv_async_send(&relay->wake);
    uv_mutex_unlock(&relay->ordering);
}

void relay_drain(struct relay *relay) {
    send_order(relay, ORDER_DRAIN);
}

bool relay_has_drained(const struct relay *relay) {
    return relay->has_drained;
}

void relay_stop(struct relay *relay) {
    send_order(relay, ORDER_STOP);
    uv_thread_join(&relay->thread);
    uv_loop_close(&relay->loop);
    free(relay);
}
