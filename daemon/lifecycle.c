#include "lifecycle.h"

#include "base/file.h"
#include "base/version.h"
#include "format/snapshot.h"
#include "reader/channel.h"
#include "service/beat.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

/* What systemd is asked to allow, beyond the linger, for the final snapshot, the last export and the way out. */
enum { STOP_MARGIN_US = 10 * 1000 * 1000 };
/* The last `infermeter run` waits for us to notice that it has let go. */
enum { USE_CHECK_MS = 100 };

static sigset_t signal_set(bool with_hangup) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGINT);
    if (with_hangup)
        sigaddset(&set, SIGHUP);
    return set;
}

void lifecycle_hold_signals(void) {
    sigset_t set = signal_set(true);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
}

void lifecycle_allow_abrupt_end(bool allow) {
    sigset_t set = signal_set(false);
    pthread_sigmask(allow ? SIG_UNBLOCK : SIG_BLOCK, &set, NULL);
}

static void on_linger_end(uv_timer_t *timer) {
    uv_stop(timer->loop);
}

/* Only the first SIGTERM lingers: whoever sends a second, or presses Ctrl-C, does not want to wait. */
static void begin_stopping(struct lifecycle *lifecycle, uint32_t signal_number) {
    uint64_t linger_ns = signal_number == SIGTERM && !lifecycle->is_stopping ? lifecycle->settings->linger_ns : 0;
    if (!lifecycle->is_stopping) {
        sd_notifyf(false, "STOPPING=1\nSTATUS=Stopping\nEXTEND_TIMEOUT_USEC=%" PRIu64,
                   linger_ns / 1000 + STOP_MARGIN_US);
        LOG(LOG_LEVEL_INFO, "stopping", LOG_NUMBER(linger_ns ? "linger_seconds" : NULL, ns_to_seconds(linger_ns)));
    }
    lifecycle->is_stopping = true;
    if (linger_ns)
        uv_timer_start(&lifecycle->linger, on_linger_end, linger_ns / NS_PER_MS, 0);
    else
        uv_stop(lifecycle->linger.loop);
}

static void reload_secrets(struct lifecycle *lifecycle) {
    if (lifecycle->has_loop_ended)
        return;
    http_reload(lifecycle->http);
    otlp_reload(lifecycle->otlp, lifecycle->linger.loop);
}

static void on_signal(uv_poll_t *watcher, int status, int events) {
    (void)status;
    (void)events;
    struct lifecycle *lifecycle = watcher->data;
    struct signalfd_siginfo signal;
    if (read(lifecycle->signals, &signal, sizeof signal) != sizeof signal)
        return;
    if (signal.ssi_signo == SIGHUP) {
        log_reopen();
        reload_secrets(lifecycle);
    } else {
        begin_stopping(lifecycle, signal.ssi_signo);
    }
}

/* From the loop, so that the pings end when draining and serving do, and for no other reason. */
static void on_watchdog(uv_timer_t *timer) {
    (void)timer;
    sd_notify(false, "WATCHDOG=1");
}

/* The run that started us reads our standard error, and may end first. Lines after that are not losses. */
static void discard_unread_log(void) {
    struct pollfd log = {.fd = STDERR_FILENO};
    if (poll(&log, 1, 0) != 1 || !(log.revents & POLLERR))
        return;
    int null = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (null < 0)
        return;
    dup2(null, STDERR_FILENO);
    close(null);
}

static bool is_used(const struct lifecycle *lifecycle) {
    const struct view *view = &lifecycle->pipeline->view;
    return view->models->producers || channel_has_mark(lifecycle->mark, view->channel, CHANNEL_WANTED);
}

static void on_use_check(uv_timer_t *timer) {
    struct lifecycle *lifecycle = timer->data;
    discard_unread_log();
    if (is_used(lifecycle)) {
        lifecycle->last_used_ns = monotonic_ns();
        return;
    }
    if (monotonic_ns() - lifecycle->last_used_ns < lifecycle->settings->linger_ns)
        return;
    /* A producer may have come that we have not found yet. */
    pipeline_refresh_now(lifecycle->pipeline);
    if (!is_used(lifecycle))
        begin_stopping(lifecycle, SIGINT);
}

static bool mark_if_temporary(struct lifecycle *lifecycle, struct buffer *error) {
    if (!lifecycle->settings->stop_when_unused)
        return true;
    lifecycle->mark = channel_set_mark(lifecycle->pipeline->view.channel, CHANNEL_TEMPORARY);
    if (lifecycle->mark < 0)
        buffer_printf(error, "--stop-when-unused: cannot mark the channel: %s", strerror(errno));
    return lifecycle->mark >= 0;
}

static bool check_status(int status, const char *path, struct buffer *error) {
    if (status)
        buffer_printf(error, "--final-snapshot: cannot write %s: %s", path, file_error_text(status));
    return !status;
}

bool lifecycle_start(struct lifecycle *lifecycle, uv_loop_t *loop, const struct lifecycle_settings *settings,
                     struct http_server *http, struct otlp *otlp, struct pipeline *pipeline, struct buffer *error) {
    const char *path = settings->final_snapshot;
    if (path && !check_status(file_check_replaceable(path), path, error))
        return false;
    sigset_t set = signal_set(true);
    *lifecycle = (struct lifecycle){.settings = settings, .http = http, .otlp = otlp, .pipeline = pipeline, .mark = -1};
    lifecycle->signals = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    if (lifecycle->signals < 0) {
        buffer_printf(error, "cannot watch for signals: %s", strerror(errno));
        return false;
    }
    if (!mark_if_temporary(lifecycle, error)) {
        close(lifecycle->signals);
        return false;
    }
    uv_poll_init(loop, &lifecycle->watcher, lifecycle->signals);
    lifecycle->watcher.data = lifecycle;
    uv_poll_start(&lifecycle->watcher, UV_READABLE, on_signal);
    uv_timer_init(loop, &lifecycle->linger);
    uv_timer_init(loop, &lifecycle->watchdog);
    uv_timer_init(loop, &lifecycle->use_check);
    lifecycle->use_check.data = lifecycle;
    lifecycle->last_used_ns = monotonic_ns();
    if (settings->stop_when_unused)
        uv_timer_start(&lifecycle->use_check, on_use_check, USE_CHECK_MS, USE_CHECK_MS);
    uint64_t period_us;
    if (sd_watchdog_enabled(false, &period_us) > 0)
        uv_timer_start(&lifecycle->watchdog, on_watchdog, 0, period_us / 1000 / 3 + 1);
    return true;
}

static bool write_snapshot(const char *path, const struct view *view, struct buffer *error) {
    struct buffer json = {0};
    body_collect(snapshot_body(view, &(struct snapshot_options){0}), &json);
    bool written = check_status(file_replace(path, json.bytes, json.size), path, error);
    if (written)
        LOG(LOG_LEVEL_INFO, "final snapshot written", LOG_TEXT("path", path));
    buffer_free(&json);
    return written;
}

void lifecycle_run(struct lifecycle *lifecycle, struct buffer *error) {
    struct pipeline *pipeline = lifecycle->pipeline;
    const struct view *view = &pipeline->view;
    const char *address = buffer_text(&lifecycle->http->address);
    const char *path = lifecycle->settings->final_snapshot;
    LOG(LOG_LEVEL_INFO, "listening", LOG_TEXT("address", address), LOG_TEXT("channel", view->channel),
        LOG_TEXT("version", INFERMETER_VERSION));
    sd_notifyf(false, "READY=1\nSTATUS=Serving channel %s on %s", view->channel, address);
    uv_run(lifecycle->linger.loop, UV_RUN_DEFAULT);
    /* The loop may run again for the last export, which only another signal is to cut short. */
    lifecycle->has_loop_ended = true;
    uv_timer_stop(&lifecycle->linger);
    uv_timer_stop(&lifecycle->use_check);
    pipeline_refresh_now(pipeline);
    if (!path || !write_snapshot(path, view, error))
        beat_log_final(view);
}

void lifecycle_stop(struct lifecycle *lifecycle) {
    uv_close((uv_handle_t *)&lifecycle->watcher, NULL);
    uv_close((uv_handle_t *)&lifecycle->linger, NULL);
    uv_close((uv_handle_t *)&lifecycle->watchdog, NULL);
    uv_close((uv_handle_t *)&lifecycle->use_check, NULL);
    close(lifecycle->signals);
    if (lifecycle->mark >= 0)
        close(lifecycle->mark);
}
