/* Top's lines about engines that are not plainly well. */
#pragma once

#include "cli/figures.h"

/* The gravest first, or nothing. */
const char *health_lines(const json_t *snapshot, int width);
