/* The lives of models. One that has no producer has ended, and is forgotten as a series is: see store.h. */
#pragma once

#include "engine/producer.h"

struct models *models_new(const struct model_settings *settings, struct store *store);
/* Every producer must have been detached. */
void models_free(struct models *models);

/* Joins the model of this name (empty for none) and these packed labels. */
void models_attach(struct producer *producer, struct models *models, const char *name, const char *labels);
void models_detach(struct producer *producer);

/* For one that lacks its own model. Returns whether there was a place for that now. */
bool models_move_to_own(struct producer *producer, const char *name, const char *labels);

/* A rate needs all that every producer recorded over its span. So these two say from when that is known:
 * the first for a backlog that holds all since `opened_ns`, and the second for one of unknown age. The
 * first returns whether the backlog may count as recent, which it may not beside another's that cannot. */
bool model_admit_backlog(struct model *model, uint64_t opened_ns);
void model_restart_rates(struct model *model, uint64_t now_ns);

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
