/* What is to happen in a run, as diagnosis/scenarios.py wrote it. Times are seconds since the run's start. */
#pragma once

#include "pretend.h"
#include "scheduler.h"

enum { MAX_FAULTS = 64, MAX_ARRIVALS = 10000, NO_FAULT = -1 };

struct arrival {
    double at;
    uint32_t prompt_tokens;
    uint32_t cached_tokens;
    uint32_t wanted_tokens;
    int fault; /* that it is a part of, or NO_FAULT */
};

/* With a length of 0, a fault strikes once and `size` is its seconds. The table says what it is otherwise.
 *
 *   effect      size, for a fault that lasts              where
 *   requests    nothing: its arrivals are the fault
 *   lend        the KV blocks that are left
 *   transfer    seconds added to each hand-off
 *   pause       -                                         the phase that it interrupts, or WORK_OTHER
 *   cpu_wait    seconds waited for each second of work
 *   straggler   the rank's extra time, in passes          the rank
 *   slow_step   a step's extra time, in steps             the phase, or WORK_OTHER for all alike
 *   gap         seconds after each step */
enum effect { REQUESTS, LEND, TRANSFER, PAUSE, CPU_WAIT, STRAGGLER, SLOW_STEP, GAP, EFFECTS };

struct fault {
    enum effect effect;
    double at;
    double length;
    double size;
    int where;
    char name[32]; /* of a pause */
    bool has_struck;
};

struct script {
    long seed;
    bool is_noisy;
    int ranks; /* or 0 */
    struct scheduler_settings scheduler;
    struct fault faults[MAX_FAULTS];
    int fault_count;
    struct arrival arrivals[MAX_ARRIVALS];
    size_t arrival_count;
};

extern struct script script;

void script_read(const char *path);

/* The fault of this effect that is due now, or NO_FAULT. One that strikes once is due until it is marked. */
int script_due(enum effect effect);
