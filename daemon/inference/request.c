/* Requests. Each record carries the earlier times that it needs, so the daemon keeps nothing for an
 * open request, and each latency is sampled at the milestone that completes it. */
#include "inference/energy.h"
#include "inference/records.h"
#include "inference/vllm.h"
#include "shm_protocol/records.h"

static void observe_interval(struct engine *engine, enum metric metric, uint64_t from_ns, uint64_t to_ns) {
    engine_observe(engine, metric, ns_to_seconds(to_ns - from_ns), 1);
}

enum loss request_begin(struct engine *engine, uint64_t argument, const uint64_t *words) {
    if (argument > IMSHM_MAX_COUNT)
        return LOSS_VALUE;
    engine_add(engine, METRIC_PROMPT_TOKENS, argument);
    return engine_check_times(engine, &words[1], 1);
}

enum loss request_admit(struct engine *engine, uint64_t argument, const uint64_t *words) {
    (void)argument;
    enum loss loss = engine_check_times(engine, &words[1], 2);
    if (loss)
        return loss;
    observe_interval(engine, METRIC_QUEUE_TIME, words[1], words[2]);
    energy_request_served(engine, words[0], words[2]);
    return LOSS_NONE;
}

static enum loss count_output(struct engine *engine, uint64_t tokens) {
    return tokens ? engine_tokens(engine, tokens, NULL) : LOSS_VALUE;
}

enum loss request_first_output(struct engine *engine, uint64_t argument, const uint64_t *words) {
    uint64_t begin = words[1], scheduled = words[2], first = words[3];
    enum loss loss = count_output(engine, argument);
    if (!loss)
        loss = engine_check_times(engine, (uint64_t[]){begin, scheduled ? scheduled : begin, first}, 3);
    if (loss)
        return loss;
    observe_interval(engine, METRIC_TTFT, begin, first);
    if (scheduled)
        observe_interval(engine, METRIC_PREFILL_TIME, scheduled, first);
    energy_request_served(engine, words[0], scheduled ? scheduled : begin);
    return LOSS_NONE;
}

enum loss request_later_output(struct engine *engine, uint64_t argument, const uint64_t *words) {
    enum loss loss = count_output(engine, argument);
    if (!loss)
        loss = engine_check_times(engine, words, 2);
    if (loss)
        return loss;
    observe_interval(engine, METRIC_OUTPUT_GAP, words[0], words[1]);
    engine_observe(engine, METRIC_ITL, (double)(words[1] - words[0]) / ((double)argument * 1e9), (uint32_t)argument);
    return LOSS_NONE;
}

/* A request with no output has met no objective, and one with a single token has no TPOT to miss. */
static bool is_within_slo(const struct inference_settings *slo, uint64_t ttft_ns, uint64_t decode_ns, uint64_t tokens) {
    if (!tokens || (!slo->slo_ttft_ns && !slo->slo_tpot_ns))
        return false;
    return (!slo->slo_ttft_ns || ttft_ns <= slo->slo_ttft_ns) &&
           (!slo->slo_tpot_ns || tokens == 1 || (double)decode_ns <= (double)slo->slo_tpot_ns * (double)(tokens - 1));
}

enum loss request_end(struct engine *engine, uint64_t argument, const uint64_t *words) {
    uint64_t begin = words[1], scheduled = words[2], first = words[3], last = words[4], end = words[5];
    uint64_t prompt_tokens = (uint32_t)words[6], tokens = words[6] >> 32, admitted = scheduled ? scheduled : begin;
    engine_add(engine, METRIC_FINISHED_TOKENS, tokens);
    if (!tokens)
        first = last = admitted;
    enum loss loss = engine_check_times(engine, (uint64_t[]){begin, admitted, first, last, end}, 5);
    if (argument > OUTCOME_ERROR || prompt_tokens > IMSHM_MAX_COUNT)
        loss = LOSS_VALUE;
    energy_request_ended(engine, words[0], !loss && (scheduled || tokens) ? admitted : 0, end);
    if (loss)
        return loss;

    observe_interval(engine, METRIC_REQUEST_TIME, begin, end);
    engine_observe(engine, METRIC_REQUEST_PROMPT, (double)prompt_tokens, 1);
    engine_observe(engine, METRIC_REQUEST_OUTPUT, (double)tokens, 1);
    if (tokens)
        observe_interval(engine, METRIC_DECODE_TIME, first, last);
    if (tokens > 1)
        engine_observe(engine, METRIC_TPOT, (double)(last - first) / ((double)(tokens - 1) * 1e9), 1);
    if (argument <= OUTCOME_LENGTH &&
        is_within_slo(engine->model->inference->settings, first - begin, last - first, tokens))
        engine_add(engine, METRIC_WITHIN_SLO, 1);
    if (engine->model->vllm && tokens)
        vllm_request_ended(engine, tokens, scheduled ? ns_to_seconds(last - scheduled) : NAN);
    return LOSS_NONE;
}

void request_count_outcomes(struct engine *engine, enum outcome outcome, uint64_t count) {
    if (!count)
        return;
    model_show(engine->model, METRIC_REQUESTS);
    engine->model->outcomes[outcome]->value += (double)count;
}
