#include "cli/probe.h"

#include "base/clock.h"
#include "base/text.h"
#include "cli/variable.h"
#include "shm_protocol/locks.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#define NAME_MARK ".probe-"

/* After a second the daemon tries to clear an empty file away, and root opens any file for that. */
#define MEANINGFUL_NS NS_PER_SECOND

/* The group that a producer gives its segment, or -1. See client/core/settings.h. */
static gid_t shared_group(void) {
    const char *digits = variable_text("INFERMETER_GROUP");
    char *end = NULL;
    unsigned long group = digits ? strtoul(digits, &end, 10) : 0;
    if (digits && !*end && group <= UINT32_MAX)
        return (gid_t)group;
    struct stat folder;
    return stat("/etc/infermeter", &folder) == 0 ? folder.st_gid : (gid_t)-1;
}

bool probe_start(struct probe *probe, const char *channel) {
    snprintf(probe->path, sizeof probe->path, IMSHM_DIRECTORY "/" IMSHM_PREFIX "%s" NAME_MARK "%" PRIx64, channel,
             clock_ns(CLOCK_REALTIME));
    probe->inotify = inotify_init1(IN_CLOEXEC);
    probe->made_ns = monotonic_ns();
    probe->file = open(probe->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (probe->file < 0 || inotify_add_watch(probe->inotify, probe->path, IN_OPEN) < 0)
        return false;
    /* Held, it looks like a segment that is still being made, which the daemon opens in every poll. */
    imshm_try_lock(probe->file, F_WRLCK, 0);
    gid_t group = shared_group();
    bool is_shared = group != (gid_t)-1 && fchown(probe->file, (uid_t)-1, group) == 0;
    fchmod(probe->file, is_shared ? 0660 : 0600);
    return true;
}

void probe_stop(struct probe *probe) {
    if (probe->inotify >= 0)
        close(probe->inotify);
    if (probe->file < 0)
        return;
    unlink(probe->path);
    close(probe->file);
}

enum probe_result probe_wait(const struct probe *probe, int timeout_ms) {
    if (poll(&(struct pollfd){.fd = probe->inotify, .events = POLLIN}, 1, timeout_ms) <= 0)
        return PROBE_UNOPENED;
    return monotonic_ns() - probe->made_ns < MEANINGFUL_NS ? PROBE_OPENED : PROBE_TOO_LATE;
}

bool probe_has_name(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot && text_starts_with(dot, NAME_MARK);
}
