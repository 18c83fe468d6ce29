/* The headers that the user has us send. They hold keys, so no text that comes from here shows any of one. */
#pragma once

#include "base/secret.h"

enum { HEADERS_MAX_BYTES = 64 << 10 };

/* Its text is the packed pairs. */
extern const struct secret_kind HEADERS_FILE;

/* Sets the pairs of a variable's "k=v,k=v", with their names in lower case. Returns NULL, or what is wrong. */
const char *headers_parse_list(const char *text, struct buffer *packed);
