#include "model.h"

#include "metrics.h"
#include "pretend.h"

#include <infermeter/speculation.h>

static double time_scale;

/* While a pause is open the engine is healthy, however long it lasts. */
void model_load(double slowness) {
    time_scale = slowness;
    infermeter_pause_begin(metrics.handle, metrics.load_weights, metrics_now());
    pretend_to_work(WORK_OTHER, 200000);
    infermeter_pause_end(metrics.handle, metrics.load_weights, metrics_now());
}

/* Each token attends to all before it, so a long prompt costs more than in proportion. */
double model_prefill_cost(const infermeter_batch *batch) {
    if (!batch->prefill_requests)
        return 0;
    double tokens = batch->prefill_tokens;
    double attended = ((double)batch->prefill_context_tokens + tokens / 2) / batch->prefill_requests;
    return 3000 + tokens * (30 + attended / 1000);
}

/* A small batch waits for the weights to be read, and a large one for arithmetic. It is padded to a multiple of 4. */
double model_verify_cost(const infermeter_batch *batch) {
    if (!batch->decode_requests)
        return 0;
    double padded = 4 * ceil(batch->decode_requests / 4.0);
    return hypot(11000, 330 * padded) + 0.25 * (double)batch->context_tokens;
}

/* A real engine would time the stream with events: see infermeter/cuda.h. */
static void pretend_to_use_gpu(enum work work, infermeter_lane_id lane, double microseconds) {
    uint64_t start = metrics_now();
    pretend_to_work(work, time_scale * microseconds);
    infermeter_lane_span(metrics.handle, lane, start, metrics_now());
}

void model_run(const infermeter_batch *batch) {
    if (batch->prefill_requests) {
        INFERMETER_PHASE_SCOPE(metrics.handle, metrics.prefill);
        pretend_to_use_gpu(WORK_PREFILL, metrics.prefill_lane, model_prefill_cost(batch));
    }
    if (!batch->decode_requests)
        return;
    for (size_t i = 0; i < MODEL_DRAFTS; i++) {
        INFERMETER_PHASE_SCOPE(metrics.handle, metrics.draft);
        pretend_to_work(WORK_DRAFT, time_scale * MODEL_DRAFT_MICROSECONDS);
    }
    INFERMETER_PHASE_SCOPE(metrics.handle, metrics.verify);
    pretend_to_use_gpu(WORK_VERIFY, metrics.decode_lane, model_verify_cost(batch));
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
