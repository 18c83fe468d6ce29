#include "reader/inspect.h"

#include "base/alloc.h"
#include "base/text.h"
#include "reader/definition.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

/* segment_open trusts the groups that we are in. Root may act for any, so it joins for the moment. */
static struct segment_verdict open_as_member(struct segment *segment, int directory, const struct inspected *file) {
    gid_t own = getegid();
    bool joined = geteuid() == 0 && setegid(file->gid) == 0;
    struct segment_verdict verdict = segment_open(segment, directory, file->name);
    if (joined && setegid(own) != 0)
        abort();
    return verdict;
}

static enum loss read_producer(struct inspected *inspected, const struct segment *segment) {
    struct entry_copy copy;
    inspected->live = imshm_is_locked(segment->fd, 0);
    inspected->pid = segment->pid;
    inspected->level = IMSHM_LOAD(&segment->shared->level) & 3;
    inspected->minor_version = (uint16_t)(IMSHM_LOAD(&segment->shared->signature) >> 48);
    memcpy(inspected->command, segment->command, sizeof inspected->command);
    enum loss damage = entry_read_producer(segment, &copy);
    if (!damage)
        inspected->model = copy_text(copy.name);
    return damage;
}

static bool read_name(struct inspected *inspected, const char *name) {
    if (!text_starts_with(name, IMSHM_PREFIX))
        return false;
    const char *channel = name + strlen(IMSHM_PREFIX);
    const char *dot = strrchr(channel, '.');
    if (!dot || dot - channel > IMSHM_MAX_CHANNEL)
        return false;
    snprintf(inspected->channel, sizeof inspected->channel, "%.*s", (int)(dot - channel), channel);
    snprintf(inspected->name, sizeof inspected->name, "%s", name);
    return imshm_channel_is_valid(inspected->channel);
}

static bool examine(struct inspected *inspected, int directory) {
    struct stat file;
    struct segment segment;
    if (fstatat(directory, inspected->name, &file, AT_SYMLINK_NOFOLLOW) != 0)
        return false;
    /* It is not yet a segment, or is the probe of an `infermeter run`, which would take our open for a daemon's. */
    if (S_ISREG(file.st_mode) && file.st_size == 0)
        return false;
    inspected->uid = file.st_uid;
    inspected->gid = file.st_gid;
    inspected->mode = file.st_mode;
    inspected->used_bytes = (uint64_t)file.st_blocks * 512;
    struct segment_verdict verdict = open_as_member(&segment, directory, inspected);
    inspected->refusal = verdict.cause;
    memcpy(inspected->detail, verdict.detail, sizeof inspected->detail);
    if (verdict.state != SEGMENT_MAPPED)
        return verdict.state == SEGMENT_REJECTED;
    inspected->refusal = read_producer(inspected, &segment);
    segment_close(&segment);
    return true;
}

static int by_channel_and_pid(const void *left, const void *right) {
    const struct inspected *a = left;
    const struct inspected *b = right;
    int order = strcmp(a->channel, b->channel);
    return order ? order : a->pid != b->pid ? (a->pid > b->pid) - (a->pid < b->pid) : strcmp(a->name, b->name);
}

bool inspect_segments(struct inspection *inspection, const char *channel) {
    *inspection = (struct inspection){.directory = open(IMSHM_DIRECTORY, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    DIR *listing = inspection->directory < 0 ? NULL : opendir(IMSHM_DIRECTORY);
    if (!listing)
        return false;
    segment_guard_start();
    struct buffer found = {0};
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct inspected inspected = {0};
        if (read_name(&inspected, entry->d_name) && (!channel || strcmp(channel, inspected.channel) == 0) &&
            examine(&inspected, inspection->directory))
            buffer_add(&found, &inspected, sizeof inspected);
    }
    closedir(listing);
    inspection->segments = (struct inspected *)(void *)found.bytes;
    inspection->count = found.size / sizeof *inspection->segments;
    if (found.size)
        qsort(inspection->segments, inspection->count, sizeof *inspection->segments, by_channel_and_pid);
    return true;
}

void inspect_free(struct inspection *inspection) {
    for (size_t i = 0; i < inspection->count; i++)
        free(inspection->segments[i].model);
    free(inspection->segments);
    if (inspection->directory >= 0)
        close(inspection->directory);
}

bool inspect_has_daemon(const struct inspection *inspection, const char *channel) {
    return inspection->directory >= 0 && imshm_is_locked(inspection->directory, imshm_channel_byte(channel));
}

bool inspect_set_level(const struct inspection *inspection, const struct inspected *inspected, uint32_t level) {
    struct segment segment;
    if (open_as_member(&segment, inspection->directory, inspected).state != SEGMENT_MAPPED)
        return false;
    IMSHM_STORE(&segment.shared->level, level);
    /* A store that met a truncated file went to the zeros that the SIGBUS handler put there. */
    bool stored = !segment_damage(&segment);
    segment_close(&segment);
    return stored;
}

const char *inspect_level_name(uint32_t level) {
    return imshm_level_name(level);
}
