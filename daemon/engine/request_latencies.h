/* What one leg of a request has put into its model's latency histograms. Each is noted as it is sampled, since
 * a request's milestones do not say which records were dropped, or what a proxy's server stated. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum latency {
    LATENCY_QUEUE,
    LATENCY_PREFILL,
    LATENCY_FIRST_TOKEN,
    LATENCY_DECODE,
    LATENCY_PER_TOKEN,
    LATENCY_WHOLE,
    LATENCY_INFERENCE, /* only vLLM has this one */
    LATENCY_GENAI,     /* and these only OpenTelemetry: one for each genai_metric */
    LATENCY_COUNT = LATENCY_GENAI + 3
};

/* Our own histogram of a latency, and the one under another project's name. */
enum { SAMPLED_OWN = 1, SAMPLED_MIRROR = 2 };

struct request_latencies {
    double seconds[LATENCY_COUNT];
    uint8_t sampled_into[LATENCY_COUNT];
    uint64_t model_id; /* a producer may leave the overflow model in the middle of a request */
};

static inline void request_latencies_note(struct request_latencies *latencies, uint64_t model_id, enum latency latency,
                                          double seconds, unsigned sampled_into) {
    if (latencies->model_id != model_id)
        *latencies = (struct request_latencies){.model_id = model_id};
    latencies->seconds[latency] = seconds;
    latencies->sampled_into[latency] = (uint8_t)sampled_into;
}
