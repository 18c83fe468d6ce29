#pragma once

#include <ctype.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

static inline unsigned hex_digit_value(char digit) {
    return (unsigned)(digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10);
}

/* Reads `count` bytes from the start of `text`. Returns false if it has too few digits. */
static inline bool hex_decode(const char *text, uint8_t *bytes, size_t count) {
    for (size_t i = 0; i < count; i++, text += 2) {
        if (!isxdigit((unsigned char)text[0]) || !isxdigit((unsigned char)text[1]))
            return false;
        bytes[i] = (uint8_t)(hex_digit_value(text[0]) << 4 | hex_digit_value(text[1]));
    }
    return true;
}
