/* The model, which every rank runs. */
#pragma once

#include <infermeter/step.h>

enum { MODEL_MAX_PROMPT_TOKENS = 4096, MODEL_DRAFTS = 4 };

/* Every pass will take `slowness` times as long as usual. */
void model_load(double slowness);

/* One pass, which either prefills or decodes. */
void model_run(const infermeter_batch *batch);

/* The tokens that a decoding request got from the last pass. */
uint32_t model_judge_drafts(void);
