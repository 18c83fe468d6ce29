/* Dividing one step, and the gap before it, among the totals. */
#pragma once

#include "explain/timeline.h"

/* What was measured comes first: pauses, then the wait for a CPU, then that for a late rank. */
struct delays {
    double gap_ns, step_ns; /* less their pauses */
    double cpu_wait_in_gap_ns, cpu_wait_in_step_ns;
    double late_in_gap_ns, late_in_step_ns;
    double net_ns; /* what is left of the step */
};

struct delays step_delays(const struct pauses *pauses, const struct step *step);

/* Says how much of its work was prefill, and how much of its decoding one request would have needed alone.
 * `whole_ns` is what the costs expect of all its work, if they know, and else what that took. */
void step_divide_work(struct step *step, const struct costs *costs, const struct work *work, double whole_ns);

/* Sets its totals, given those before it. */
void step_add_up(struct step *step, const struct pauses *pauses, const double *before);
