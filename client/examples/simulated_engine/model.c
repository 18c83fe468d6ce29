#include "model.h"

#include "metrics.h"
#include "pretend.h"

#include <infermeter/speculation.h>

static double time_scale;

/* While a pause is open the engine is healthy, however long it lasts. */
void model_load(double slowness) {
    time_scale = slowness;
    infermeter_pause_begin(metrics.handle, metrics.load_weights, metrics_now());
    pretend_to_work(200000);
    infermeter_pause_end(metrics.handle, metrics.load_weights, metrics_now());
}

/* A real engine would time the stream with events: see infermeter/cuda.h. */
static void pretend_to_use_gpu(infermeter_phase_id phase, infermeter_lane_id lane, double microseconds) {
    INFERMETER_PHASE_SCOPE(metrics.handle, phase);
    uint64_t start = metrics_now();
    pretend_to_work(time_scale * microseconds);
    infermeter_lane_span(metrics.handle, lane, start, metrics_now());
}

void model_run(const infermeter_batch *batch) {
    if (batch->prefill_requests) {
        pretend_to_use_gpu(metrics.prefill, metrics.prefill_lane, 3000 + 30.0 * batch->prefill_tokens);
        return;
    }
    for (size_t i = 0; i < MODEL_DRAFTS; i++) {
        INFERMETER_PHASE_SCOPE(metrics.handle, metrics.draft);
        pretend_to_work(time_scale * 900);
    }
    pretend_to_use_gpu(metrics.verify, metrics.decode_lane, 11000 + 250.0 * batch->decode_requests);
}

/* The surer the drafter is of a token, the likelier it is to be accepted. */
uint32_t model_judge_drafts(void) {
    float logprobs[MODEL_DRAFTS];
    uint32_t accepted = 0;
    for (size_t i = 0; i < MODEL_DRAFTS; i++)
        logprobs[i] = (float)-exponential(drand48() < 0.7 ? 0.06 : 1.2);
    while (accepted < MODEL_DRAFTS && drand48() < 0.97 * expf(logprobs[accepted]))
        accepted++;
    infermeter_spec_verify(metrics.handle, MODEL_DRAFTS, accepted);
    infermeter_spec_confidence(metrics.handle, logprobs, MODEL_DRAFTS, accepted);
    infermeter_add(metrics.handle, accepted == MODEL_DRAFTS ? metrics.all_accepted : metrics.some_rejected, 1);
    return accepted + 1;
}
