/* A growing run of bytes. All zeros is an empty buffer. */
#pragma once

#include <stddef.h>
#include <string.h>

struct buffer {
    char *bytes;
    size_t size, capacity;
};

void buffer_grow(struct buffer *buffer, size_t room);
void buffer_free(struct buffer *buffer);
void buffer_printf(struct buffer *buffer, const char *format, ...) __attribute__((format(printf, 2, 3)));
void buffer_add_double(struct buffer *buffer, double value);

/* Makes room for `room` more bytes and returns where they go. Finish with buffer_commit. */
static inline char *buffer_reserve(struct buffer *buffer, size_t room) {
    if (!buffer->bytes || buffer->capacity - buffer->size < room)
        buffer_grow(buffer, room);
    return buffer->bytes + buffer->size;
}

static inline void buffer_commit(struct buffer *buffer, const char *end) {
    buffer->size = (size_t)(end - buffer->bytes);
}

static inline void buffer_add(struct buffer *buffer, const void *bytes, size_t size) {
    if (size)
        memcpy(buffer_reserve(buffer, size), bytes, size);
    buffer->size += size;
}

static inline void buffer_add_text(struct buffer *buffer, const char *text) {
    buffer_add(buffer, text, strlen(text));
}
static inline void buffer_add_char(struct buffer *buffer, char c) {
    buffer_add(buffer, &c, 1);
}

/* The contents as a C string, valid until the buffer next changes. */
static inline char *buffer_text(struct buffer *buffer) {
    *buffer_reserve(buffer, 1) = '\0';
    return buffer->bytes;
}
