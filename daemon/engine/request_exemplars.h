/* The exemplars by which the buckets of a model's latencies lead to a request and its trace. */
#pragma once

#include "engine/producer.h"
#include "explain/explained.h"
#include "store/exemplars.h"

#define EXEMPLAR_REQUEST_ID "request_id"

/* Its id, trace id and span id, as far as it has them and they fit. NULL if that leaves none. The caller drops them. */
struct exemplar_labels *request_exemplar_labels(const struct explained *request);

/* Samples a latency into the producer's model, and notes it in the request's row. Not for LATENCY_INFERENCE. */
void request_observe_latency(struct producer *producer, struct request *row, enum latency latency, double seconds);

/* For a leg that has closed, once its identity will not change. Their time is the leg's end. */
void request_leave_exemplars(struct model *model, const struct explained *request,
                             const struct request_latencies *latencies);
