/* The tool's commands, with their flags and their help. */
#pragma once

#include "base/help.h"
#include "cli/commands.h"

struct command {
    struct command_spec spec;
    int min_operands;
    int max_operands;
    bool wraps_command; /* its operands are another program's command line */
    int (*run)(const struct arguments *arguments);
};

extern const struct command_spec TOOL_COMMAND;

/* NULL if no command has this word. */
const struct command *command_find(const char *word);
