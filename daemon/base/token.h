/* The bearer token's file, which the daemon and the tool read alike. */
#pragma once

#include "base/buffer.h"

/* Turns a token file's bytes into the token, in place. Returns NULL, or what is wrong, in words that
 * give none of it away. */
const char *token_parse(struct buffer *file);
