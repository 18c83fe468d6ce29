/* Reading a file that the user names, which may be anything. */
#pragma once

#include "base/buffer.h"

/* Each appends the bytes, and returns NULL or the reason for failing.
 *
 * A pipe is read for as long as a program has it open, since <(command) may be slow. A pipe that no
 * program opens, or a device with nothing to give, is an error and no reason to wait for ever. */
const char *user_file_read(const char *path, size_t max_bytes, struct buffer *out);
const char *user_file_read_stdin(size_t max_bytes, struct buffer *out);
