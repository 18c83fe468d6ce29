#include "otlp/pairs.h"

#include "base/alloc.h"
#include "base/hex.h"
#include "base/text.h"

static void add(struct buffer *packed, struct label pair) {
    buffer_add(packed, pair.name, strlen(pair.name) + 1);
    buffer_add(packed, pair.value, strlen(pair.value) + 1);
}

void pairs_set(struct buffer *packed, const char *name, const char *value) {
    struct buffer changed = {0};
    const char *rest = packed->bytes;
    for (struct label pair; labels_next(&rest, &pair);)
        if (strcmp(pair.name, name) != 0)
            add(&changed, pair);
    add(&changed, (struct label){name, value});
    buffer_add_char(&changed, '\0');
    buffer_free(packed);
    *packed = changed;
}

void pairs_set_default(struct buffer *packed, const char *name, const char *value) {
    if (!labels_find(packed->bytes, name))
        pairs_set(packed, name, value);
}

/* In place. Returns NULL if it is malformed. */
static char *decode(char *text) {
    char *decoded = text_trim(text);
    char *to = decoded;
    for (const char *from = decoded; *from; from++) {
        uint8_t byte = (uint8_t)*from;
        if (*from == '%' && (!hex_decode(from + 1, &byte, 1) || !byte))
            return NULL;
        from += *from == '%' ? 2 : 0;
        *to++ = (char)byte;
    }
    *to = '\0';
    return text_is_utf8(decoded) ? decoded : NULL;
}

static bool parse_pair(char *pair, struct buffer *packed) {
    const char *name = decode(strsep(&pair, "="));
    if (!name || !pair)
        return name && !*name; /* a stray comma is harmless */
    const char *value = decode(pair);
    if (*name && value)
        pairs_set(packed, name, value);
    return *name && value;
}

bool pairs_parse(const char *text, struct buffer *packed) {
    char *copy = copy_text(text);
    bool is_valid = true;
    for (char *rest = copy; rest && is_valid;)
        is_valid = parse_pair(strsep(&rest, ","), packed);
    free(copy);
    return is_valid;
}
