#include "base/buffer.h"

#include "base/alloc.h"
#include "base/number.h"

#include <stdarg.h>

void buffer_grow(struct buffer *buffer, size_t room) {
    size_t needed = buffer->size + room;
    size_t doubled = buffer->capacity ? buffer->capacity * 2 : 256;
    buffer->capacity = needed > doubled ? needed : doubled;
    buffer->bytes = alloc_resized(buffer->bytes, buffer->capacity);
}

void buffer_free(struct buffer *buffer) {
    free(buffer->bytes);
    *buffer = (struct buffer){0};
}

void buffer_printf(struct buffer *buffer, const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    buffer_add(buffer, must(length < 0 ? NULL : text), (size_t)length);
    free(text);
}

void buffer_add_double(struct buffer *buffer, double value) {
    buffer_commit(buffer, number_double(buffer_reserve(buffer, NUMBER_MAX_BYTES), value));
}
