/* Reading the environment. One file often feeds both the daemon and its producers, so a variable is
 * read here just as the daemon reads it. */
#pragma once

#include "handle.h"

#include <stdlib.h>

#define IMCORE_SPACES " \t\n\v\f\r"

/* The variable without a byte-order mark, the white space around it or one pair of quotes, copied to
 * `buffer`; or `fallback` if that leaves nothing. One too long for the buffer is returned as it is. */
IMCORE_COLD const char *imcore_setting(const char *name, const char *fallback, char *buffer, size_t size) {
    const char *whole = getenv(name);
    if (!whole)
        return fallback;
    const char *text = strncmp(whole, "\xef\xbb\xbf", 3) == 0 ? whole + 3 : whole;
    text += strspn(text, IMCORE_SPACES);
    size_t length = strlen(text);
    while (length && strchr(IMCORE_SPACES, text[length - 1]))
        length--;
    if (length >= 2 && (*text == '"' || *text == '\'') && text[length - 1] == *text) {
        text++;
        length -= 2;
    }
    if (length >= size)
        return whole;
    memcpy(buffer, text, length);
    buffer[length] = '\0';
    return length ? buffer : fallback;
}

IMCORE_COLD uint32_t imcore_number_setting(infermeter *m, const char *name, uint32_t most, uint32_t fallback) {
    char buffer[32];
    const char *text = imcore_setting(name, NULL, buffer, sizeof buffer);
    if (!text)
        return fallback;
    char *end;
    unsigned long value = strtoul(text, &end, 10);
    if (!*end && value <= most)
        return (uint32_t)value;
    IMCORE_REPORT(m, IMCORE_BAD_SETTING, EINVAL);
    return fallback;
}

IMCORE_COLD uint32_t imcore_level_setting(infermeter *m, uint32_t fallback) {
    char buffer[32];
    const char *text = imcore_setting("INFERMETER_LEVEL", imshm_level_name(fallback), buffer, sizeof buffer);
    for (uint32_t level = 0; level < IMSHM_LEVELS; level++)
        if (strcasecmp(text, imshm_level_name(level)) == 0)
            return level;
    IMCORE_REPORT(m, IMCORE_BAD_SETTING, EINVAL);
    return fallback;
}

/* A setting that makes no sense is reported, and its default is used. */
IMCORE_COLD void imcore_read_settings(infermeter *m, uint32_t default_level) {
    m->inherited.level = imcore_level_setting(m, default_level);
    uint32_t ring_kib = imcore_number_setting(m, "INFERMETER_RING_KB", IMSHM_MAX_RING_BYTES >> 10, 1024);
    m->inherited.ring_bytes = IMSHM_MIN_RING_BYTES;
    while (m->inherited.ring_bytes >> 10 < ring_kib)
        m->inherited.ring_bytes *= 2;
    struct stat config;
    uint32_t group = stat("/etc/infermeter", &config) == 0 ? config.st_gid : (gid_t)-1;
    m->inherited.group = imcore_number_setting(m, "INFERMETER_GROUP", UINT32_MAX, group);
}
