/* The row of headline figures, each with its recent past. */
#pragma once

#include "cli/figures.h"

/* `trends` is an object that these two keep, by model. A NULL snapshot leaves a gap in it. */
void headline_record(json_t *trends, const json_t *snapshot);

/* If `trends` is NULL there are no sparklines. */
const char *headline_text(const json_t *trends, const json_t *model, int width);
