/* The three histograms of OpenTelemetry's conventions for GenAI servers. They are not ours renamed: two of them
 * leave out requests that did not succeed, and time per token runs to the request's end. The store has them
 * under their Prometheus names. */
#pragma once

#include "engine/mirror.h"
#include "engine/producer.h"

enum genai_metric { GENAI_DURATION, GENAI_FIRST_TOKEN, GENAI_PER_TOKEN, GENAI_METRICS };
enum genai_label { GENAI_OPERATION, GENAI_PROVIDER, GENAI_MODEL, GENAI_ERROR, GENAI_LABELS };

struct genai_name {
    const char *in_store, *in_otlp;
};

extern const struct genai_name GENAI_LABEL_NAMES[GENAI_LABELS];

/* Whether the store's name is that of one of those metrics. */
bool genai_has_name(const char *name);

/* OTLP's name for one of those metrics, or for one of their labels. Any other name is returned as it is. */
const char *genai_metric_in_otlp(const char *name);
const char *genai_label_in_otlp(const char *name);

/* Makes the set for a request of the model with these packed labels. Those may name its operation and provider.
 * `renamed` is as for labels_add_outer. */
void genai_labels(const struct model_settings *settings, const char *model_labels, enum outcome outcome,
                  struct labels *labels, struct buffer *renamed);

/* Durations go by outcome, and all successes share the first. */
struct genai_mirror {
    struct mirror durations[OUTCOME_COUNT], first_token, per_token;
};

void genai_release(struct model *model);

/* These take a producer whose model has the mirror. */
void genai_request_ended(struct producer *producer, const struct request_event *request,
                         struct request_latencies *latencies);
void genai_request_abandoned(struct producer *producer, uint64_t duration_ns, struct request_latencies *latencies);

/* The series that took a request's sample, or NULL unless it is held. */
struct series *genai_histogram(const struct model *model, enum genai_metric metric, enum outcome outcome);
