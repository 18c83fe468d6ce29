/* Tells a signal that was sent to our whole process group from one that was sent to us alone.
 *
 * The kernel does not say which it was. So an idle process stays in the group with every signal
 * blocked, and whatever is pending there was sent to the group. It is cat and not a fork of ours,
 * so that pkill and pidof never take it for the tool. */
#pragma once

#include <signal.h>
#include <sys/types.h>

struct witness {
    pid_t pid; /* 0 if there is none, which then sees nothing */
    int input; /* it ends when this is closed */
};

void witness_start(struct witness *witness);
void witness_stop(struct witness *witness);

/* The signals that it has seen since the last call. Linux signals a group's younger members first, so
 * these include any that came to the group and was pending for the caller before this call. */
sigset_t witness_take(struct witness *witness);
