/* How the processes of one run start and stop. This knows nothing of metrics. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { MAX_CHILDREN = 63 };

/* From now on, SIGINT and SIGTERM ask this process and its children to stop. */
void process_start(void);
void process_stop_after(double seconds);
bool process_is_stopping(void);

/* The same in every process of this run, and in no other run. */
uint32_t process_run_id(void);

/* Returns true in the child. Each side gets its end of a socket that carries whole messages. */
bool process_fork(const char *child_name, int *link);

/* Asks each child to stop, and waits until it has. */
void process_end_children(void);
