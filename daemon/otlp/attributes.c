#include "otlp/attributes.h"

/* Field numbers, from opentelemetry/proto/common/v1/common.proto. */
enum { PAIR_KEY = 1, PAIR_VALUE };
enum { VALUE_TEXT = 1, VALUE_BOOLEAN, VALUE_INTEGER, VALUE_DOUBLE, VALUE_LIST };
enum { LIST_VALUE = 1 };

struct marks {
    size_t pair, value;
};

static struct marks begin(struct buffer *out, unsigned field, const char *key) {
    size_t pair = wire_begin_field(out, field);
    wire_string(out, PAIR_KEY, key);
    return (struct marks){pair, wire_begin_field(out, PAIR_VALUE)};
}

static void end(struct buffer *out, struct marks marks) {
    wire_end(out, marks.value);
    wire_end(out, marks.pair);
}

void attribute_text(struct buffer *out, unsigned field, const char *key, const char *value) {
    struct marks marks = begin(out, field, key);
    wire_string(out, VALUE_TEXT, value);
    end(out, marks);
}

void attribute_integer(struct buffer *out, unsigned field, const char *key, int64_t value) {
    struct marks marks = begin(out, field, key);
    wire_unsigned(out, VALUE_INTEGER, (uint64_t)value);
    end(out, marks);
}

void attribute_double(struct buffer *out, unsigned field, const char *key, double value) {
    struct marks marks = begin(out, field, key);
    wire_double(out, VALUE_DOUBLE, value);
    end(out, marks);
}

void attribute_true(struct buffer *out, unsigned field, const char *key) {
    struct marks marks = begin(out, field, key);
    wire_unsigned(out, VALUE_BOOLEAN, 1);
    end(out, marks);
}

void attribute_list(struct buffer *out, unsigned field, const char *key, const char *value) {
    struct marks marks = begin(out, field, key);
    size_t list = wire_begin_field(out, VALUE_LIST);
    size_t item = wire_begin_field(out, LIST_VALUE);
    wire_string(out, VALUE_TEXT, value);
    wire_end(out, item);
    wire_end(out, list);
    end(out, marks);
}
