/* Looking at segments from beside the daemon, for the command-line tool. It takes no lock and moves
 * no tail, so neither a producer nor a daemon can tell. The level is all that it writes. */
#pragma once

#include "catalog/loss.h"
#include "shm_protocol/locks.h"

#include <limits.h>
#include <sys/types.h>

#define LEVEL_CHOICES "off|basic|lanes|kernel"

struct inspected {
    char name[NAME_MAX + 1], channel[IMSHM_MAX_CHANNEL + 1];
    uid_t uid;
    gid_t gid;
    mode_t mode;
    uint64_t used_bytes;
    /* Why this user cannot read it, or LOSS_NONE. The fields after these two need LOSS_NONE. */
    enum loss refusal;
    char detail[128];
    bool live;
    uint32_t pid, level;
    uint16_t minor_version;
    char command[17];
    char *model; /* raw bytes; empty for none */
};

struct inspection {
    int directory;
    struct inspected *segments; /* by channel, then pid */
    size_t count;
};

/* Lists the segments of a channel, or with NULL of all, leaving out those that are empty or still
 * being made. Returns false with errno set. Either way, call inspect_free. */
bool inspect_segments(struct inspection *inspection, const char *channel);
void inspect_free(struct inspection *inspection);

/* Whether a daemon that shares this /dev/shm has claimed the channel. */
bool inspect_has_daemon(const struct inspection *inspection, const char *channel);

/* Returns false if the segment has gone, or has been damaged, since it was listed. */
bool inspect_set_level(const struct inspection *inspection, const struct inspected *inspected, uint32_t level);

const char *inspect_level_name(uint32_t level);
