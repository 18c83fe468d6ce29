/* What the forms share. */
#pragma once

/* What a shell can offer for an option's argument or a command's operand. */
enum completion { COMPLETE_NOTHING, COMPLETE_FILE, COMPLETE_DIRECTORY, COMPLETE_CHOICE };
enum completion completion_of(const char *argument);

/* Prints the words of a choice, with spaces between. */
void print_choices(const char *argument);

/* Prints `text`, with a backslash before each of the characters in `special`. */
void print_escaped(const char *text, const char *special);
