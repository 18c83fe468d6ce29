/* Finding a straggler. A barrier makes all ranks' steps equally long, so a slow rank shows only in who
 * arrives last, and by how much. */
#pragma once

#include "engine/engine.h"

void arrivals_add(const struct producer *producer, uint64_t round, uint64_t time_ns);

/* Compares the rounds at which all of a stage's ranks have arrived, and says which is a straggler. */
void arrivals_assess(const struct engine *engine, struct stage *stage, uint64_t now_ns);

/* For each judgement of an engine: assesses its stages, unless more of its ranks may be about to be found.
 * Those on other hosts never are, so it waits only for a few. */
void arrivals_assess_when_gathered(struct engine *engine, uint64_t now_ns);

/* Empties the window, for a stage whose ranks have changed. */
void arrivals_start_over(struct stage *stage);
