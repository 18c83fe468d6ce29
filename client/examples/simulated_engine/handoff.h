/* Moves requests from the process that prefills to the one that decodes. */
#pragma once

#include "scheduler.h"

/* Returns in both processes: true in the one that decodes. */
bool handoff_fork(void);

/* Takes the request from the scheduler. It fails if the other process has ended or is far behind. */
void handoff_send(struct request *r);

/* Queues the requests that have come, for as long as there is room. */
void handoff_take_in(void);

/* Takes no more, and cancels those that are on their way. */
void handoff_close(void);
