/* infermeter proxy: starts the relay, keeps a daemon beside it, and tells the user what it has met. */
#include "base/clock.h"
#include "base/descriptors.h"
#include "cli/notice.h"
#include "cli/sidecar.h"
#include "cli/styled.h"
#include "proxy/relay.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>

enum { DRAINING_TEND_MS = 10 };

struct proxy {
    const struct arguments *arguments;
    struct listeners listeners;
    struct upstream upstream;
    struct sidecar sidecar;
    struct proxy_news news, told;
    sigset_t stop_signals;
    int stop_signal; /* the latest, or 0 */
    int stop_count;
};

/* The process */

static void prepare_process(struct proxy *proxy) {
    descriptors_fill_closed_streams();
    descriptors_raise_limit(); /* each stream takes two */

    /* A core file would hold what was passing through. */
    struct rlimit limit;
    getrlimit(RLIMIT_CORE, &limit);
    limit.rlim_cur = 0;
    setrlimit(RLIMIT_CORE, &limit);

    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    sigemptyset(&proxy->stop_signals);
    sigaddset(&proxy->stop_signals, SIGINT);
    sigaddset(&proxy->stop_signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &proxy->stop_signals, NULL);
}

static void wait_for_signal(struct proxy *proxy, long ms) {
    int number = sigtimedwait(&proxy->stop_signals, NULL, &(struct timespec){.tv_nsec = ms * (long)NS_PER_MS});
    if (number <= 0)
        return;
    proxy->stop_signal = number;
    proxy->stop_count++;
}

/* Only a signal beyond those that stopped the relay cuts short the wait for the daemon. */
static bool keep_waiting(void *context) {
    struct proxy *proxy = context;
    wait_for_signal(proxy, 0);
    return !proxy->stop_count;
}

/* Addresses */

static bool has_addresses(const struct arguments *arguments) {
    if (*arguments->from && *arguments->to)
        return true;
    const char *missing = *arguments->to ? "--from (or INFERMETER_FROM)" : "--to (or INFERMETER_TO)";
    if (!*arguments->from && !*arguments->to)
        missing = "--from and --to (or INFERMETER_FROM and INFERMETER_TO)";
    print_error("proxy needs %s, as in: infermeter proxy --from 11435 --to 11434", missing);
    return false;
}

/* Returns the exit status, which is 0 if all is well. */
static int open_addresses(struct proxy *proxy) {
    const struct arguments *arguments = proxy->arguments;
    const char *problem = upstream_find(&proxy->upstream, arguments->to);
    if (problem) {
        print_error("--to: cannot find %s: %s", printable(arguments->to), problem);
        return EXIT_FAILURE;
    }
    struct buffer error = {0};
    if (!listeners_open(&proxy->listeners, "--from", arguments->from, &error)) {
        print_error("%s", printable(scratch_take(&error)));
        return EXIT_FAILURE;
    }
    for (size_t i = 0; i < proxy->listeners.count; i++) {
        if (upstream_is(&proxy->upstream, proxy->listeners.fds[i])) {
            print_error("--to %s is the proxy's own address; it must be the server's", printable(arguments->to));
            return EXIT_USAGE;
        }
    }
    return EXIT_SUCCESS;
}

/* News */

static void announce(const struct proxy *proxy) {
    struct buffer from = {0};
    listeners_describe(&proxy->listeners, &from);
    notice("relaying " BOLD "%s" PLAIN " to " BOLD "%s", printable(scratch_take(&from)),
           printable(proxy->arguments->to));
    if (listeners_reach_beyond_loopback(&proxy->listeners))
        notice(WARN "other hosts can reach the server through this proxy," PLAIN " which checks no credentials");
}

static void tell_unmeasured(enum unmeasured why) {
    static const char *const WHAT[UNMEASURED_COUNT] = {
        [UNMEASURED_TLS] = "a connection with TLS",
        [UNMEASURED_HTTP2] = "a connection with HTTP/2",
        [UNMEASURED_UPGRADE] = "a WebSocket, or another upgraded connection,",
        [UNMEASURED_REQUEST] = "a request that is not valid HTTP/1",
        [UNMEASURED_REPLY] = "a reply that could not be parsed",
        [UNMEASURED_ENCODING] = "a compressed reply",
        [UNMEASURED_PIPELINE] = "a connection with over 1,024 unanswered requests"};
    notice("%s passed through unmeasured; infermeter_proxy_unmeasured_total{reason=\"%s\"} counts those", WHAT[why],
           UNMEASURED_NAMES[why]);
}

/* Whether the flag has been raised since it was last told. */
static bool is_new(const atomic_bool *flag, atomic_bool *told) {
    return *flag && !atomic_exchange(told, true);
}

static void tell_news(struct proxy *proxy) {
    const char *server = printable(proxy->arguments->to);
    for (enum unmeasured why = 0; why < UNMEASURED_COUNT; why++)
        if (is_new(&proxy->news.has_met[why], &proxy->told.has_met[why]))
            tell_unmeasured(why);
    if (is_new(&proxy->news.has_met_model_limit, &proxy->told.has_met_model_limit))
        notice(WARN "the server has more models than --max-named-models (%" PRIu64 ");" PLAIN
                    " the others are recorded with no name",
               proxy->arguments->max_named_models);

    int error = proxy->news.connect_error;
    if (error && error != proxy->told.connect_error)
        notice(WARN "cannot reach %s:" PLAIN " %s; clients get 502", server, strerror(error));
    else if (!error && proxy->told.connect_error)
        notice("%s answers again", server);
    proxy->told.connect_error = error;

    const char *problem = proxy->news.recording_error;
    if (problem != proxy->told.recording_error)
        notice(WARN "requests are relayed, but may not be recorded:" PLAIN " %s", problem);
    proxy->told.recording_error = problem;
}

/* Running */

static void tend(struct proxy *proxy, long wait_ms) {
    wait_for_signal(proxy, wait_ms);
    if (!proxy->arguments->no_daemon)
        sidecar_tend(&proxy->sidecar);
    tell_news(proxy);
    scratch_clear();
}

/* Ctrl-C, or a second signal, does not wait for open requests. */
static int relay_until_stopped(struct proxy *proxy) {
    struct relay_settings settings = {proxy->arguments->max_named_models, proxy->arguments->stop_timeout_ns};
    const char *problem = NULL;
    announce(proxy);
    struct relay *relay = relay_start(&proxy->listeners, &proxy->upstream, settings, &proxy->news, &problem);
    if (!relay) {
        print_error("cannot start the relay: %s", problem);
        return EXIT_FAILURE;
    }
    sd_notify(false, "READY=1");
    while (!proxy->stop_count)
        tend(proxy, SIDECAR_TEND_MS);
    sd_notify(false, "STOPPING=1");
    relay_drain(relay);
    while (proxy->stop_signal == SIGTERM && proxy->stop_count == 1 && !relay_has_drained(relay))
        tend(proxy, DRAINING_TEND_MS);
    relay_stop(relay);
    tell_news(proxy);
    proxy->stop_count = 0;
    return EXIT_SUCCESS;
}

static int relay_beside_daemon(struct proxy *proxy) {
    if (proxy->arguments->no_daemon) {
        setenv("INFERMETER_CHANNEL", target_channel(&proxy->arguments->target), true);
        return relay_until_stopped(proxy);
    }
    sidecar_start(&proxy->sidecar, proxy->arguments, keep_waiting, proxy);
    setenv("INFERMETER_CHANNEL", proxy->sidecar.channel, true);
    int status = relay_until_stopped(proxy);
    json_t *snapshot = sidecar_snapshot(&proxy->sidecar, "section=daemon");
    sidecar_stop(&proxy->sidecar, snapshot);
    json_decref(snapshot);
    return status;
}

int proxy_run(const struct arguments *arguments) {
    if (!has_addresses(arguments))
        return EXIT_USAGE;
    struct proxy proxy = {.arguments = arguments};
    notice_start();
    prepare_process(&proxy);
    int status = open_addresses(&proxy);
    if (status == EXIT_SUCCESS)
        status = relay_beside_daemon(&proxy);
    listeners_close(&proxy.listeners);
    return status;
}
