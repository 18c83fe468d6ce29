/* Processes that step together. Rank 0 has the requests and the scheduler, and tells the rest what to run.
 * An engine with no ranks may lead and meet too, which then does nothing. */
#pragma once

#include "process.h"

#include <infermeter/step.h>

enum { MAX_RANKS = MAX_CHILDREN + 1 };

/* Returns in each of `count` processes, with its rank. */
int ranks_fork(int count);
void ranks_join(void);

/* Rank 0 announces each batch, and the others wait for it. False means that this process is stopping. */
void ranks_lead(const infermeter_batch *batch);
bool ranks_follow(infermeter_batch *batch);

/* The barrier after each pass. False means that this process is stopping. */
bool ranks_meet(void);
