/* Settings from flags and the environment, read by one table. A flag --max-series has the variable
 * INFERMETER_MAX_SERIES, and wins over it. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct option_spec;

/* Stores `text` in `field`. Returns NULL, or what the option takes. `text` outlives the settings. */
typedef const char *option_parser(const struct option_spec *spec, const char *text, void *field);

struct option_spec {
    const char *name;
    /* What it takes. NULL for a switch; for a choice, its words with '|' between. A shell completes
     * those words, and the names of files for PATH and DIR. */
    const char *argument;
    option_parser *parse;
    size_t offset;
    const char *fallback; /* the default, or NULL to leave the field zero */
    const char *help;
};

/* quantity.h has the forms of counts, sizes and durations. */
option_parser option_text;     /* const char * */
option_parser option_channel;  /* const char * */
option_parser option_switch;   /* bool */
option_parser option_choice;   /* int: which word, from 0 */
option_parser option_count;    /* uint64_t, from 1 */
option_parser option_bytes;    /* uint64_t, above 0 */
option_parser option_duration; /* uint64_t nanoseconds, above 0 */
option_parser option_duration_or_zero;
/* As option_text, for a flag whose variable belongs to another command. */
option_parser option_text_without_variable;

/* A switch with no default has no variable: INFERMETER_VERSION may well mean something else. */
bool option_has_variable(const struct option_spec *spec);

/* The variable of the flag with this name. */
struct option_variable {
    char name[64];
};
struct option_variable option_variable(const char *flag);

struct options {
    const struct option_spec *specs;
    size_t count;
    bool wraps_command;  /* flags end at "--" or at the first other word, and the rest is left as it is */
    struct buffer texts; /* pointers to the texts that the settings borrow */
};

/* Takes each setting from its flag, else its variable, else its default. Words that are not flags are moved to the
 * front of `argv`, after the program's name, and *argc is cut to match. On failure it appends one
 * line's worth to `error`. */
bool options_read(struct options *options, int *argc, char **argv, void *settings, struct buffer *error);
void options_free(struct options *options);

/* Any variable's text, trimmed, which lasts until options_free. An empty one counts as unset, and gives NULL. */
const char *options_find_variable(struct options *options, const char *name);
