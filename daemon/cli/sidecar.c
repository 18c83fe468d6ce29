#include "cli/sidecar.h"

#include "base/clock.h"
#include "base/options.h"
#include "base/quantity.h"
#include "base/text.h"
#include "cli/figures.h"
#include "cli/notice.h"
#include "cli/probe.h"
#include "cli/processes.h"
#include "cli/remote.h"
#include "cli/sidecar_history.h"
#include "cli/styled.h"
#include "cli/variable.h"
#include "reader/channel.h"
#include "reader/inspect.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>

#define ANY_PORT "127.0.0.1:0"
#define NEVER UINT64_MAX

#define START_PATIENCE_NS (10 * NS_PER_SECOND)
#define STOP_PATIENCE_NS (10 * NS_PER_SECOND)
#define ANSWER_PATIENCE_NS (5 * NS_PER_SECOND)
/* For a daemon that has claimed the channel to begin listening. */
#define ADDRESS_PATIENCE_NS (3 * NS_PER_SECOND)

/* A daemon that has lasted for the longest back-off has its next failure taken as a first. */
#define SHORTEST_BACK_OFF_NS (250 * NS_PER_MS)
#define LONGEST_BACK_OFF_NS (60 * NS_PER_SECOND)
/* Whoever started a daemon gets this long to start it again, with the settings that it had. */
#define RUN_HEAD_START_NS NS_PER_SECOND
#define USER_HEAD_START_NS (3 * NS_PER_SECOND)

enum { WAIT_STEP_MS = 10 };
enum { PROBE_ATTEMPTS = 3, PROBE_FIRST_WAIT_MS = 200, PROBE_SECOND_WAIT_MS = 700 };

static void enter(struct sidecar *sidecar, int state) {
    sidecar->state = state;
    sidecar->since_ns = monotonic_ns();
}

static uint64_t time_in_state(const struct sidecar *sidecar) {
    return monotonic_ns() - sidecar->since_ns;
}

static bool is_claimed(const struct sidecar *sidecar) {
    return channel_is_claimed(sidecar->mark, sidecar->channel);
}

static bool has_mark(const struct sidecar *sidecar, enum channel_mark mark) {
    return channel_has_mark(sidecar->mark, sidecar->channel, mark);
}

static bool wait_a_step(const struct sidecar *sidecar, uint64_t deadline_ns) {
    poll(NULL, 0, WAIT_STEP_MS);
    return sidecar->keep_waiting(sidecar->context) && monotonic_ns() < deadline_ns;
}

/* Asking the daemon */

/* A daemon that serves TLS from our own settings is trusted by its own certificate. */
static const char *certificates(const struct sidecar *sidecar) {
    return sidecar->target->ca_file ? sidecar->target->ca_file : variable_text("INFERMETER_TLS_CERT");
}

static const char *url_of(const struct sidecar *sidecar, const char *address) {
    if (text_starts_with(address, "unix:"))
        return address;
    if (text_starts_with(address, "0.0.0.0:") || text_starts_with(address, "[::]:"))
        address = textf("127.0.0.1%s", strrchr(address, ':'));
    return textf("%s://%s", certificates(sidecar) ? "https" : "http", address);
}

static json_t *set_problem(struct sidecar *sidecar, const char *problem) {
    sidecar->problem.size = 0;
    buffer_add_text(&sidecar->problem, problem);
    return NULL;
}

/* Leaves in `url` where it asked. No connection is kept, since a daemon that we start would inherit it. */
static json_t *ask(struct sidecar *sidecar, const char *query, const char **url) {
    if (sidecar->cannot_ask)
        return NULL;
    struct target target = *sidecar->target;
    target.url = sidecar->state == SIDECAR_OURS ? url_of(sidecar, sidecar->address) : NULL;
    target.channel = sidecar->channel;
    target.ca_file = certificates(sidecar);
    target.timeout_ns = ANSWER_PATIENCE_NS;
    target.query = query;
    struct remote remote;
    json_t *snapshot = NULL;
    sidecar->cannot_ask = !remote_open(&remote, &target);
    if (!sidecar->cannot_ask) {
        remote.keep_waiting = sidecar->keep_waiting;
        remote.context = sidecar->context;
        snapshot = remote_snapshot(&remote);
    }
    *url = textf("%s", buffer_text(&remote.address));
    set_problem(sidecar,
                remote.failure ? buffer_text(&remote.problem) : "the daemon cannot be asked with these settings");
    remote_close(&remote);
    if (!snapshot || strcmp(text_at(snapshot, "daemon.channel"), sidecar->channel) == 0)
        return snapshot;
    json_decref(snapshot);
    return set_problem(sidecar, textf("%s serves another channel", printable(*url)));
}

json_t *sidecar_snapshot(struct sidecar *sidecar, const char *query) {
    const char *url;
    bool is_served = sidecar->state == SIDECAR_OURS || (sidecar->mark >= 0 && is_claimed(sidecar));
    return is_served ? ask(sidecar, query, &url) : set_problem(sidecar, "no daemon is running");
}

static void announce(const char *url) {
    if (text_starts_with(url, "unix:"))
        notice("dashboard on the socket " BOLD "%s", printable(url));
    else
        notice("dashboard at " BOLD "%s/", printable(url));
}

/* Starting a daemon, and starting it again */

static bool is_local(const char *address) {
    return text_starts_with(address, "127.") || text_starts_with(address, "[::1]:") ||
           text_starts_with(address, "unix:");
}

/* NULL leaves it to the daemon's settings. */
static const char *address_to_listen_at(const struct sidecar *sidecar) {
    const char *chosen = variable_text("INFERMETER_LISTEN");
    if (sidecar->wants_any_port)
        return ANY_PORT;
    if (!*sidecar->address)
        /* The default port belongs to the daemon that we moved away from, even while that restarts. */
        return sidecar->has_moved && !chosen ? ANY_PORT : NULL;
    /* /proc shows every address of the host as loopback, and the user's words say more. */
    const char *port = strrchr(sidecar->address, ':');
    const char *chosen_port = chosen ? strrchr(chosen, ':') : NULL;
    if (chosen_port && strcmp(port, chosen_port) == 0)
        return chosen;
    return sidecar->address;
}

static void start_daemon(struct sidecar *sidecar) {
    struct history_plan history = history_plan(sidecar->no_history);
    struct launch_flags flags = {.channel = sidecar->channel,
                                 .listen = address_to_listen_at(sidecar),
                                 .token_file = sidecar->target->token_file,
                                 .history_size = history.size,
                                 .history_directory = history.directory};
    launch_start(&sidecar->launch, &flags);
    enter(sidecar, SIDECAR_STARTING);
}

static void wait_to_start(struct sidecar *sidecar, uint64_t delay_ns) {
    sidecar->delay_ns = delay_ns;
    enter(sidecar, SIDECAR_ABSENT);
}

static void back_off(struct sidecar *sidecar, uint64_t head_start_ns) {
    if (sidecar->state != SIDECAR_STARTING && time_in_state(sidecar) >= LONGEST_BACK_OFF_NS)
        sidecar->back_off_ns = SHORTEST_BACK_OFF_NS;
    wait_to_start(sidecar, head_start_ns + sidecar->back_off_ns);
    sidecar->back_off_ns *= 2;
    if (sidecar->back_off_ns > LONGEST_BACK_OFF_NS)
        sidecar->back_off_ns = LONGEST_BACK_OFF_NS;
}

static void announce_history(struct sidecar *sidecar) {
    const char *news = sidecar->has_told_of_history ? NULL : history_plan(sidecar->no_history).news;
    if (news)
        notice("%s", news);
    sidecar->has_told_of_history = true;
}

static void on_ready(struct sidecar *sidecar) {
    snprintf(sidecar->address, sizeof sidecar->address, "%s", sidecar->launch.address);
    sidecar->wants_any_port = false;
    sidecar->failure.size = 0;
    enter(sidecar, SIDECAR_OURS);
    announce_history(sidecar);
    announce(url_of(sidecar, sidecar->address));
}

/* After the last daemon's address comes that of the settings, and then any port. But one that the user
 * chose is kept to, unless it was meant for the channel that we had to leave. */
static bool choose_next_address(struct sidecar *sidecar) {
    if (*sidecar->address) {
        *sidecar->address = '\0';
        return true;
    }
    if (sidecar->wants_any_port || (variable_text("INFERMETER_LISTEN") && !sidecar->has_moved))
        return false;
    sidecar->wants_any_port = true;
    return true;
}

static void on_failed_start(struct sidecar *sidecar) {
    const char *error = launch_error(&sidecar->launch);
    if (!error)
        error = "it ended without saying why";
    /* Another run's daemon got there first. */
    if (text_starts_with(error, "another infermeterd")) {
        wait_to_start(sidecar, 0);
        return;
    }
    if (text_starts_with(error, "--listen: cannot listen") && choose_next_address(sidecar)) {
        wait_to_start(sidecar, 0);
        return;
    }
    if (strcmp(error, buffer_text(&sidecar->failure)) != 0)
        notice(WARN "the daemon cannot start:" PLAIN " %s", printable(error));
    sidecar->failure.size = 0;
    buffer_add_text(&sidecar->failure, error);
    back_off(sidecar, 0);
}

static void on_end_of_ours(struct sidecar *sidecar) {
    const char *error = launch_error(&sidecar->launch);
    notice(WARN "the daemon has ended" PLAIN "%s; starting it again", error ? textf(" (%s)", printable(error)) : "");
    back_off(sidecar, 0);
}

/* Another user's service is left to its manager: it could not come back while we held its channel. */
static void on_end_of_found(struct sidecar *sidecar) {
    if (sidecar->head_start_ns == NEVER) {
        notice(WARN "the daemon has ended;" PLAIN " records wait until it is back");
        wait_to_start(sidecar, NEVER);
        return;
    }
    notice(WARN "the daemon has ended;" PLAIN " starting it again");
    back_off(sidecar, sidecar->head_start_ns);
}

/* Using a daemon that is there */

static bool is_own_user(const struct daemon_process *process) {
    return process->pid && process->uid == geteuid();
}

static enum probe_result await_probe(struct sidecar *sidecar, const struct probe *probe) {
    enum probe_result result = probe_wait(probe, PROBE_FIRST_WAIT_MS);
    if (result != PROBE_UNOPENED)
        return result;
    /* It may only be busy. A daemon looks at every new file before it answers. */
    const char *url;
    json_t *answer = ask(sidecar, "section=daemon", &url);
    result = probe_wait(probe, answer ? 0 : PROBE_SECOND_WAIT_MS);
    json_decref(answer);
    return result;
}

/* In doubt it cannot, since on a channel of our own the command is measured in any case. */
static bool can_read_our_segments(struct sidecar *sidecar) {
    enum probe_result result = PROBE_TOO_LATE;
    for (int attempt = 0; attempt < PROBE_ATTEMPTS && result == PROBE_TOO_LATE; attempt++) {
        struct probe probe;
        result = probe_start(&probe, sidecar->channel) ? await_probe(sidecar, &probe) : PROBE_UNOPENED;
        probe_stop(&probe);
    }
    return result == PROBE_OPENED;
}

static void want_channel(struct sidecar *sidecar, const char *channel) {
    if (sidecar->mark >= 0)
        close(sidecar->mark);
    snprintf(sidecar->channel, sizeof sidecar->channel, "%s", channel);
    sidecar->mark = channel_set_mark(channel, CHANNEL_WANTED);
    if (sidecar->mark < 0)
        notice(WARN "the daemon cannot start:" PLAIN " cannot lock " IMSHM_DIRECTORY ": %s", strerror(errno));
    wait_to_start(sidecar, 0);
}

/* All runs of one user move to the same channel, unless that is taken too. */
static void move_to_own_channel(struct sidecar *sidecar) {
    const char *suffix = sidecar->has_moved ? textf("-pid%d", getpid()) : textf("-uid%u", geteuid());
    const char *own = textf("%.*s%s", IMSHM_MAX_CHANNEL - (int)strlen(suffix), sidecar->channel, suffix);
    notice(WARN "the daemon of channel %s cannot read this user's segments," PLAIN " so the channel is " BOLD "%s",
           sidecar->channel, own);
    sidecar->has_moved = true;
    want_channel(sidecar, own);
}

static void announce_found(struct sidecar *sidecar, const struct daemon_process *process) {
    if (*process->address) {
        announce(url_of(sidecar, process->address));
        return;
    }
    const char *url;
    json_t *answer = ask(sidecar, "section=daemon", &url);
    if (answer)
        announce(url);
    else
        notice("channel %s has a daemon, but its dashboard was not found: %s", sidecar->channel,
               buffer_text(&sidecar->problem));
    json_decref(answer);
}

/* A daemon sets its mark a little after its claim. */
static void watch_found(struct sidecar *sidecar) {
    if (has_mark(sidecar, CHANNEL_TEMPORARY))
        sidecar->head_start_ns = RUN_HEAD_START_NS;
    if (!is_claimed(sidecar))
        on_end_of_found(sidecar);
}

static void adopt(struct sidecar *sidecar, const struct daemon_process *process) {
    if (!sidecar->has_begun || *process->address)
        announce_found(sidecar, process);
    /* It may have had a token that we lack, so we would not follow it beyond this host. */
    if (is_local(process->address))
        snprintf(sidecar->address, sizeof sidecar->address, "%s", process->address);
    sidecar->wants_any_port = false;
    sidecar->failure.size = 0;
    sidecar->head_start_ns = is_own_user(process) ? USER_HEAD_START_NS : NEVER;
    enter(sidecar, SIDECAR_FOUND);
    watch_found(sidecar);
}

static void on_claim(struct sidecar *sidecar) {
    struct daemon_process process = process_find_daemon(sidecar->channel);
    if (is_own_user(&process)) {
        if (*process.address || time_in_state(sidecar) >= ADDRESS_PATIENCE_NS)
            adopt(sidecar, &process);
        return;
    }
    /* The claim that we saw may have been that of a daemon that failed to start. */
    if (!is_claimed(sidecar))
        return;
    /* Once the command runs, its channel is settled. */
    bool is_usable = sidecar->has_begun || can_read_our_segments(sidecar);
    process = process_find_daemon(sidecar->channel);
    if (is_own_user(&process) || !is_claimed(sidecar))
        return;
    if (is_usable)
        adopt(sidecar, &process);
    else
        move_to_own_channel(sidecar);
}

void sidecar_tend(struct sidecar *sidecar) {
    if (sidecar->mark < 0)
        return;
    enum launch_state launch = launch_check(&sidecar->launch);
    switch (sidecar->state) {
    case SIDECAR_ABSENT:
        if (is_claimed(sidecar))
            on_claim(sidecar);
        else if (time_in_state(sidecar) >= sidecar->delay_ns)
            start_daemon(sidecar);
        break;
    case SIDECAR_STARTING:
        if (launch == LAUNCH_READY)
            on_ready(sidecar);
        else if (launch == LAUNCH_ENDED)
            on_failed_start(sidecar);
        break;
    case SIDECAR_OURS:
        if (launch == LAUNCH_ENDED)
            on_end_of_ours(sidecar);
        break;
    case SIDECAR_FOUND:
        watch_found(sidecar);
        break;
    }
}

static bool is_settled(const struct sidecar *sidecar) {
    return sidecar->mark < 0 || sidecar->failure.size || sidecar->state == SIDECAR_OURS ||
           sidecar->state == SIDECAR_FOUND;
}

void sidecar_start(struct sidecar *sidecar, const struct arguments *arguments, bool (*keep_waiting)(void *context),
                   void *context) {
    *sidecar = (struct sidecar){.target = &arguments->target,
                                .no_history = arguments->no_history,
                                .keep_waiting = keep_waiting,
                                .context = context,
                                .mark = -1,
                                .back_off_ns = SHORTEST_BACK_OFF_NS};
    const char *channel = target_channel(sidecar->target);
    const char *takes = option_channel(&(struct option_spec){0}, channel, &channel);
    if (takes) {
        notice(WARN "the daemon cannot start:" PLAIN " a channel takes %s, not \"%s\"", takes, printable(channel));
        return;
    }
    want_channel(sidecar, channel);
    uint64_t deadline_ns = monotonic_ns() + START_PATIENCE_NS;
    do
        sidecar_tend(sidecar);
    while (!is_settled(sidecar) && wait_a_step(sidecar, deadline_ns));
    if (!is_settled(sidecar))
        notice(WARN "the daemon is not ready yet;" PLAIN " records wait until it is");
    sidecar->has_begun = true;
}

/* Letting go */

static bool has_live_producer(const char *channel) {
    struct inspection inspection;
    bool found = false;
    inspect_segments(&inspection, channel);
    for (size_t i = 0; i < inspection.count; i++)
        found |= inspection.segments[i].live;
    inspect_free(&inspection);
    return found;
}

static bool is_used_by_others(const struct sidecar *sidecar) {
    return has_mark(sidecar, CHANNEL_WANTED) || has_live_producer(sidecar->channel);
}

static uint64_t linger_ns(void) {
    const char *text = variable_text("INFERMETER_LINGER");
    uint64_t ns;
    return text && quantity_parse_duration(text, &ns) ? ns : 0;
}

/* So that the port is free, and the totals and the history are saved, by the time that we have ended. */
static void wait_for_daemon_end(struct sidecar *sidecar) {
    bool is_temporary = has_mark(sidecar, CHANNEL_TEMPORARY);
    channel_clear_mark(sidecar->mark, sidecar->channel, CHANNEL_WANTED);
    /* What pid 1 leaves behind is killed. And one that is stuck in its start would never look for marks. */
    bool must_end = getpid() == 1 || (sidecar->state == SIDECAR_STARTING && !is_used_by_others(sidecar));
    if (must_end)
        launch_terminate(&sidecar->launch);
    uint64_t deadline_ns = monotonic_ns() + linger_ns() + STOP_PATIENCE_NS;
    do {
        bool is_ours = launch_check(&sidecar->launch) != LAUNCH_ENDED;
        if (!is_ours && !(is_temporary && is_claimed(sidecar)))
            return;
        if (!(is_ours && must_end) && is_used_by_others(sidecar))
            return;
    } while (wait_a_step(sidecar, deadline_ns));
}

void sidecar_stop(struct sidecar *sidecar, const json_t *snapshot) {
    if (sidecar->mark >= 0) {
        wait_for_daemon_end(sidecar);
        if (!is_claimed(sidecar))
            history_print_serve_command(snapshot);
        close(sidecar->mark);
    }
    bool has_ended = sidecar->state == SIDECAR_OURS && sidecar->launch.state == LAUNCH_ENDED;
    const char *error = has_ended ? launch_error(&sidecar->launch) : NULL;
    if (error)
        notice(WARN "the daemon failed as it stopped:" PLAIN " %s", printable(error));
    launch_free(&sidecar->launch);
    buffer_free(&sidecar->problem);
    buffer_free(&sidecar->failure);
}
