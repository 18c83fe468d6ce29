#include "service.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/version.h"
#include "export/beat.h"
#include "export/snapshot.h"

#include <errno.h>
#include <inttypes.h>
#include <systemd/sd-daemon.h>

/* What systemd is asked to allow, beyond the linger, for the final snapshot and the way out. */
enum { STOP_MARGIN_US = 10 * 1000 * 1000 };

static const int SIGNALS[] = {SIGTERM, SIGINT, SIGHUP};

struct service {
    const struct service_settings *settings;
    struct http_server *http;
    uv_signal_t signals[COUNT_OF(SIGNALS)];
    uv_timer_t watchdog, linger;
    bool stopping;
};

static void on_linger_end(uv_timer_t *timer) {
    uv_stop(timer->loop);
}

/* Only the first SIGTERM lingers: whoever sends a second, or presses Ctrl-C, does not want to wait. */
static void stop(struct service *service, int signal_number) {
    uint64_t linger_ns = signal_number == SIGTERM && !service->stopping ? service->settings->linger_ns : 0;
    if (!service->stopping) {
        sd_notifyf(false, "STOPPING=1\nSTATUS=Stopping\nEXTEND_TIMEOUT_USEC=%" PRIu64,
                   linger_ns / 1000 + STOP_MARGIN_US);
        LOG(LOG_LEVEL_INFO, "stopping", LOG_NUMBER(linger_ns ? "linger_seconds" : NULL, ns_to_seconds(linger_ns)));
    }
    service->stopping = true;
    if (linger_ns)
        uv_timer_start(&service->linger, on_linger_end, linger_ns / NS_PER_MS, 0);
    else
        uv_stop(service->linger.loop);
}

static void on_signal(uv_signal_t *handle, int number) {
    struct service *service = handle->data;
    if (number != SIGHUP) {
        stop(service, number);
        return;
    }
    log_reopen();
    http_reload(service->http);
}

/* From the loop, so that the pings end when draining and serving do, and for no other reason. */
static void on_watchdog(uv_timer_t *timer) {
    (void)timer;
    sd_notify(false, "WATCHDOG=1");
}

static void start_handles(struct service *service, uv_loop_t *loop) {
    uint64_t period_us;
    for (size_t i = 0; i < COUNT_OF(SIGNALS); i++) {
        uv_signal_init(loop, &service->signals[i]);
        service->signals[i].data = service;
        uv_signal_start(&service->signals[i], on_signal, SIGNALS[i]);
    }
    uv_timer_init(loop, &service->linger);
    uv_timer_init(loop, &service->watchdog);
    if (sd_watchdog_enabled(false, &period_us) > 0)
        uv_timer_start(&service->watchdog, on_watchdog, 0, period_us / 1000 / 3 + 1);
}

static void close_handles(struct service *service) {
    for (size_t i = 0; i < COUNT_OF(SIGNALS); i++) {
        uv_close((uv_handle_t *)&service->signals[i], NULL);
        signal(SIGNALS[i], SIG_IGN); /* a late one must not cost the last lines of the log */
    }
    uv_close((uv_handle_t *)&service->linger, NULL);
    uv_close((uv_handle_t *)&service->watchdog, NULL);
}

static bool explain(int status, const char *path, struct buffer *error) {
    if (status)
        buffer_printf(error, "--final-snapshot: cannot write %s: %s", path,
                      status == EINVAL ? "it is not a regular file" : strerror(status));
    return !status;
}

static bool write_snapshot(const char *path, struct view *view, struct buffer *error) {
    struct buffer json = {0};
    view_refresh(view);
    body_collect(snapshot_body(view), &json);
    bool written = explain(file_replace(path, json.bytes, json.size), path, error);
    if (written)
        LOG(LOG_LEVEL_INFO, "final snapshot written", LOG_TEXT("path", path));
    buffer_free(&json);
    return written;
}

void service_run(uv_loop_t *loop, const struct service_settings *settings, struct view *view, struct http_server *http,
                 struct buffer *error) {
    static struct service service; /* its handles finish closing after the return */
    const char *path = settings->final_snapshot, *address = buffer_text(&http->address),
               *channel = view->ingest->settings->channel;
    /* Found out now, while somebody is watching and nothing has been drained. */
    if (path && !explain(file_check_replaceable(path), path, error))
        return;

    service = (struct service){.settings = settings, .http = http};
    start_handles(&service, loop);
    LOG(LOG_LEVEL_INFO, "listening", LOG_TEXT("address", address), LOG_TEXT("channel", channel),
        LOG_TEXT("version", INFERMETER_VERSION));
    sd_notifyf(false, "READY=1\nSTATUS=Serving channel %s on %s", channel, address);
    uv_run(loop, UV_RUN_DEFAULT);
    if (!path || !write_snapshot(path, view, error))
        beat_log_final(view);
    close_handles(&service);
}
