/* --compat vllm: a model's metrics once more, under vLLM's names, bounds and meanings. */
#pragma once

#include "engine/producer.h"

/* The caller frees it, after vllm_release. */
struct vllm_mirror *vllm_new(void);

/* Lets go of every series, when the model ends. They are taken up again if it comes back. */
void vllm_release(struct model *model);

/* Whether a name is of the kind that this makes. */
bool vllm_has_name(const char *name);

/* Call this for each metric that a producer registers for the model, or that is restored to it. If it shows a real
 * vLLM that forwards these names itself, nothing is mirrored until the model ends, or all would count twice. */
void vllm_note_metric(struct model *model, const struct family_spec *spec);

/* Histograms follow sample by sample; counters and gauges are copied before they are read. The first
 * returns whether a series took the sample. */
bool vllm_observe(struct producer *producer, enum metric metric, double value, uint32_t weight);
void vllm_refresh(struct model *model);

/* The samples that only vLLM takes, of a request that had some output. */
void vllm_request_ended(struct producer *producer, const struct request_event *request,
                        struct request_latencies *latencies);

/* The mirror of one of our histograms, and the one histogram that has no source. NULL unless it is held. */
struct series *vllm_histogram(const struct model *model, enum metric metric);
struct series *vllm_inference_time(const struct model *model);
