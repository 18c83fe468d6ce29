#include "http/query.h"
#include "base/hex.h"

/* A '%' that starts no escape stays as it is. So does %00, since a NUL would cut the text short. */
static void add_decoded(struct buffer *out, const char *text, size_t length) {
    for (size_t i = 0; i < length; i++) {
        uint8_t byte;
        if (text[i] == '%' && i + 2 < length && hex_decode(text + i + 1, &byte, 1) && byte) {
            buffer_add_char(out, (char)byte);
            i += 2;
        } else {
            buffer_add_char(out, text[i] == '+' ? ' ' : text[i]);
        }
    }
}

static bool is_key(const char *name, const char *key) {
    size_t length = strlen(key);
    return strncmp(name, key, length) == 0 && (!name[length] || strcmp(name + length, "[]") == 0);
}

void query_values(const char *query, const char *key, struct buffer *values) {
    struct buffer name = {0};
    while (*query) {
        size_t length = strcspn(query, "&");
        size_t name_length = strcspn(query, "&=");
        name.size = 0;
        add_decoded(&name, query, name_length);
        if (name_length + 1 < length && is_key(buffer_text(&name), key)) {
            add_decoded(values, query + name_length + 1, length - name_length - 1);
            buffer_add_char(values, '\0');
        }
        query += length + (query[length] == '&');
    }
    buffer_free(&name);
}

const char *query_value(const char *query, const char *key, const char *fallback, struct buffer *storage) {
    storage->size = 0;
    query_values(query, key, storage);
    if (!storage->size)
        return fallback;
    const char *before = memrchr(storage->bytes, '\0', storage->size - 1);
    return before ? before + 1 : storage->bytes;
}
