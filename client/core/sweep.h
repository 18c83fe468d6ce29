/* Clearing away this user's dead segments, so that a crash loop cannot fill /dev/shm. It allocates
 * nothing, since a child of a threaded host gets here with malloc's locks in any state. */
#pragma once

#include "handle.h"

/* The last two are offsets in the kernel's struct linux_dirent64. */
enum { IMCORE_DEAD_ALLOWANCE = 8, IMCORE_NAME_BYTES = 96, IMCORE_DIRENT_LENGTH = 16, IMCORE_DIRENT_NAME = 19 };

#define IMCORE_WORD(field) (offsetof(struct imshm_header, field) / 8)

struct imcore_sweep {
    int directory;
    bool served;        /* a daemon holds the channel */
    uint64_t discarded; /* segments that went with their data */
    /* The newest dead segments that hold data. One place is always free, for the next. */
    char names[IMCORE_DEAD_ALLOWANCE + 1][IMCORE_NAME_BYTES];
    uint64_t made_ns[IMCORE_DEAD_ALLOWANCE + 1];
    unsigned free_place;
};

/* How many segments' data would go with this one: its own, and any that it has yet to report. */
IMCORE_COLD uint64_t imcore_segments_at_stake(int fd) {
    uint64_t words[IMCORE_WORD(notes)]; /* not the whole header, as the stack may be small */
    ssize_t got = pread(fd, words, sizeof words, 0);
    if (got != sizeof words || !words[IMCORE_WORD(signature)])
        return 0;
    return 1 + words[IMCORE_WORD(tally[IMSHM_DISCARDED])] - words[IMCORE_WORD(tally_taken[IMSHM_DISCARDED])];
}

/* Unlinks a dead segment that is empty, or any dead one if `even_with_data`. Both are judged under
 * its lock. Returns whether it was dead and held data. */
IMCORE_COLD bool imcore_unlink_if_dead(struct imcore_sweep *sweep, const char *name, bool even_with_data) {
    int fd = openat(sweep->directory, name, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return false;
    bool dead = imshm_try_lock(fd, F_WRLCK, 0);
    uint64_t at_stake = dead ? imcore_segments_at_stake(fd) : 0;
    if (dead && (even_with_data || !at_stake)) {
        int failed = unlinkat(sweep->directory, name, 0);
        sweep->discarded += failed ? 0 : at_stake;
    }
    imshm_try_lock(fd, F_UNLCK, 0); /* closing is not enough if another thread has forked */
    close(fd);
    return at_stake != 0;
}

/* Notes a dead segment, and discards the oldest if that makes one too many. */
IMCORE_COLD void imcore_keep_newest(struct imcore_sweep *sweep, const char *name, uint64_t made_ns) {
    memcpy(sweep->names[sweep->free_place], name, strlen(name) + 1);
    sweep->made_ns[sweep->free_place] = made_ns;
    for (unsigned i = 0; i <= IMCORE_DEAD_ALLOWANCE; i++)
        if (sweep->made_ns[i] < sweep->made_ns[sweep->free_place])
            sweep->free_place = i;
    if (sweep->made_ns[sweep->free_place])
        imcore_unlink_if_dead(sweep, sweep->names[sweep->free_place], true);
}

IMCORE_COLD void imcore_sweep_file(struct imcore_sweep *sweep, const char *name) {
    struct stat file;
    if (fstatat(sweep->directory, name, &file, AT_SYMLINK_NOFOLLOW) != 0)
        return;
    if (!S_ISREG(file.st_mode) || file.st_uid != geteuid() || (sweep->served && file.st_size))
        return;
    bool has_data = imcore_unlink_if_dead(sweep, name, false);
    if (has_data && !sweep->served)
        imcore_keep_newest(sweep, name, IMCORE_NS(file.st_mtim));
}

/* Dead segments without data always go. When no daemon is there to drain the others, only the newest
 * few stay. Returns how many went with their data. */
IMCORE_COLD uint64_t imcore_sweep_channel(int directory, const char *channel) {
    bool served = imshm_is_locked(directory, imshm_channel_byte(channel));
    struct imcore_sweep sweep = {directory, served, 0, {{0}}, {0}, 0};
    char list[1024];
    for (;;) {
        long size = syscall(SYS_getdents64, directory, list, sizeof list);
        if (size <= 0)
            return sweep.discarded;
        uint16_t length;
        for (long at = 0; at < size; at += length) {
            const char *name = list + at + IMCORE_DIRENT_NAME;
            memcpy(&length, list + at + IMCORE_DIRENT_LENGTH, sizeof length);
            if (imshm_is_segment_name(name, channel) && strlen(name) < IMCORE_NAME_BYTES)
                imcore_sweep_file(&sweep, name);
        }
    }
}
