/* The lives of models. One that has no engine has ended, and is forgotten as a series is: see store.h. */
#pragma once

#include "engine/model.h"

struct models *models_new(const struct model_settings *settings, struct store *store);
/* Every engine must have been detached. */
void models_free(struct models *models);

/* Joins the model of this name (empty for none) and these packed labels. `since_ns` is the time from
 * which all of the engine's events will count as recent. */
void engine_attach(struct engine *engine, struct models *models, const char *name, const char *labels,
                   uint64_t since_ns);
void engine_detach(struct engine *engine);

/* For one that lacks its own model. Returns whether there was a place for that now. */
bool engine_move_to_own_model(struct engine *engine, const char *name, const char *labels);

/* Brings the gauges that derive from a live model's state up to date, before they are read. */
void model_refresh(struct model *model, uint64_t now_ns);

/* Each of these does one small piece of work, on models or on the store, and returns false if there was
 * none to do. The first does what time brings. The second finishes forgetting a large model, and gets
 * within --max-quantile-memory. */
bool models_tidy(struct models *models, uint64_t now_ns);
bool models_free_memory(struct models *models);

/* Restoring what an earlier run saved. */

/* Finds or makes the model with these labels, whatever the limit, and holds it. */
struct model *models_hold_saved(struct models *models, struct labels *identity);

/* Whether this run would serve a model's series of this family. If not, it would stand frozen. */
bool models_serve(const struct models *models, const struct family_spec *spec);

/* Has the model take up a held series as if it had made it. */
void model_adopt(struct model *model, struct series *series);

void model_release(struct model *model, struct end_time time);

/* Folds the oldest ended models into the overflow model, whole, until the rest are within the limit. */
void models_fold_surplus(struct models *models);
