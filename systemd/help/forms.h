/* The forms in which a program's option tables are written out. Each goes to standard output. */
#pragma once

#include "base/help.h"

void write_bash(const struct command_spec *program);
void write_zsh(const struct command_spec *program);
void write_fish(const struct command_spec *program);

/* Copies a manual page, filling in @VERSION@ and the lines @FLAGS@ and @COMMANDS@. */
void write_man(const struct command_spec *program, FILE *page);

/* Copies a page of the docs. The table under each line <!-- make docs: flags of COMMAND --> is written
 * anew. Returns false, having said why, if none of `programs` has that command. The list ends with NULL. */
bool write_markdown(const struct command_spec *const *programs, FILE *page);
