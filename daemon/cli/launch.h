/* One infermeterd that we started: a child in a session of its own, which stops when it is unused.
 * It tells us that it is ready as it would tell systemd, and its standard error comes to us. */
#pragma once

#include "base/buffer.h"

#include <sys/types.h>

enum launch_state { LAUNCH_ENDED, LAUNCH_STARTING, LAUNCH_READY };

/* All zeros is one that has ended. */
struct launch {
    enum launch_state state;
    pid_t pid;
    int log, notifications;
    char address[128];   /* once it is ready: as --listen would give it */
    struct buffer words; /* the end of its standard error, or why it could not be executed */
    int passed_on_count; /* of its warnings */
};

/* The daemon's flags. Those that are NULL, and its other settings, come from the environment. */
struct launch_flags {
    const char *channel, *listen, *token_file, *history_size, *history_directory;
};

/* Descriptors 0 to 2 must be open. */
void launch_start(struct launch *launch, const struct launch_flags *flags);

/* What the user would type to start the same program, as scratch text that is not yet safe to print. */
const char *launch_command(void);

/* Never waits. It does no harm if the caller has reaped the daemon. */
enum launch_state launch_check(struct launch *launch);

/* Once it has ended: the error that it gave, as scratch text that is not yet safe to print, or NULL. */
const char *launch_error(struct launch *launch);

void launch_terminate(struct launch *launch);

/* Leaves the daemon running, if it is. */
void launch_free(struct launch *launch);
