#pragma once

#include <stdbool.h>

enum { KINETO_SUBSCRIBES = 1, KINETO_SETS_CLOCK = 2, KINETO_TAKES_BUFFERS = 4 };

void kineto_start(unsigned habits);

/* Returns how many kernels the profile has. */
unsigned kineto_stop(void);
