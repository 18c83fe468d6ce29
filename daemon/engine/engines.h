/* Which engine each producer is part of. A group is the producers of one model that give one name. */
#pragma once

#include "engine/engine.h"

/* Puts a producer that has a model into an engine of its own. */
void engines_add(struct producer *producer);

/* If it has ended and was a rank, its row stays for as long as the group might be waiting for it. */
void engines_remove(struct producer *producer, bool has_ended);

/* Takes a producer out of its group, and into the one that it now asks for, if it may. */
void engines_ask(struct producer *producer, const struct membership *membership);

/* For one that was refused: its rank may have come free. Returns whether it has joined. */
bool engines_try_again(struct producer *producer);

/* Takes a producer's latest scheduler state, and counts it in its model unless it mirrors another's. */
void engines_publish(struct producer *producer, const struct scheduler_state *state, uint32_t kv_block_tokens);
