/* What /proc says about daemons and producers. It shows a user their own processes, and root all. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct daemon_process {
    pid_t pid; /* 0 if none is to be seen */
    uid_t uid;
    gid_t gid;
    bool stopped;
    char address[128]; /* as --listen would give it; empty if it is on another network */
};

/* The process that has claimed the channel in our /dev/shm. */
struct daemon_process process_find_daemon(const char *channel);

/* The lines that name segments in the memory maps of our descendants, daemons aside, as scratch text.
 * NULL if some of those maps are closed to us. */
const char *process_segments_of_descendants(void);

/* A process that has one of the channel's segments in another /dev/shm than ours, or 0. */
pid_t process_find_in_another_shm(const char *channel);
