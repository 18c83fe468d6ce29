/* Steps in virtual time: their usual cost, their scatter, and what faults add. It stands in for pretend.c. */
#pragma once

#include "script.h"

/* The model's pass in this step, which every rank runs. */
struct pass {
    double start;
    double usual_seconds;
    double slow_seconds; /* that a fault added for all ranks alike */
};

const struct pass *work_pass(void);

/* Records the pause of a fault, and lets it pass. */
void work_pause(int fault);
