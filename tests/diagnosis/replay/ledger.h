/* The truth: what each fault took from each request. All virtual time passes through here. It writes these lines:
 *
 *   step   END SECONDS USUAL TOKENS PREFILL_TOKENS FAULT FAULT_SECONDS
 *   took   REQUEST FAULT PART SECONDS
 *   waited REQUEST PREEMPTED SHORT_OF_NOTHING SHORT_OF_BATCH_ROOM SHORT_OF_KV_BLOCKS
 *   ended  REQUEST TIME
 *
 * A request is its place among the script's arrivals. Times are in microseconds. */
#pragma once

#include "script.h"

enum part {
    PART_QUEUE,
    PART_PREEMPTED,
    PART_TRANSFER,
    PART_PAUSE,
    PART_CPU_WAIT,
    PART_STRAGGLER,
    PART_OTHER_PREFILL,
    PART_OTHER_DECODE,
    PART_SLOW_STEP,
    PART_BETWEEN_STEPS,
    PARTS
};

/* Requests wait from their arrival on, unless they come from another process. */
void ledger_open(const char *path, bool has_arrivals);
void ledger_close(void);

/* The scheduler has the request. */
void ledger_track(struct request *r);
size_t ledger_number(const struct request *r);

/* It has gone to another process, and a fault may have added to its way there. */
void ledger_sent(const struct request *r, int fault, double seconds);
void ledger_ended(const struct request *r);

/* Time that would have passed anyway. */
void ledger_pass(double seconds);

/* Time that a fault takes. It is `part` to the requests in service, and their wait to the others. */
void ledger_pass_for(int fault, enum part part, double seconds);

/* Why requests wait from now on. If a fault is to blame for that, all of their waiting is its doing. */
void ledger_set_shortage(enum shortage shortage, int fault);

void ledger_begin_step(void);
void ledger_end_step(const infermeter_batch *batch, double usual_seconds);
