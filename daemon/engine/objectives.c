#include "engine/objectives.h"

#include "engine/model_series.h"

/* A record follows its tally at once, unless it never will. */
#define AWAITED_NS NS_PER_SECOND

static bool has_objective(const struct producer *producer) {
    return model_metric_is_enabled(producer->model->models->settings, METRIC_VERDICTS);
}

/* With no output, the wait for a first token lasted until its end. With one token, it has no TPOT. */
static bool has_missed(const struct model_settings *slo, const struct request_event *request) {
    uint32_t tokens = request->output_tokens;
    uint64_t first_ns = tokens ? request->first_ns : request->end_ns;
    if (slo->slo_ttft_ns && first_ns - request->begin_ns > slo->slo_ttft_ns)
        return true;
    uint64_t decode_ns = request_decode_ns(request);
    double gaps = request_token_gaps(request);
    return slo->slo_tpot_ns && gaps > 0 && decode_ns != NOT_STATED &&
           (double)decode_ns > (double)slo->slo_tpot_ns * gaps;
}

/* Whether an objective asks for a time that is not known. */
static bool lacks_time(const struct model_settings *slo, const struct request_event *request) {
    if (request->is_later_leg && slo->slo_ttft_ns)
        return true;
    return slo->slo_tpot_ns && request_token_gaps(request) > 0 && request_decode_ns(request) == NOT_STATED;
}

bool objectives_judge(struct producer *producer, const struct request_event *request, bool is_measured) {
    const struct model_settings *slo = producer->model->models->settings;
    struct pending_verdicts *pending = &producer->verdicts;
    if (!has_objective(producer) || request->outcome > OUTCOME_CANCELLED)
        return false;
    /* A proxy's reply that was not streamed may have had its first token at any time. */
    bool has_unseen_output = request->output_tokens || (request->proxied && request->proxied->has_estimates);
    is_measured &= request_has_timed_output(request) || !has_unseen_output;
    bool is_miss = is_measured && has_missed(slo, request);
    if (is_miss) {
        pending->found[VERDICT_MISSED]++;
    } else if (!is_measured || lacks_time(slo, request)) {
        pending->found_unmeasured++;
    } else if (request->outcome == OUTCOME_CANCELLED || (!request->output_tokens && !slo->slo_ttft_ns)) {
        pending->found[VERDICT_NOT_JUDGED]++;
    } else {
        pending->found[VERDICT_MET]++;
        producer_add(producer, METRIC_WITHIN_SLO, 1);
    }
    return is_miss;
}

static void count_verdicts(struct producer *producer, enum verdict verdict, uint64_t count) {
    struct model *model = producer->model;
    if (!count)
        return;
    model_show(model, METRIC_VERDICTS);
    counter_add(model->verdicts[verdict], (double)count);
    window_add(&model->recent_verdicts[verdict], producer->epoch, (double)count);
}

static uint64_t take(uint64_t *from, uint64_t wanted) {
    uint64_t taken = wanted < *from ? wanted : *from;
    *from -= taken;
    return taken;
}

void objectives_count(struct producer *producer, enum outcome outcome, uint64_t count) {
    struct pending_verdicts *pending = &producer->verdicts;
    if (!has_objective(producer))
        return;
    if (outcome <= OUTCOME_CANCELLED)
        pending->awaited += count;
    else if (outcome == OUTCOME_ERROR)
        pending->errors += count;
    else
        count_verdicts(producer, VERDICT_MISSED, count);
}

void objectives_match(struct producer *producer) {
    struct pending_verdicts *pending = &producer->verdicts;
    if (!has_objective(producer))
        return;
    uint64_t refused = take(&pending->refusals, pending->errors);
    count_verdicts(producer, VERDICT_NOT_JUDGED, refused);
    count_verdicts(producer, VERDICT_MISSED, pending->errors - refused);

    /* A record that comes after its end has been written off finds none awaited. */
    for (enum verdict verdict = 0; verdict < VERDICT_COUNT; verdict++)
        count_verdicts(producer, verdict, take(&pending->awaited, pending->found[verdict]));
    uint64_t unmeasured = take(&pending->awaited, pending->found_unmeasured);
    uint64_t since_ns = pending->awaited_since_ns ? pending->awaited_since_ns : producer->now_ns;
    if (pending->may_have_lost || producer->now_ns - since_ns >= AWAITED_NS)
        unmeasured += take(&pending->awaited, UINT64_MAX);
    count_verdicts(producer, VERDICT_NOT_JUDGED, unmeasured);
    if (unmeasured)
        producer_add(producer, METRIC_UNMEASURED, unmeasured);
    *pending = (struct pending_verdicts){.awaited = pending->awaited,
                                         .awaited_since_ns = pending->awaited ? since_ns : 0,
                                         .refusals = pending->refusals};
}
