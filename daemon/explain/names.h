/* An engine's phases or pauses, numbered so that a step can name one in two bytes. */
#pragma once

#include <stdint.h>

enum { MOST_NAMES = 16, NOBODY = UINT16_MAX };

struct names {
    unsigned count;
    uint64_t ids[MOST_NAMES]; /* the latest that each was given under */
    char *texts[MOST_NAMES];
};

uint16_t names_add(struct names *names, uint64_t id, const char *text);

/* NOBODY if there is no room. One text may come under several ids, but an id always has the same text. */
static inline uint16_t names_number(struct names *names, uint64_t id, const char *text) {
    for (unsigned i = 0; i < names->count; i++)
        if (names->ids[i] == id)
            return (uint16_t)i;
    return names_add(names, id, text);
}

/* NULL for NOBODY. */
const char *names_text(const struct names *names, uint16_t number);

void names_free(struct names *names);
