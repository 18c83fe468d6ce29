/* Our time as the process's one CUPTI subscriber. For the tracer's thread alone.
 *
 * We never call cuptiFinalize: it stops every thread of the program, and has crashed programs that
 * hold CUDA graphs. */
#pragma once

#include <stdbool.h>

/* Each of these returns NULL, or what went wrong. After a failure, call only session_end. */
const char *session_begin(void);
const char *session_trace(bool on);
/* Has CUPTI hand back the buffers that hold no unfinished record. */
const char *session_flush(void);
/* Looks for signs that CUPTI has died, or that another tool is using it. */
const char *session_check(void);

/* Whether what CUPTI has handed back is ours, and in nanoseconds. */
bool session_is_trusted(void);

/* Whether anything was launched under tracing since the last call. */
bool session_saw_launches(void);

/* Stops tracing, takes back the buffers, and leaves CUPTI to other tools. */
void session_end(void);

/* Stops tracing that was left on for another tool, if that is not reading it. Call it now and then after the end. */
void session_tidy(void);
