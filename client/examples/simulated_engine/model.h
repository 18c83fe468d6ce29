/* The model, which every rank runs. */
#pragma once

#include <infermeter/step.h>

enum { MODEL_MAX_PROMPT_TOKENS = 16384, MODEL_DRAFTS = 4, MODEL_DRAFT_MICROSECONDS = 900 };

/* Every pass will take `slowness` times as long as usual. */
void model_load(double slowness);

/* The microseconds that a batch's prompts and its decodes usually take. */
double model_prefill_cost(const infermeter_batch *batch);
double model_verify_cost(const infermeter_batch *batch);

/* One pass, which prefills, decodes or does both. */
void model_run(const infermeter_batch *batch);

/* The tokens that a decoding request got from the last pass. */
uint32_t model_judge_drafts(void);
