#include "reader/log_text.h"

/* Steps over a string, or returns NULL if it has no end. */
static const char *take_text(const char **at, const char *end) {
    const char *text = *at;
    const char *nul = memchr(text, '\0', (size_t)(end - text));
    if (!nul)
        return NULL;
    *at = nul + 1;
    return text;
}

static bool take_field(const char **at, const char *end, struct log_field *field) {
    const char *key = take_text(at, end);
    if (!key || *at == end)
        return false;
    char type = *(*at)++;
    if (type == 's') {
        *field = LOG_TEXT(key, take_text(at, end));
        return field->text != NULL;
    }
    uint64_t bits;
    if ((type != 'd' && type != 'i') || end - *at < (ptrdiff_t)sizeof bits)
        return false;
    memcpy(&bits, *at, sizeof bits);
    *at += sizeof bits;
    *field = type == 'd' ? LOG_NUMBER(key, imshm_double(bits)) : LOG_INTEGER(key, bits);
    return true;
}

const char *log_text_decode(const char *at, const char *end, struct log_field fields[LOG_TEXT_MAX_FIELDS],
                            size_t *field_count) {
    const char *message = take_text(&at, end);
    for (*field_count = 0; message && at < end && *at; ++*field_count)
        if (!take_field(&at, end, &fields[*field_count]))
            return NULL;
    return message;
}
