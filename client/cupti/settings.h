/* The library's variables, read as the daemon reads its own. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The value without a byte-order mark, white space and one pair of quotes around it, for the caller
 * to free. NULL if nothing is left, or if there is no memory. */
char *setting_text(const char *name);

/* Reads a whole number from 1 to `most`, such as 500 or 1e+06. Returns false for anything else. Then,
 * and if the variable is unset, it leaves *count alone. */
bool setting_count(const char *name, uint32_t most, uint32_t *count);
