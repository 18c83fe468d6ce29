#include "otlp/transfers.h"

#include "base/alloc.h"

struct watched_socket {
    uv_poll_t poll;
    curl_socket_t fd;
    struct transfers *transfers;
};

static void act(struct transfers *transfers, curl_socket_t fd, int events) {
    int count;
    libcurl.multi_socket_action(transfers->multi, fd, events, &count);
    for (CURLMsg *message; (message = libcurl.multi_info_read(transfers->multi, &count));) {
        char *private;
        libcurl.easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &private);
        struct transfer *transfer = (void *)private;
        CURLcode result = message->data.result;
        transfer_cancel(transfers, transfer);
        transfer->on_done(transfer, result);
    }
}

static void on_ready(uv_poll_t *poll, int status, int events) {
    const struct watched_socket *watched = poll->data;
    int flags = (events & UV_READABLE ? CURL_CSELECT_IN : 0) | (events & UV_WRITABLE ? CURL_CSELECT_OUT : 0);
    /* On an error libcurl must still read, since a server may answer and then reset the connection. */
    act(watched->transfers, watched->fd, status < 0 ? CURL_CSELECT_IN | CURL_CSELECT_OUT : flags);
}

static void on_socket_closed(uv_handle_t *poll) {
    free(poll->data);
}

static struct watched_socket *watch(struct transfers *transfers, curl_socket_t fd) {
    struct watched_socket *watched = alloc_zeroed(sizeof *watched);
    if (uv_poll_init_socket(transfers->timer.loop, &watched->poll, fd) != 0) {
        free(watched);
        return NULL;
    }
    watched->poll.data = watched;
    watched->fd = fd;
    watched->transfers = transfers;
    libcurl.multi_assign(transfers->multi, fd, watched);
    return watched;
}

/* A socket that cannot be watched leaves its transfer to time out. */
static int on_socket_change(CURL *easy, curl_socket_t fd, int wanted, void *transfers, void *known) {
    (void)easy;
    struct watched_socket *watched = known || wanted == CURL_POLL_REMOVE ? known : watch(transfers, fd);
    int events = (wanted & CURL_POLL_IN ? UV_READABLE : 0) | (wanted & CURL_POLL_OUT ? UV_WRITABLE : 0);
    if (watched && wanted == CURL_POLL_REMOVE)
        uv_close((uv_handle_t *)&watched->poll, on_socket_closed);
    else if (watched)
        uv_poll_start(&watched->poll, events, on_ready);
    return 0;
}

static void on_timer(uv_timer_t *timer) {
    act(timer->data, CURL_SOCKET_TIMEOUT, 0);
}

/* Never 0 ms: libuv would run such timers one after another, with no turn for anything else. */
static int on_timer_change(CURLM *multi, long ms, void *data) {
    (void)multi;
    struct transfers *transfers = data;
    if (ms < 0)
        uv_timer_stop(&transfers->timer);
    else
        uv_timer_start(&transfers->timer, on_timer, ms ? (uint64_t)ms : 1, 0);
    return 0;
}

void transfers_start(struct transfers *transfers, uv_loop_t *loop) {
    uv_timer_init(loop, &transfers->timer);
    transfers->timer.data = transfers;
    transfers->multi = must(libcurl.multi_init());
    libcurl.multi_setopt(transfers->multi, CURLMOPT_SOCKETFUNCTION, on_socket_change);
    libcurl.multi_setopt(transfers->multi, CURLMOPT_SOCKETDATA, transfers);
    libcurl.multi_setopt(transfers->multi, CURLMOPT_TIMERFUNCTION, on_timer_change);
    libcurl.multi_setopt(transfers->multi, CURLMOPT_TIMERDATA, transfers);
}

void transfers_stop(struct transfers *transfers) {
    libcurl.multi_cleanup(transfers->multi);
    uv_close((uv_handle_t *)&transfers->timer, NULL);
}

void transfer_begin(struct transfers *transfers, struct transfer *transfer) {
    libcurl.easy_setopt(transfer->easy, CURLOPT_PRIVATE, transfer);
    libcurl.easy_setopt(transfer->easy, CURLOPT_NOSIGNAL, 1L);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    /* Without this, a timeout waits for the thread that looks up the name, and the loop with it. */
    libcurl.easy_setopt(transfer->easy, CURLOPT_QUICK_EXIT, 1L);
#endif
    if (libcurl.multi_add_handle(transfers->multi, transfer->easy) != CURLM_OK)
        out_of_memory();
}

void transfer_cancel(struct transfers *transfers, struct transfer *transfer) {
    libcurl.multi_remove_handle(transfers->multi, transfer->easy);
}
