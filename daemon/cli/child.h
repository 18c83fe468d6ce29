/* A command that runs as if we were not there.
 *
 * It stays in our process group, so the terminal, pipelines and job control treat it as they would
 * have. We pass on the signals that came to us alone, stop when it stops, and end as it ended. */
#pragma once

#include "cli/witness.h"

#include <stdbool.h>

struct child {
    pid_t pid;
    int signals; /* a signalfd: call child_tend when it is readable */
    int gate;
    struct witness witness;
    bool was_asked_to_stop;
    /* Set by its end, and by a signal that asks for an end. The caller clears it. */
    bool is_urgent;
    bool has_ended;
    int wait_status;
};

/* Call before opening or changing anything, since the command inherits what we have now. It waits for
 * child_release. From here on our signals are blocked, every child of ours is reaped by child_tend, and
 * standard error is the only descriptor that we share. Returns false with errno set. */
bool child_prepare(struct child *child, const char *path, char *const *words);

/* Lets it run with the plugins on, and on this channel unless that is empty. */
void child_release(struct child *child, const char *channel);

/* Passes signals on, and reaps. It returns at once, unless the job is suspended. */
void child_tend(struct child *child);

/* Once it has ended: the errno for which it could not be executed, or 0. */
int child_execution_error(const struct child *child);

/* Dies of the signal that killed the command, or else returns the status to exit with. */
int child_finish(struct child *child);
