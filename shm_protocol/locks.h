/* Names and kernel locks: how each side knows that the other is alive. */
#pragma once

#include "segment.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* The first two are F_OFD_GETLK and F_OFD_SETLK, which libc shows only under _GNU_SOURCE. */
enum { IMSHM_OFD_GETLK = 36, IMSHM_OFD_SETLK = 37, IMSHM_MAX_CHANNEL = 64 };

/* FNV-1a. */
static inline uint64_t imshm_hash(const void *bytes, size_t size) {
    uint64_t hash = 0xcbf29ce484222325U;
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3U;
    return hash;
}

static inline bool imshm_channel_is_valid(const char *channel) {
    size_t n = strspn(channel, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.");
    return n > 0 && n <= IMSHM_MAX_CHANNEL && channel[n] == '\0';
}

static inline bool imshm_is_segment_name(const char *name, const char *channel) {
    size_t start = strlen(IMSHM_PREFIX);
    size_t end = start + strlen(channel);
    return !strncmp(name, IMSHM_PREFIX, start) && !strncmp(name + start, channel, end - start) &&
           strrchr(name, '.') == name + end;
}

/* A daemon claims its channel with a read lock on this byte of the directory itself. A lock file
 * could be deleted from under it, or be left behind with the wrong owner. */
static inline off_t imshm_channel_byte(const char *channel) {
    return (off_t)(imshm_hash(channel, strlen(channel)) >> 2);
}

/* Never waits. The lock lasts until the last descriptor and mapping made from `fd` are gone. */
static inline bool imshm_try_lock(int fd, short type, off_t byte) {
    struct flock lock = {type, SEEK_SET, byte, 1, 0};
    return fcntl(fd, IMSHM_OFD_SETLK, &lock) == 0;
}

/* Whether someone else holds `byte`. In doubt they do, so that nothing live is cleaned up. */
static inline bool imshm_is_locked(int fd, off_t byte) {
    struct flock lock = {F_WRLCK, SEEK_SET, byte, 1, 0};
    return fcntl(fd, IMSHM_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}
