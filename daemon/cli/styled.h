/* Text for people. A style is a control byte within the text, and lasts until the next one. Other
 * people's text comes in only through printable(), which leaves no control in it, so it can neither set
 * a style nor reach the terminal as a command. */
#pragma once

#include "base/buffer.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

#define PLAIN "\1"
#define BOLD "\2"
#define DIM "\3"
#define GOOD "\4"
#define WARN "\5"
#define BAD "\6"
#define ACCENT "\7"
#define TITLE "\10"
enum { STYLE_COUNT = 9 };

static inline bool is_style(char byte) {
    return byte > 0 && byte < STYLE_COUNT;
}

/* Reads the locale. Call it first. */
void styled_start(void);

/* One of our own symbols, or its stand-in if the locale is not UTF-8. */
const char *glyph(const char *utf8, const char *ascii);

/* False under NO_COLOR. */
bool styled_has_colour(void);

/* Every text that this file returns lives until scratch_clear. */
const char *textf(const char *format, ...) __attribute__((format(printf, 1, 2)));
const char *textv(const char *format, va_list values) __attribute__((format(printf, 1, 0)));
const char *scratch_take(struct buffer *text); /* leaves the buffer empty */
void scratch_clear(void);

/* Untrusted text, with controls and stray bytes spelled out (\u001b). NULL gives "-". */
const char *printable(const char *text);
/* Untrusted text as one word of a shell command. */
const char *shell_word(const char *text);
/* " --name value", for a command that the user is to paste. A NULL value gives nothing, and so does the default
 * channel. */
const char *shell_flag(const char *name, const char *value);
const char *shell_channel_flag(const char *channel);

/* In terminal columns. */
int styled_width(const char *text);
int styled_lines(const char *text); /* how many newlines */
/* Returns the next line without its newline, or an empty one at the end, and moves *text past it. */
const char *take_line(const char **text);
/* Pads to `width` columns, or cuts with an ellipsis. A negative width pads on the left. */
const char *fitted(const char *text, int width);
const char *repeated(const char *text, int times);
/* Breaks a paragraph into lines at its spaces. Each line starts in `style`. */
const char *wrapped(const char *style, const char *text, int width);

/* COLUMNS, or else the terminal's width, or else one that suits a log. */
int output_width(void);

/* Styles become escape sequences on a terminal, and nothing anywhere else. Lines lose trailing spaces. */
void styled_print(FILE *out, const char *text);
/* One line on standard error, after the tool's name. */
void print_error(const char *format, ...) __attribute__((format(printf, 1, 2)));
