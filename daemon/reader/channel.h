/* A daemon's claim on its channel, and the protocol that it reads there. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>

/* Returns a descriptor of /dev/shm that holds the claim until it is closed, or -1 with the reason in `error`. */
int channel_claim(const char *channel, struct buffer *error);

/* What else a process can say of a channel. Like the claim, a mark is a lock on a byte of /dev/shm, so
 * it crosses users and containers, and goes with its holder however that ends. Many may hold one. */
enum channel_mark {
    CHANNEL_WANTED,   /* a server is to be measured here, even if it has no segment yet */
    CHANNEL_TEMPORARY /* its daemon has --stop-when-unused */
};

/* Returns a descriptor of /dev/shm that holds the mark until it is closed, or -1 with errno set. */
int channel_set_mark(const char *channel, enum channel_mark mark);
void channel_clear_mark(int directory, const char *channel, enum channel_mark mark);

/* These two take such a descriptor, and leave out what it holds itself. */
bool channel_has_mark(int directory, const char *channel, enum channel_mark mark);
bool channel_is_claimed(int directory, const char *channel);

/* As MAJOR.MINOR. */
const char *protocol_version(void);
