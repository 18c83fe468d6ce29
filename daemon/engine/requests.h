/* Keeping a producer's table of requests. request.h says what is in it. */
#pragma once

#include "engine/producer.h"

/* NULL if there is none. */
struct request *requests_find(const struct producer *producer, uint64_t id);

/* The request with this id, which is added as open if it is new. At --max-open-requests that evicts the
 * oldest of the producer that has the most. */
struct request *requests_get(struct producer *producer, uint64_t id);

/* It must be open. */
void requests_close(struct producer *producer, struct request *request);

/* Settles the request that has been closed for longest, and returns it; or NULL. */
struct request *requests_settle_next(struct producer *producer);

/* Frees some of what was settled before this pass. Returns whether that was all, and so ends the pass. */
bool requests_sweep(struct producer *producer);

/* Frees the oldest settled requests, until only `most` are left. */
void requests_trim(struct producer *producer, size_t most);

/* Forgets requests whose ends have been lost, and finds the oldest and the newest of the rest. */
void requests_survey(struct producer *producer, uint64_t now_ns);

/* An earlier daemon has drained the begins of what is open, but has noted the two that matter. */
void requests_resume(struct producer *producer, const struct notes *notes);

void requests_free(struct producer *producer);
