/* Random numbers for ids and jitter, and not for secrets. For one thread alone. */
#pragma once

#include <stdint.h>

/* Never 0, which stands for "no id". */
uint64_t random_number(void);
