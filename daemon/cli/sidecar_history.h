/* Where a daemon that we start keeps its history, and what the user is told of that. */
#pragma once

#include "cli/remote.h"

/* Its texts are scratch. */
struct history_plan {
    /* For --history-size and --history-dir. NULL leaves one to the user's variables. */
    const char *size, *directory;
    const char *news; /* safe to print; NULL if the user has turned it off */
};

/* Creates nothing. With no place to write, the plan is to keep none, so that the daemon starts all the same. */
struct history_plan history_plan(bool is_refused);

/* Prints the command that serves the history of a daemon that has ended, if its last snapshot names one. */
void history_print_serve_command(const json_t *snapshot);

/* Says why there was no snapshot. If no daemon runs and an earlier one has left a history, it adds that command. */
void history_complain_of_daemon(struct remote *remote);
