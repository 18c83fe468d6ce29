/* A group's table of ranks. */
#pragma once

#include "engine/engine.h"

/* The row with this number, or NULL. */
struct rank *rank_find(const struct engine *engine, uint32_t number);

/* Adds a row with no producer. There must be none with its number. */
struct rank *rank_add(struct engine *engine, uint32_t number, uint32_t stage);
void rank_remove(struct engine *engine, struct rank *rank);

/* These record into the series of a producer's rank. `name_id` is the same for each span of one name. */
void rank_note_step(const struct producer *producer, uint64_t length_ns);
void rank_note_phase(const struct producer *producer, uint64_t name_id, const char *name, uint64_t length_ns);

/* Works out which ranks the others are waiting for. In a stall, those and any that have died are to
 * blame. Returns whether a live one is. */
bool ranks_blame(struct engine *engine, bool is_stalled);
