/* How every daemon on a host is asked to let go of NVML, which a GPU reset or a MIG change needs.
 *
 * Both marks are read locks on bytes of /dev/shm, so they cross users and go with their holder however that
 * ends. Each side sets its own mark and then looks for the other's, so they never both go ahead. */
#pragma once

#include <stdbool.h>

enum gpu_mark { GPU_MARK_IN_USE, GPU_MARK_RELEASE_WANTED };

/* A descriptor that holds the caller's marks until it is closed, or -1 with errno set. */
int gpu_marks_open(void);

/* Returns false with errno set. */
bool gpu_mark_set(int marks, enum gpu_mark mark, bool is_on);

/* Whether anyone else holds it. */
bool gpu_mark_is_held(int marks, enum gpu_mark mark);
