/* OTLP's KeyValue, as field `field` of the message being written. Texts must be UTF-8. */
#pragma once

#include "format/wire.h"

void attribute_text(struct buffer *out, unsigned field, const char *key, const char *value);
void attribute_integer(struct buffer *out, unsigned field, const char *key, int64_t value);
void attribute_double(struct buffer *out, unsigned field, const char *key, double value);
void attribute_true(struct buffer *out, unsigned field, const char *key);

/* A list that holds one text. */
void attribute_list(struct buffer *out, unsigned field, const char *key, const char *value);
