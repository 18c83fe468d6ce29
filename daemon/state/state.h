/* --state-dir: carrying counters and histograms over a clean restart.
 *
 * The file exists only between a clean stop and the next start, which removes it just before it drains
 * or serves anything. So a start that is cut short loses nothing, a daemon that is killed later leaves
 * no file, and no older totals can come back. */
#pragma once

#include "engine/models.h"

struct state {
    struct buffer path; /* empty if nothing is to be saved */
    bool was_loaded;
};

/* Loads the channel's file, if there is one. `directory` may be NULL for no state. A file that cannot
 * be used is logged and kept. This fails, with the reason in `error`, only on a directory or file that
 * it may not use. Either way, call state_free. */
bool state_load(struct state *state, const char *directory, const char *channel, struct models *models,
                struct buffer *error);

/* Takes the loaded file out of use, as the last step of a start. */
bool state_commit(struct state *state, struct buffer *error);

/* Nothing may be drained after this, or it would be lost. */
void state_save(const struct state *state, const struct models *models, struct buffer *error);

void state_free(struct state *state);
