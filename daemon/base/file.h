/* Whole files. Each call that can fail returns 0 or an errno, in which EINVAL means "not a regular file". */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>

/* file_replace writes to the path with this after it, and then renames. A kill can leave that file
 * behind, until the next call here that writes or checks the same path. */
#define FILE_PARTIAL_SUFFIX ".partial"

/* Appends a file's bytes. One longer than `max_bytes` gives EFBIG. On a pipe it waits for the writer. */
int file_read(const char *path, size_t max_bytes, struct buffer *out);

/* The same for a regular file alone, so that it waits for no other process. */
int file_read_regular(const char *path, size_t max_bytes, struct buffer *out);

/* Creates or replaces a regular file, so that a reader or a crash finds the old bytes or the new and
 * never a part. It waits for the disk. A link is followed, an existing file keeps its mode, and a new
 * one gets 0640. */
int file_replace(const char *path, const void *bytes, size_t size);

/* Whether file_replace could begin, for finding out early. It leaves nothing behind. */
int file_check_replaceable(const char *path);

/* Removes a file so that not even a power cut brings it back. */
int file_remove(const char *path);

/* Whether both paths exist and lead to one file. */
bool file_is_same(const char *path, const char *other_path);

/* The words for what these calls return. */
const char *file_error_text(int error);
