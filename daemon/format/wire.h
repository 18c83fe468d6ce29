/* The little of Protocol Buffers' encoding that one fixed message needs. Writing it straight from the
 * store spares a tree of objects for each scrape. */
#pragma once

#include "base/bits.h"
#include "base/buffer.h"

#include <endian.h>

enum wire_type { WIRE_VARINT, WIRE_FIXED64, WIRE_BYTES };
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

static inline void wire_double(struct buffer *out, unsigned field, double value) {
    uint64_t bits = htole64(bits_of_double(value));
    wire_tag(out, field, WIRE_FIXED64);
    buffer_add(out, &bits, sizeof bits);
}

static inline void wire_string(struct buffer *out, unsigned field, const char *text) {
    wire_tag(out, field, WIRE_BYTES);
    wire_varint(out, strlen(text));
    buffer_add_text(out, text);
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
