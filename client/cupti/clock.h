/* Checks that CUPTI still counts in nanoseconds. Any tool in the process can give it another clock,
 * and nothing takes that back: PyTorch's profiler leaves it counting the CPU's cycles. */
#pragma once

#include <stdbool.h>

/* Watches the clock for a moment. */
bool clock_is_sound(void);

/* Whether it has kept time since the last call of either. */
bool clock_is_still_sound(void);
