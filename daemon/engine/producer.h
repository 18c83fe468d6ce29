/* The list of live producers, and their health. */
#pragma once

#include "engine/model.h"

/* Takes a producer whose pid, names and labels are set. Those must last until it leaves. */
void producer_join(struct producer *producer, struct models *models, const char *model_name, uint64_t since_ns);
void producer_leave(struct producer *producer);

/* As engine_move_to_own_model. */
bool producer_move_to_own_model(struct producer *producer, const char *model_name);

/* Judges a producer that has just been drained. Returns whether it has stalled since the last call. */
bool producer_check_stall(struct producer *producer, uint64_t now_ns);

/* Brings every live model's derived gauges up to date, before they are read. */
void producers_refresh(struct models *models, uint64_t now_ns);
