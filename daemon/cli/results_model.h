/* Which of a model's figures are compared. A snapshot and history have nearly the same keys. */
#pragma once

#include "cli/results_reader.h"

/* The names of the measurements that other figures are weighed by. */
#define NAME_STEP "step"
#define NAME_OUTPUT_GAP "output gap"
#define NAME_QUEUE "request queue"
#define NAME_DURATION "request duration"
#define NAME_BATCH_SIZE "batch size"
#define NAME_DECODES "decodes a step"
#define NAME_PREFILL_TOKENS "prefill tokens a step"
#define NAME_PROMPT_TOKENS "prompt tokens"
#define NAME_OUTPUT_TOKENS "output tokens"

void results_add_model(struct reader *reader, const json_t *model);
