/* A daemon's claim on its channel, and the protocol that it reads there. */
#pragma once

#include "base/buffer.h"

/* Returns a descriptor of /dev/shm that holds the claim until it is closed, or -1 with the reason in `error`. */
int channel_claim(const char *channel, struct buffer *error);

/* As MAJOR.MINOR. */
const char *protocol_version(void);
