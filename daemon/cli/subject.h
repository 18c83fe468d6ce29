/* Finding subjects and their measurements, and adding subjects together. */
#pragma once

#include "cli/results.h"

/* Marks each of its own figures as not measured. */
void subject_clear_figures(struct subject *subject);

/* An index for subject_find, which the caller owns. A subject that is not there gives NULL. */
json_t *subjects_by_title(const struct results *results);
struct subject *subject_find(const struct results *results, const json_t *titles, int kind, const char *title);

/* The same for measurements. A name that is repeated is indexed as "name (2)" and so on. */
json_t *measurements_by_name(const struct subject *subject);
struct measurement *measurement_find(const struct subject *subject, const json_t *names, const char *name);

/* By a search, for the few that have fixed names. NULL, or an empty sample, if there is none. */
const struct measurement *subject_measurement(const struct subject *subject, const char *name);
struct sample subject_sample(const struct subject *subject, const char *name);

/* Whether it recorded anything, or has work. */
bool subject_is_active(const struct subject *subject);

/* `pool` starts as zeros, and then owns its arrays. */
void subject_pool(struct subject *pool, const struct subject *member);
void subject_free(struct subject *subject);
