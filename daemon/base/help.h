/* A program or one of its commands, described once. --help is printed from this, and systemd/help/
 * makes the manual pages, the completions and the docs' tables from it. */
#pragma once

#include "base/options.h"

struct command_spec {
    const char *name;        /* as it is typed: "infermeterd", "infermeter top" */
    const char *summary;     /* one line, for its program's list of commands */
    const char *description; /* a paragraph, broken into lines */
    /* The words that are not flags, as the usage line shows them, and what each is, in the terms of an
     * option's argument. Both are NULL if it takes none. */
    const char *operands;
    const char *operand_kind;
    const struct option_spec *options;
    size_t option_count;
    const struct command_spec *const *commands;
    size_t command_count;
};

/* The last word of its name: "top". */
const char *command_word(const struct command_spec *command);

/* What follows the name in the usage line, before any operands. */
const char *command_syntax(const struct command_spec *command);

void help_print(const struct command_spec *command, FILE *out);
