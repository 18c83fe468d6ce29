/* Keeps a daemon on a channel for as long as a command needs one: finds it or starts it, starts it
 * again, and lets it go. It tells the user through notice.h, and nothing here is fatal.
 *
 * Nobody owns a daemon that was started here. Each user of it holds the channel's mark CHANNEL_WANTED,
 * and the daemon stops by itself when there is no such mark and no producer. So it does not matter
 * who ends last, or how. */
#pragma once

#include "cli/commands.h"
#include "cli/launch.h"
#include "shm_protocol/locks.h"

#include <jansson.h>

/* How often sidecar_tend wants to be called. */
enum { SIDECAR_TEND_MS = 200 };

struct sidecar {
    /* Where to record. It may differ from the one asked for, and is empty if that was of no use. */
    char channel[IMSHM_MAX_CHANNEL + 1];
    /* Why the last snapshot failed, in words that are safe to print. */
    struct buffer problem;

    const struct target *target;
    bool (*keep_waiting)(void *context);
    void *context;
    int mark;        /* -1 if no daemon can serve */
    bool has_moved;  /* from the channel that was asked for */
    bool cannot_ask; /* for a bad setting, of which the user has been told */
    enum { SIDECAR_ABSENT, SIDECAR_STARTING, SIDECAR_OURS, SIDECAR_FOUND } state;
    uint64_t since_ns; /* in that state */
    struct launch launch;
    char address[128]; /* of the last daemon, as --listen would give it; empty if it is not known */
    bool wants_any_port;
    uint64_t delay_ns;      /* from since_ns to the next start */
    uint64_t back_off_ns;   /* the delay after the next failure */
    uint64_t head_start_ns; /* for whoever started the daemon that we found */
    struct buffer failure;  /* the last that the user was told of */
    bool has_begun;         /* sidecar_start has returned */
    bool no_history, has_told_of_history;
};

/* Returns when a daemon serves, or none can, or it has taken too long, and prints the dashboard's
 * address. Whenever a call here waits, it calls `keep_waiting` many times a second, and gives up if
 * that returns false. Descriptors 0 to 2 must be open. */
void sidecar_start(struct sidecar *sidecar, const struct arguments *arguments, bool (*keep_waiting)(void *context),
                   void *context);

/* Never waits. */
void sidecar_tend(struct sidecar *sidecar);

/* The caller owns the result. `query` is that of /snapshot. NULL leaves the cause in `problem`. */
json_t *sidecar_snapshot(struct sidecar *sidecar, const char *query);

/* Lets go of the daemon, and waits for its end if that leaves it unused. Given its last snapshot, and not
 * NULL, it then says how to look at the history that the daemon has left. */
void sidecar_stop(struct sidecar *sidecar, const json_t *snapshot);
