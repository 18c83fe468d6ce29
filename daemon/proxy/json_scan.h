/* Picks values out of JSON as it streams past, in a fixed amount of memory.
 *
 * JSON libraries hold at least one whole string, and here a string may be a prompt of 100 MB. This keeps
 * a text only if its key asks for that. It checks the structure, and takes any bare word for a value,
 * since Python's servers write NaN. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A key that is wanted. An array stands for its elements, so each of those is a value of the array's key. */
struct scan_key {
    const char *name; /* NULL ends a list */
    int field;        /* the caller's own */
    bool keeps_text;
    const struct scan_key *members;
};

enum scan_kind { SCAN_TEXT, SCAN_NUMBER, SCAN_TRUE, SCAN_FALSE, SCAN_NULL, SCAN_OBJECT_END };

struct scan_value {
    int field;
    enum scan_kind kind;
    const char *text; /* empty unless its key keeps it */
    bool is_empty, was_cut;
    double number;
};

enum { SCAN_TEXT_BYTES = 512, SCAN_KEY_DEPTH = 8, SCAN_DEPTH = 1024 };

struct json_scan {
    const struct scan_key *root;
    void (*take)(void *context, const struct scan_value *value);
    void *context;

    uint8_t state;
    bool is_key, is_escaped, has_escape;
    uint32_t depth;
    uint8_t is_object[SCAN_DEPTH / 8];              /* a bit for each open container */
    const struct scan_key *parents[SCAN_KEY_DEPTH]; /* the keys of the outermost of those; NULL if unwanted */
    const struct scan_key *key;                     /* of the value at hand */
    size_t length;                                  /* of the text or word at hand, kept or not */
    char text[SCAN_TEXT_BYTES + 2];                 /* with room for quotes around it */
};

/* `root` is the key of each outermost object. */
void json_scan_start(struct json_scan *scan, const struct scan_key *root,
                     void (*take)(void *context, const struct scan_value *value), void *context);

/* Takes any number of objects and arrays, cut anywhere. Returns false, and goes on doing so, once it
 * has met something else. */
bool json_scan_feed(struct json_scan *scan, const char *bytes, size_t size);

/* Whether all that it was fed is whole and valid. It is then ready for a new start, in any case. */
bool json_scan_finish(struct json_scan *scan);
