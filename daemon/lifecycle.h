/* Life as a service: signals, systemd's notifications and watchdog, and stopping. */
#pragma once

#include "http/server.h"
#include "otlp/otlp.h"

struct lifecycle_settings {
    uint64_t linger_ns;
    const char *final_snapshot;
    bool stop_when_unused;
};

struct lifecycle {
    const struct lifecycle_settings *settings;
    struct http_server *http;
    struct otlp *otlp;
    int signals; /* a signalfd */
    uv_poll_t watcher;
    uv_timer_t watchdog, linger;
    bool is_stopping, has_loop_ended;
    /* For --stop-when-unused. */
    struct pipeline *pipeline;
    int mark; /* holds CHANNEL_TEMPORARY, or is -1 */
    uv_timer_t use_check;
    uint64_t last_used_ns;
};

/* Call before starting any thread. From then on SIGTERM, SIGINT and SIGHUP wait for the loop, so none
 * can cut short the loading or saving of totals. */
void lifecycle_hold_signals(void);

/* Lets SIGTERM and SIGINT end the process at once, or stops that again. It is for the part of a start
 * that may wait on another process, has nothing to lose, and starts no thread. */
void lifecycle_allow_abrupt_end(bool allow);

/* Finds out now, while somebody is watching and nothing has been drained, whether the run could end
 * as it should. Returns false with the reason in `error`, and then needs no lifecycle_stop. */
bool lifecycle_start(struct lifecycle *lifecycle, uv_loop_t *loop, const struct lifecycle_settings *settings,
                     struct http_server *http, struct otlp *otlp, struct pipeline *pipeline, struct buffer *error);

/* Runs the loop until the daemon is told to stop. A failure to write the final snapshot leaves its
 * reason in `error`. */
void lifecycle_run(struct lifecycle *lifecycle, struct buffer *error);

/* `lifecycle` must outlast the loop. */
void lifecycle_stop(struct lifecycle *lifecycle);
