/* Each of a request's events carries the earlier times that it needs, so nothing is kept here for an
 * open request, and each latency is sampled at the milestone that completes it. */
#include "engine/engine.h"

#include "engine/energy.h"
#include "engine/model_series.h"
#include "engine/scheduler.h"
#include "engine/speculation.h"
#include "engine/vllm.h"

static void observe(struct engine *engine, enum metric metric, double value, uint32_t weight) {
    histogram_observe(model_series(engine->model, metric)->histogram, value, weight, engine->epoch);
    if (engine->model->vllm)
        vllm_observe(engine, metric, value);
}

static void observe_ns(struct engine *engine, enum metric metric, uint64_t ns) {
    observe(engine, metric, ns_to_seconds(ns), 1);
}

static void apply_step(struct engine *engine, const struct event *event) {
    observe_ns(engine, METRIC_STEP_DURATION, event->step.end_ns - event->step.start_ns);
    if (event->step.has_gap)
        observe_ns(engine, METRIC_STEP_GAP, event->step.gap_ns);
}

static void apply_tick(struct engine *engine, const struct scheduler_state *state) {
    engine_add(engine, METRIC_TICKS, 1);
    if (state->running)
        observe(engine, METRIC_BATCH_SIZE, (double)state->running, 1);
    scheduler_note_peaks(engine, state);
}

static void apply_scheduled(struct engine *engine, const struct event *event) {
    const struct request_event *request = &event->request;
    if (event->loss)
        return;
    observe_ns(engine, METRIC_QUEUE_TIME, request->scheduled_ns - request->begin_ns);
    energy_request_served(engine, request->id, request->scheduled_ns);
}

static void apply_first_output(struct engine *engine, const struct event *event) {
    const struct request_event *request = &event->request;
    engine_add(engine, METRIC_GENERATED_TOKENS, request->output_tokens);
    if (event->loss)
        return;
    observe_ns(engine, METRIC_TTFT, request->first_ns - request->begin_ns);
    if (request->was_scheduled)
        observe_ns(engine, METRIC_PREFILL_TIME, request->first_ns - request->scheduled_ns);
    energy_request_served(engine, request->id, request->scheduled_ns);
}

static void apply_later_output(struct engine *engine, const struct event *event) {
    uint32_t tokens = event->output.tokens;
    engine_add(engine, METRIC_GENERATED_TOKENS, tokens);
    if (event->loss)
        return;
    observe_ns(engine, METRIC_OUTPUT_GAP, event->output.gap_ns);
    observe(engine, METRIC_ITL, (double)event->output.gap_ns / ((double)tokens * 1e9), tokens);
}

/* A request with no output has met no objective, and one with a single token has no TPOT to miss. */
static bool is_within_slo(const struct model_settings *slo, const struct request_event *request) {
    uint32_t tokens = request->output_tokens;
    if (request->outcome > OUTCOME_LENGTH || !tokens || !model_metric_is_enabled(slo, METRIC_WITHIN_SLO))
        return false;
    if (slo->slo_ttft_ns && request->first_ns - request->begin_ns > slo->slo_ttft_ns)
        return false;
    return !slo->slo_tpot_ns || tokens == 1 ||
           (double)(request->last_ns - request->first_ns) <= (double)slo->slo_tpot_ns * (tokens - 1);
}

static void apply_end(struct engine *engine, const struct event *event) {
    const struct request_event *request = &event->request;
    uint32_t tokens = request->output_tokens;
    bool was_served = !event->loss && (request->was_scheduled || tokens);
    engine_add(engine, METRIC_FINISHED_TOKENS, tokens);
    energy_request_ended(engine, request->id, was_served ? request->scheduled_ns : 0, request->end_ns);
    if (event->loss)
        return;

    uint64_t decode_ns = request->last_ns - request->first_ns;
    observe_ns(engine, METRIC_REQUEST_TIME, request->end_ns - request->begin_ns);
    observe(engine, METRIC_REQUEST_PROMPT, request->prompt_tokens, 1);
    observe(engine, METRIC_REQUEST_OUTPUT, tokens, 1);
    if (tokens)
        observe_ns(engine, METRIC_DECODE_TIME, decode_ns);
    if (tokens > 1)
        observe(engine, METRIC_TPOT, (double)decode_ns / ((tokens - 1) * 1e9), 1);
    if (is_within_slo(engine->model->models->settings, request))
        engine_add(engine, METRIC_WITHIN_SLO, 1);
    if (engine->model->vllm && tokens)
        vllm_request_ended(engine, request);
}

static void count_outcomes(struct engine *engine, enum outcome outcome, uint64_t count) {
    model_show(engine->model, METRIC_REQUESTS);
    counter_add(engine->model->outcomes[outcome], (double)count);
}

void engine_apply(struct engine *engine, const struct event *event) {
    switch (event->kind) {
    case EVENT_TOKENS:
        engine_add(engine, METRIC_GENERATED_TOKENS, event->tokens);
        break;
    case EVENT_VERIFY:
        speculation_verify(engine, event->verify.drafted, event->verify.accepted);
        break;
    case EVENT_DRAFT:
        speculation_draft(engine->model, event->draft.logprob, event->draft.accepted);
        break;
    case EVENT_TICK:
        apply_tick(engine, &event->tick);
        break;
    case EVENT_STEP:
        apply_step(engine, event);
        break;
    case EVENT_PREFIX_LOOKUP:
        engine_add(engine, METRIC_PREFIX_QUERIED, event->prefix.queried_tokens);
        engine_add(engine, METRIC_PREFIX_HIT, event->prefix.hit_tokens);
        break;
    case EVENT_REQUEST_BEGIN:
        engine_add(engine, METRIC_PROMPT_TOKENS, event->request.prompt_tokens);
        break;
    case EVENT_REQUEST_SCHEDULED:
        apply_scheduled(engine, event);
        break;
    case EVENT_REQUEST_FIRST:
        apply_first_output(engine, event);
        break;
    case EVENT_REQUEST_OUTPUT:
        apply_later_output(engine, event);
        break;
    case EVENT_REQUEST_END:
        apply_end(engine, event);
        break;
    case EVENT_STATUS:
        scheduler_set(engine, event->status.scheduler, event->status.kv_block_tokens);
        break;
    case EVENT_TOTAL:
        engine_add(engine, event->total.metric, event->total.amount);
        break;
    case EVENT_OUTCOMES:
        count_outcomes(engine, event->outcomes.outcome, event->outcomes.count);
        break;
    case EVENT_OPEN_REQUESTS:
        engine->open_requests = event->count;
        if (event->count) /* an earlier daemon may have drained their begins */
            model_show(engine->model, METRIC_REQUESTS);
        break;
    case EVENT_DEVICE:
        energy_name_device(engine, event->device_uuid);
        break;
    default:
        break;
    }
}
