/* The little of Protocol Buffers' encoding that a few fixed messages need. Writing it straight from the
 * store spares a tree of objects for each scrape. */
#pragma once

#include "base/bits.h"
#include "base/buffer.h"

#include <endian.h>

enum wire_type { WIRE_VARINT, WIRE_FIXED64, WIRE_BYTES, WIRE_FIXED32 = 5 };
enum { WIRE_VARINT_MAX_BYTES = 10 };

static inline char *wire_put_varint(char *at, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        *at++ = (char)(value | 0x80);
    *at++ = (char)value;
    return at;
}

static inline void wire_varint(struct buffer *out, uint64_t value) {
    buffer_commit(out, wire_put_varint(buffer_reserve(out, WIRE_VARINT_MAX_BYTES), value));
}

/* For sint32 and sint64 fields. */
static inline uint64_t wire_zigzag(int64_t value) {
    return (uint64_t)value << 1 ^ (value < 0 ? UINT64_MAX : 0);
}

static inline void wire_tag(struct buffer *out, unsigned field, enum wire_type type) {
    wire_varint(out, field << 3 | type);
}

static inline void wire_unsigned(struct buffer *out, unsigned field, uint64_t value) {
    wire_tag(out, field, WIRE_VARINT);
    wire_varint(out, value);
}

/* With no tag, for a packed list. */
static inline void wire_eight_bytes(struct buffer *out, uint64_t value) {
    uint64_t bytes = htole64(value);
    buffer_add(out, &bytes, sizeof bytes);
}

static inline void wire_fixed64(struct buffer *out, unsigned field, uint64_t value) {
    wire_tag(out, field, WIRE_FIXED64);
    wire_eight_bytes(out, value);
}

static inline void wire_fixed32(struct buffer *out, unsigned field, uint32_t value) {
    uint32_t bytes = htole32(value);
    wire_tag(out, field, WIRE_FIXED32);
    buffer_add(out, &bytes, sizeof bytes);
}

static inline void wire_double(struct buffer *out, unsigned field, double value) {
    wire_fixed64(out, field, bits_of_double(value));
}

static inline void wire_bytes(struct buffer *out, unsigned field, const void *bytes, size_t size) {
    wire_tag(out, field, WIRE_BYTES);
    wire_varint(out, size);
    buffer_add(out, bytes, size);
}

static inline void wire_string(struct buffer *out, unsigned field, const char *text) {
    wire_bytes(out, field, text, strlen(text));
}

/* Starts bytes that have their length before them, and returns a mark for wire_end. */
static inline size_t wire_begin(struct buffer *out) {
    buffer_add_char(out, 0);
    return out->size;
}

static inline size_t wire_begin_field(struct buffer *out, unsigned field) {
    wire_tag(out, field, WIRE_BYTES);
    return wire_begin(out);
}

/* Most lengths fit the one byte that was left for them. For the others, the contents move up. */
static inline void wire_end(struct buffer *out, size_t mark) {
    char prefix[WIRE_VARINT_MAX_BYTES];
    size_t length = out->size - mark;
    size_t more = (size_t)(wire_put_varint(prefix, length) - prefix) - 1;
    if (more) {
        buffer_reserve(out, more);
        memmove(out->bytes + mark + more, out->bytes + mark, length);
        out->size += more;
    }
    wire_put_varint(out->bytes + mark - 1, length);
}
