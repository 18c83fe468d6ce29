/* The scheduler's state: gauges from what each engine published last, and peaks from every tick. */
#pragma once

#include "engine/producer.h"

void scheduler_set(struct producer *producer, const struct scheduler_state *state, uint32_t kv_block_tokens);
void scheduler_note_peaks(struct producer *producer, const struct scheduler_state *state);
void scheduler_refresh(struct model *model, uint64_t epoch);
