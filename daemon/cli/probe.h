/* Finds out whether a channel's daemon can read our segments, by trying.
 *
 * The daemon's user and groups may be hidden from us, and so may its address. So we make an empty file
 * as a producer makes a segment, and see whether it is opened. Every release of the daemon opens such
 * a file at once if it may, and otherwise passes it over without counting a loss. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct probe {
    int file, inotify;
    char path[128];
    uint64_t made_ns;
};

/* Returns false if it cannot be tried. Either way, call probe_stop. */
bool probe_start(struct probe *probe, const char *channel);
void probe_stop(struct probe *probe);

/* PROBE_TOO_LATE proves nothing: it was opened, but perhaps only to be cleared away. */
enum probe_result { PROBE_UNOPENED, PROBE_OPENED, PROBE_TOO_LATE };

enum probe_result probe_wait(const struct probe *probe, int timeout_ms);

/* Whether a file of this name is a probe, and no producer's. */
bool probe_has_name(const char *name);
