/* The list of live producers. */
#pragma once

#include "engine/engine.h"

/* Takes a producer whose pid, names and labels are set. Those must last until it leaves. */
void producer_join(struct producer *producer, struct models *models, const char *model_name, const struct notes *notes);
void producer_leave(struct producer *producer);

/* As models_move_to_own. */
bool producer_move_to_own_model(struct producer *producer, const char *model_name);

/* Brings every live model's derived gauges up to date, before they are read. */
void producers_refresh(struct models *models, uint64_t now_ns);
