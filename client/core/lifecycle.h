/* Opening and closing a handle, and asking it what is wrong. */
#pragma once

#include "registry.h"
#include "settings.h"
#include "writer.h"

typedef enum {
    INFERMETER_LEVEL_OFF,
    INFERMETER_LEVEL_BASIC,
    INFERMETER_LEVEL_LANES,
    INFERMETER_LEVEL_KERNEL
} infermeter_level;

/* Everything between the settings and the segment. Returns 0, or what went wrong with errno set. */
IMCORE_COLD unsigned imcore_prepare(infermeter *m, const char *model, const char *const *own_labels) {
    char buffer[IMSHM_MAX_CHANNEL + 1];
    const char *channel = imcore_setting("INFERMETER_CHANNEL", "default", buffer, sizeof buffer);
    const char *labels = getenv("INFERMETER_LABELS"); /* untrimmed, as it is the daemon that reads them */
    errno = EINVAL;
    if (!imshm_channel_is_valid(channel))
        return IMCORE_BAD_CHANNEL;
    if (imcore_encode(&m->process.buffer, model, labels, own_labels, NULL, 0) != 0)
        return IMCORE_BAD_ARGUMENT;
    m->process.buffer.entry.type = IMSHM_PRODUCER;
    memcpy(m->inherited.channel, channel, strlen(channel) + 1);
    m->inherited.first_tag = ((uint32_t)imcore_clock_ns(CLOCK_MONOTONIC) << 8 & ~IMCORE_PINNED_GAUGE) | IMSHM_LIVE;
    m->inherited.dictionary_end = IMSHM_HEADER_BYTES;
    m->inherited.dictionary = (char *)imcore_map_private(NULL, IMSHM_MAX_DICTIONARY_END, PROT_NONE);
    if (!m->inherited.dictionary)
        return IMCORE_NO_SEGMENT;
    if (madvise(&m->process, sizeof m->process, IMCORE_WIPEONFORK) != 0) {
        errno = errno == EINVAL ? ENOSYS : errno;
        return IMCORE_NO_SEGMENT;
    }
    return imcore_intern(m, NULL, &m->process.buffer.entry) ? 0 : IMCORE_NO_SEGMENT;
}

/* Turns the handle off for good and lets the daemon finish with its segment. Other threads may
 * still be recording, and calls made afterwards do nothing. */
IMCORE_COLD void infermeter_close(infermeter *m) {
    if (!IMCORE_USABLE(m))
        return;
    struct imcore_host host = imcore_lock(m);
    char *dictionary = m->inherited.dictionary;
    IMSHM_STORE(&m->inherited.closed, 1U);
    /* Pairs with a fork by another thread: a child that has no dictionary finds the handle closed. */
    IMSHM_RELEASE(&m->inherited.dictionary, (char *)NULL);
    struct imshm_header *header = imcore_segment(m);
    /* Pairs with the acquire in imcore_header: a thread that finds the stand-in finds the handle closed. */
    IMSHM_RELEASE(&m->process.header, &m->inherited.off);
    if (header)
        imcore_detach(m, header);
    if (dictionary)
        munmap(dictionary, IMSHM_MAX_DICTIONARY_END);
    imcore_unlock(m, &host);
}

IMCORE_COLD void imcore_start(infermeter *m, const char *model, const char *const *labels) {
    m->inherited.abi = IMCORE_ABI;
    imcore_find_exit_word(m);
    imcore_read_settings(m, INFERMETER_LEVEL_BASIC);
    bool bad_setting = m->inherited.problem != 0;
    unsigned problem = imcore_prepare(m, model ? model : "", labels);
    if (problem)
        IMCORE_REPORT(m, problem, errno);
    struct imshm_header *header = problem ? &m->inherited.off : imcore_attach(m);
    if (header == &m->inherited.off)
        infermeter_close(m);
    else if (bad_setting)
        IMCORE_TALLY(header, IMSHM_BAD_SETTING, 1);
}

/* Starts recording for a model, whose name becomes the label model_name (NULL for none). It needs
 * no daemon, and the result needs no check: a handle that cannot work does nothing. */
IMCORE_COLD infermeter *infermeter_open(const char *model) {
    int host_error = errno;
    infermeter *m = (infermeter *)imcore_map_private(NULL, sizeof *m, PROT_READ | PROT_WRITE);
    if (m)
        imcore_start(m, model, NULL);
    errno = host_error;
    return m;
}

/* The latest thing that went wrong in opening or registering, as an errno value; 0 if nothing has. */
static inline int infermeter_error(const infermeter *m) {
    return IMCORE_USABLE(m) ? (int)(IMSHM_LOAD(&m->inherited.problem) & 0xffff) : EBADF;
}

/* The same as a sentence, or NULL if nothing has gone wrong. */
static inline const char *infermeter_error_text(const infermeter *m) {
    if (!IMCORE_USABLE(m))
        return "the handle is NULL or of another ABI";
    uint32_t problem = IMSHM_LOAD(&m->inherited.problem);
    if (problem == (IMCORE_NO_SEGMENT << 16 | ENOSYS))
        return "the kernel lacks MADV_WIPEONFORK: it is older than Linux 4.14, or a sandbox such as gVisor";
    if (problem == (IMCORE_NO_SEGMENT << 16 | ENOLCK))
        return "the kernel refuses open-file-description locks (F_OFD_SETLK), as a sandbox such as gVisor may";
    const char *texts[] = {NULL,
                           "INFERMETER_CHANNEL must be 1 to 64 letters, digits, dots, dashes or underscores",
                           "INFERMETER_LEVEL, INFERMETER_RING_KB or INFERMETER_GROUP is invalid and was ignored",
                           "a name or label value is NULL, or a name, help text, labels or bounds are too long",
                           "the system refused to create or map a segment in /dev/shm",
                           "there is no room in /dev/shm, or the dictionary of series is full"};
    return texts[problem >> 16];
}

/* The level now. An operator can change it at any time. */
IMCORE_HOT infermeter_level infermeter_get_level(infermeter *m) {
    struct imshm_header *header = imcore_header(m);
    return (infermeter_level)(header ? IMSHM_LOAD(&header->level) % IMSHM_LEVELS : 0);
}

/* For skipping work that only feeds metrics. */
IMCORE_HOT bool infermeter_enabled(infermeter *m) {
    return imcore_active(m) != NULL;
}

/* CLOCK_MONOTONIC in nanoseconds; 0, with no clock read, at level off. */
IMCORE_HOT uint64_t infermeter_now(infermeter *m) {
    return imcore_active(m) ? imcore_clock_ns(CLOCK_MONOTONIC) : 0;
}
