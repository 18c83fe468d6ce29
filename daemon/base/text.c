#include "base/text.h"

#include <ctype.h>

size_t text_decode(const char *text, uint32_t *code) {
    static const uint32_t LEAST[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    *code = bytes[0] < 0x80 ? bytes[0] : TEXT_INVALID;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return 1;
    size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    uint32_t value = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 1;
        value = value << 6 | (bytes[i] & 0x3fU);
    }
    if (value < LEAST[length] || value >= TEXT_INVALID || (value >= 0xd800 && value <= 0xdfff))
        return 1;
    *code = value;
    return length;
}

bool text_add_utf8(struct buffer *out, const char *text) {
    bool repaired = false;
    while (*text) {
        uint32_t code;
        size_t length = text_decode(text, &code);
        if (code == TEXT_INVALID)
            buffer_add_text(out, "\xef\xbf\xbd");
        else
            buffer_add(out, text, length);
        repaired |= code == TEXT_INVALID;
        text += length;
    }
    return repaired;
}

bool text_add_name(struct buffer *out, const char *text, bool colons) {
    bool repaired = isdigit((unsigned char)*text);
    if (repaired)
        buffer_add_char(out, '_');
    while (*text) {
        uint32_t code;
        text += text_decode(text, &code);
        bool legal = code < 0x80 && (isalnum((int)code) || code == '_' || (colons && code == ':'));
        buffer_add_char(out, (char)(legal ? code : '_'));
        repaired |= !legal;
    }
    return repaired;
}

/* C0 and C1 controls, the line and paragraph separators, and the marks that reorder text. */
static bool is_control(uint32_t code) {
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

void text_add_quoted(struct buffer *out, const char *text) {
    buffer_add_char(out, '"');
    while (*text) {
        uint32_t code;
        size_t length = text_decode(text, &code);
        if (code == '"' || code == '\\')
            buffer_add_char(out, '\\');
        if (code == '\n')
            buffer_add_text(out, "\\n");
        else if (code == TEXT_INVALID)
            buffer_add_text(out, "\\ufffd");
        else if (is_control(code))
            buffer_printf(out, "\\u%04x", code);
        else
            buffer_add(out, text, length);
        text += length;
    }
    buffer_add_char(out, '"');
}

char *text_trim(char *text) {
    if (text_starts_with(text, "\xef\xbb\xbf"))
        text += 3;
    while (isspace((unsigned char)*text))
        text++;
    size_t length = strlen(text);
    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    if (length >= 2 && (*text == '"' || *text == '\'') && text[length - 1] == *text) {
        text++;
        length -= 2;
    }
    text[length] = '\0';
    return text;
}

bool text_is_utf8(const char *text) {
    uint32_t code = 0;
    while (*text && code != TEXT_INVALID)
        text += text_decode(text, &code);
    return code != TEXT_INVALID;
}

/* Eight bytes at a time, since each request's id comes here. */
bool text_is_ascii(const char *text) {
    size_t length = strlen(text);
    uint64_t seen = 0;
    size_t at = 0;
    for (uint64_t eight; at + sizeof eight <= length; at += sizeof eight) {
        memcpy(&eight, text + at, sizeof eight);
        seen |= eight;
    }
    for (; at < length; at++)
        seen |= (uint8_t)text[at];
    return !(seen & UINT64_C(0x8080808080808080));
}

size_t text_count_characters(const char *text) {
    size_t count = strlen(text);
    for (const char *at = text_is_ascii(text) ? "" : text; *at; at++)
        count -= (*at & 0xc0) == 0x80;
    return count;
}

void text_narrow_utf16(struct buffer *file) {
    bool little = file->size >= 2 && memcmp(file->bytes, "\xff\xfe", 2) == 0;
    bool big = file->size >= 2 && memcmp(file->bytes, "\xfe\xff", 2) == 0;
    if ((!little && !big) || file->size % 2)
        return;
    size_t size = 0;
    for (size_t at = 2; at < file->size; at += 2)
        file->bytes[size++] = (char)(file->bytes[at + little] ? '\xff' : file->bytes[at + big]);
    file->size = size;
}
