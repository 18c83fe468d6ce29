/* Clearing away this user's dead segments, so that a crash loop cannot fill /dev/shm. It allocates
 * nothing, since a child of a threaded host gets here with malloc's locks in any state. */
#pragma once

#include "handle.h"

#include <sys/stat.h>
#include <sys/syscall.h>

/* The last two are offsets in the kernel's struct linux_dirent64. */
enum { IMCORE_DEAD_ALLOWANCE = 8, IMCORE_NAME_BYTES = 96, IMCORE_DIRENT_LENGTH = 16, IMCORE_DIRENT_NAME = 19 };

#define IMCORE_WORD(field) (offsetof(struct imshm_header, field) / 8)

/* Whether a segment is dead and holds data, which is judged under its lock. A dead one without data
 * is unlinked. So is one with data if `lost` is given, and then *lost grows by the segments' worth
 * that went: its own, and any that it had yet to report. */
IMCORE_COLD bool imcore_seize(int dir, const char *name, uint64_t *lost) {
    uint64_t words[IMCORE_WORD(reserved3)]; /* the stack may be small */
    int fd = openat(dir, name, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    bool dead = fd >= 0 && imshm_try_lock(fd, F_WRLCK, 0);
    bool has_data = dead && pread(fd, words, sizeof words, 0) == sizeof words && words[0];
    if (dead && (lost || !has_data) && !unlinkat(dir, name, 0) && lost && has_data)
        *lost += 1 + words[IMCORE_WORD(tally[IMSHM_DISCARDED])] - words[IMCORE_WORD(tally_taken[IMSHM_DISCARDED])];
    if (dead)
        imshm_try_lock(fd, F_UNLCK, 0); /* closing is not enough if another thread has forked */
    if (fd >= 0)
        close(fd);
    return has_data;
}

/* Emptied segments always go. When no daemon is there to drain the others, only the newest few are
 * spared. Returns how many went with their data. */
IMCORE_COLD uint64_t imcore_sweep(int dir, const char *channel) {
    char list[1024], spared[IMCORE_DEAD_ALLOWANCE + 1][IMCORE_NAME_BYTES];
    uint64_t made_ns[IMCORE_DEAD_ALLOWANCE + 1] = {0}, lost = 0;
    bool served = imshm_is_locked(dir, imshm_channel_byte(channel));
    uint16_t length = 0;
    unsigned spare = 0; /* `spare` is the one place in `spared` that is always free */
    struct stat file;
    for (long size; (size = syscall(SYS_getdents64, dir, list, sizeof list)) > 0;) {
        for (long at = 0; at < size; at += length) {
            const char *name = list + at + IMCORE_DIRENT_NAME;
            memcpy(&length, list + at + IMCORE_DIRENT_LENGTH, sizeof length);
            if (!imshm_is_segment_name(name, channel) || strlen(name) >= IMCORE_NAME_BYTES ||
                fstatat(dir, name, &file, AT_SYMLINK_NOFOLLOW) || !S_ISREG(file.st_mode) || file.st_uid != geteuid())
                continue;
            if ((served && file.st_size) || !imcore_seize(dir, name, NULL) || served)
                continue;
            memcpy(spared[spare], name, strlen(name) + 1);
            made_ns[spare] = IMCORE_NS(file.st_mtim);
            for (unsigned i = 0; i <= IMCORE_DEAD_ALLOWANCE; i++)
                spare = made_ns[i] < made_ns[spare] ? i : spare;
            if (made_ns[spare])
                imcore_seize(dir, spared[spare], &lost);
        }
    }
    return lost;
}
