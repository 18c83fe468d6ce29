/* Making other people's text safe to pass on. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>
#include <stdint.h>

/* Reads the UTF-8 character at `text` and returns its length. A byte that starts none has length 1
 * and the code TEXT_INVALID. */
enum { TEXT_INVALID = 0x110000 };
size_t text_decode(const char *text, uint32_t *code);

/* These two append a repaired copy with no NUL, at most three times as long, and return whether it
 * needed repair. In UTF-8, each stray byte becomes U+FFFD. In a name, each character that
 * Prometheus forbids becomes '_', and one is put before a leading digit. */
bool text_add_utf8(struct buffer *out, const char *text);
bool text_add_name(struct buffer *out, const char *text, bool colons);

/* Appends a JSON string literal. It escapes whatever a terminal or a log reader might act on, so it
 * also serves as the quoted form in a key=value line. */
void text_add_quoted(struct buffer *out, const char *text);

/* Strips, in place, what editors and shells leave around a value: a byte-order mark, white space
 * and one pair of quotes. */
char *text_trim(char *text);

static inline bool text_starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_is_utf8(const char *text);

/* In code points, of text that is UTF-8. */
size_t text_count_characters(const char *text);

bool text_is_ascii(const char *text);

/* Windows PowerShell's `>` writes UTF-16. This makes such a file ASCII, and any other character a byte that is
 * not UTF-8. It leaves other files as they are. */
void text_narrow_utf16(struct buffer *file);
