/* Opening and closing a handle, and asking it what is wrong. */
#pragma once

#include "registry.h"
#include "writer.h"

#include <stdlib.h>

typedef enum {
    INFERMETER_LEVEL_OFF,
    INFERMETER_LEVEL_BASIC,
    INFERMETER_LEVEL_LANES,
    INFERMETER_LEVEL_KERNEL
} infermeter_level;

static inline const char *imcore_setting(const char *name, const char *fallback) {
    const char *text = getenv(name);
    return text && *text ? text : fallback;
}

IMCORE_COLD uint32_t imcore_number_setting(infermeter *m, const char *name, uint32_t most, uint32_t fallback) {
    char *end;
    const char *text = imcore_setting(name, "");
    unsigned long value = strtoul(text, &end, 10);
    if (*end || value > most)
        IMCORE_REPORT(m, IMCORE_BAD_SETTING, EINVAL);
    return !*text || *end || value > most ? fallback : (uint32_t)value;
}

/* A setting that makes no sense is reported, and its default is used. */
IMCORE_COLD void imcore_read_settings(infermeter *m) {
    const char *levels[] = {"off", "basic", "lanes", "kernel"}, *wanted = imcore_setting("INFERMETER_LEVEL", "basic");
    struct stat config;
    m->kept.level = INFERMETER_LEVEL_BASIC;
    for (uint32_t i = 0; i < 4; i++)
        m->kept.level = strcasecmp(wanted, levels[i]) ? m->kept.level : i;
    if (strcasecmp(wanted, levels[m->kept.level]) != 0)
        IMCORE_REPORT(m, IMCORE_BAD_SETTING, EINVAL);
    uint32_t kib = imcore_number_setting(m, "INFERMETER_RING_KB", IMSHM_MAX_RING_BYTES >> 10, 1024);
    for (m->kept.ring_bytes = IMSHM_MIN_RING_BYTES; m->kept.ring_bytes >> 10 < kib;)
        m->kept.ring_bytes *= 2;
    uint32_t group = stat("/etc/infermeter", &config) ? (gid_t)-1 : config.st_gid;
    m->kept.group = imcore_number_setting(m, "INFERMETER_GROUP", UINT32_MAX, group);
}

/* Everything that comes before the segment. Returns 0, or what went wrong with errno set. */
IMCORE_COLD unsigned imcore_prepare(infermeter *m, const char *model) {
    const char *channel = imcore_setting("INFERMETER_CHANNEL", "default");
    struct imcore_definition self = {IMSHM_PRODUCER, 0, model, imcore_setting("INFERMETER_LABELS", ""), NULL, NULL, 0};
    m->kept.abi = IMCORE_ABI;
    imcore_read_settings(m);
    m->kept.first_tag = (uint32_t)imcore_clock_ns(CLOCK_MONOTONIC) << 8 | IMSHM_LIVE;
    m->kept.dictionary_end = IMSHM_HEADER_BYTES;
    errno = EINVAL;
    if (!imshm_channel_is_valid(channel))
        return IMCORE_BAD_CHANNEL;
    if (imcore_encode(&m->process.draft, self))
        return IMCORE_BAD_ARGUMENT;
    memcpy(m->kept.channel, channel, strlen(channel) + 1);
    m->kept.dictionary = (char *)imcore_map_private(NULL, IMSHM_MAX_DICTIONARY_END, PROT_NONE);
    if (!m->kept.dictionary || madvise(&m->process, sizeof m->process, IMCORE_WIPEONFORK))
        return IMCORE_NO_SEGMENT;
    return imcore_intern(m, NULL, &m->process.draft) ? 0 : IMCORE_NO_SEGMENT;
}

/* Turns the handle off for good and lets the daemon finish with its segment. Other threads may
 * still be recording, and calls made afterwards do nothing. */
IMCORE_COLD void infermeter_close(infermeter *m) {
    if (!IMCORE_USABLE(m))
        return;
    struct imcore_host host = imcore_lock(m);
    IMSHM_RELEASE(&m->kept.closed, 1U);
    struct imshm_header *header = imcore_segment(m);
    char *dictionary = IMSHM_EXCHANGE(&m->kept.dictionary, NULL);
    IMSHM_RELEASE(&m->process.header, &m->kept.off);
    if (header)
        imcore_detach(m, header);
    if (dictionary)
        munmap(dictionary, IMSHM_MAX_DICTIONARY_END);
    imcore_unlock(m, &host);
}

/* Starts recording for a model, whose name becomes the label model_name (NULL for none). It needs
 * no daemon, and the result needs no check: a handle that cannot work does nothing. */
IMCORE_COLD infermeter *infermeter_open(const char *model) {
    int host_error = errno;
    infermeter *m = (infermeter *)imcore_map_private(NULL, sizeof *m, PROT_READ | PROT_WRITE);
    unsigned problem = m ? imcore_prepare(m, model ? model : "") : 0;
    if (problem)
        IMCORE_REPORT(m, problem, errno);
    if (problem || (m && imcore_attach(m) == &m->kept.off))
        infermeter_close(m);
    if (m && m->kept.problem)
        IMCORE_TALLY(m->process.header, IMSHM_BAD_SETTING, 1);
    errno = host_error;
    return m;
}

/* The latest thing that went wrong in opening or registering, as an errno value; 0 if nothing has. */
static inline int infermeter_error(const infermeter *m) {
    return IMCORE_USABLE(m) ? (int)(IMSHM_LOAD(&m->kept.problem) & 0xffff) : EBADF;
}

/* The same as a sentence, or NULL if nothing has gone wrong. */
static inline const char *infermeter_error_text(const infermeter *m) {
    const char *texts[] = {NULL,
                           "INFERMETER_CHANNEL must be 1 to 64 letters, digits, dots, dashes or underscores",
                           "INFERMETER_LEVEL, INFERMETER_RING_KB or INFERMETER_GROUP is invalid and was ignored",
                           "a name or label value is NULL, or a name, help text, labels or bounds are too long",
                           "the system refused to create or map a segment in /dev/shm (it takes Linux 4.14 or later)",
                           "there is no room in /dev/shm, or the dictionary of series is full"};
    return IMCORE_USABLE(m) ? texts[IMSHM_LOAD(&m->kept.problem) >> 16] : "the handle is NULL or of another ABI";
}

/* The level now. An operator can change it at any time. */
IMCORE_HOT infermeter_level infermeter_get_level(infermeter *m) {
    struct imshm_header *header = imcore_header(m);
    return (infermeter_level)(header ? IMSHM_LOAD(&header->level) & 3 : 0);
}

/* For skipping work that only feeds metrics. */
IMCORE_HOT bool infermeter_enabled(infermeter *m) {
    return imcore_active(m) != NULL;
}

/* CLOCK_MONOTONIC in nanoseconds; 0, with no clock read, at level off. */
IMCORE_HOT uint64_t infermeter_now(infermeter *m) {
    return imcore_active(m) ? imcore_clock_ns(CLOCK_MONOTONIC) : 0;
}
