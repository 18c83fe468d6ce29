#include "format/snapshot_model.h"

#include "base/alloc.h"
#include "base/array.h"
#include "engine/speculation.h"
#include "format/request_json.h"
#include "format/snapshot_gpu.h"

/* Which of the two spans of time a figure covers. */
enum period { SINCE_START, LAST_60S, PERIODS };
static const char *const PERIOD_KEYS[PERIODS] = {"since_start", "last_60s"};

struct figure_key {
    const char *key;
    enum metric metric;
};

static double total(const struct model *model, enum metric metric, enum period period, uint64_t now_ns) {
    if (period == LAST_60S)
        return model_recent(model, metric, now_ns);
    return model->series[metric] ? model->series[metric]->value : 0;
}

static double figure(const json_t *histogram, enum period period, const char *key) {
    return json_number_value(json_object_get(json_object_get(histogram, PERIOD_KEYS[period]), key));
}

/* A phase or a lane, with what it takes of an average step. */
static json_t *timer(const struct series *series, const json_t *steps, uint64_t now_ns) {
    json_t *object = json_from_histogram(series, "_seconds", now_ns);
    json_put(object, "created_unix_seconds", json_from_unix_seconds(series->created_unix_seconds));
    for (enum period period = 0; period < PERIODS; period++) {
        json_t *figures = json_object_get(object, PERIOD_KEYS[period]);
        double step_count = figure(steps, period, "count");
        double seconds = figure(object, period, "sum_seconds");
        json_put(figures, "seconds_per_step", json_from_estimate(ratio(seconds, step_count)));
        json_put(figures, "firings_per_step", json_from_estimate(ratio(figure(object, period, "count"), step_count)));
        json_put(figures, "step_time_ratio", json_from_estimate(ratio(seconds, figure(steps, period, "sum_seconds"))));
    }
    return object;
}

static json_t *timers(struct long_json *json, const struct model *model, enum metric metric, json_t *steps) {
    struct series_list list = {.make = timer, .context = json_incref(steps), .key_label = CATALOG[metric].labels};
    series_list_collect(&list, &model->owner, metric);
    return long_json_list(json, list);
}

static json_t *objective(const struct model *model, uint64_t now_ns) {
    if (!model->verdicts[0])
        return json_null();
    json_t *object = json_object();
    for (enum period period = 0; period < PERIODS; period++) {
        double counts[VERDICT_COUNT];
        json_t *figures = json_object();
        for (enum verdict verdict = 0; verdict < VERDICT_COUNT; verdict++) {
            counts[verdict] = period == SINCE_START ? model->verdicts[verdict]->value
                                                    : window_sum(&model->recent_verdicts[verdict], epoch_at(now_ns));
            json_put(figures, VERDICT_NAMES[verdict], json_from_double(counts[verdict]));
        }
        json_put(figures, "met_ratio",
                 json_from_estimate(ratio(counts[VERDICT_MET], counts[VERDICT_MET] + counts[VERDICT_MISSED])));
        json_put(object, PERIOD_KEYS[period], figures);
    }
    return object;
}

/* The share of ended requests, cancelled ones too, among those that an objective has seen. */
static double within_slo_ratio(const struct model *model) {
    double seen = -series_value(model->series[METRIC_UNMEASURED]);
    for (enum verdict verdict = 0; verdict < VERDICT_COUNT; verdict++)
        seen += series_value(model->verdicts[verdict]);
    return ratio(series_value(model->verdicts[VERDICT_MET]), seen);
}

static json_t *steps_in_full(const struct model *model, json_t *durations, uint64_t now_ns) {
    if (json_is_null(durations))
        return durations;
    json_t *object = json_pack("{so}", "duration", durations);
    json_put(object, "gap", json_from_histogram(model->series[METRIC_STEP_GAP], "_seconds", now_ns));
    json_put(object, "prefill", json_from_histogram(model->series[METRIC_STEP_PREFILL], "_tokens", now_ns));
    json_put(object, "decode", json_from_histogram(model->series[METRIC_STEP_DECODE], "_requests", now_ns));
    json_put(object, "context", json_from_histogram(model->series[METRIC_STEP_CONTEXT], "_tokens", now_ns));
    return object;
}

static json_t *part_sums(struct part_sums sums) {
    json_t *object = json_pack("{sI}", "count", (json_int_t)sums.count);
    json_put_part_sums(object, &sums);
    return object;
}

static json_t *parts(const struct recent_parts *recent, uint64_t now_ns) {
    static const struct recent_parts NONE_YET;
    recent = recent ? recent : &NONE_YET;
    return json_pack("{s{so so}}", "last_60s", "all", part_sums(recent_parts_all(recent, epoch_at(now_ns))),
                     "slowest_1_percent", part_sums(recent_parts_slowest(recent, epoch_at(now_ns))));
}

static json_t *requests(const struct model *model, uint64_t now_ns) {
    static const struct figure_key LATENCIES[] = {
        {"time_to_first_token", METRIC_TTFT},   {"output_gap", METRIC_OUTPUT_GAP}, {"inter_token_latency", METRIC_ITL},
        {"time_per_output_token", METRIC_TPOT}, {"queue", METRIC_QUEUE_TIME},      {"prefill", METRIC_PREFILL_TIME},
        {"decode", METRIC_DECODE_TIME},         {"duration", METRIC_REQUEST_TIME}, {"preempted", METRIC_PREEMPTED_TIME},
        {"transfer", METRIC_TRANSFER_TIME},     {"load", METRIC_LOAD_TIME}};
    static const struct figure_key COUNTS[] = {{"oldest_open_seconds", METRIC_OLDEST_OPEN},
                                               {"refused", METRIC_REFUSED},
                                               {"preemptions", METRIC_PREEMPTIONS},
                                               {"sent", METRIC_SENT},
                                               {"received", METRIC_RECEIVED},
                                               {"cached_prompt_tokens", METRIC_CACHED_TOKENS}};
    if (!model->outcomes[0])
        return json_null();
    json_t *object = json_object();
    json_t *outcomes = json_object();
    double open = 0;
    for (const struct producer *producer = model->producers; producer; producer = producer->next)
        open += (double)producer->open_requests;
    for (size_t i = 0; i < OUTCOME_COUNT; i++)
        json_put(outcomes, OUTCOME_NAMES[i], json_from_series(model->outcomes[i]));
    json_put(object, "open", json_from_double(open));
    json_put(object, "outcomes", outcomes);
    for (size_t i = 0; i < COUNT_OF(COUNTS); i++)
        json_put(object, COUNTS[i].key, json_from_series(model->series[COUNTS[i].metric]));
    json_put(object, "objective", objective(model, now_ns));
    json_put(object, "within_slo", json_from_series(model->series[METRIC_WITHIN_SLO]));
    json_put(object, "within_slo_ratio", json_from_estimate(within_slo_ratio(model)));
    json_put(object, "goodput_per_second",
             json_from_estimate(model->series[METRIC_WITHIN_SLO] ? model_rate(model, METRIC_WITHIN_SLO, now_ns) : NAN));
    json_put(object, "finished_output_tokens", json_from_series(model->series[METRIC_FINISHED_TOKENS]));
    for (size_t i = 0; i < COUNT_OF(LATENCIES); i++)
        json_put(object, LATENCIES[i].key, json_from_histogram(model->series[LATENCIES[i].metric], "_seconds", now_ns));
    json_put(object, "parts", parts(model->recent_parts, now_ns));
    json_put(object, "prompt_size", json_from_histogram(model->series[METRIC_REQUEST_PROMPT], "_tokens", now_ns));
    json_put(object, "output_size", json_from_histogram(model->series[METRIC_REQUEST_OUTPUT], "_tokens", now_ns));
    return object;
}

static json_t *scheduler(const struct model *model, uint64_t now_ns) {
    static const struct figure_key STATE[] = {{"waiting", METRIC_WAITING},
                                              {"waiting_peak", METRIC_WAITING_PEAK},
                                              {"running", METRIC_RUNNING},
                                              {"prefilling", METRIC_PREFILLING},
                                              {"swapped", METRIC_SWAPPED},
                                              {"kv_blocks_free", METRIC_KV_FREE},
                                              {"kv_blocks_capacity", METRIC_KV_CAPACITY},
                                              {"kv_cache_usage_ratio", METRIC_KV_USAGE},
                                              {"kv_cache_usage_ratio_peak", METRIC_KV_USAGE_PEAK},
                                              {"ssm_slots_used", METRIC_SSM_USED},
                                              {"ssm_slots_capacity", METRIC_SSM_CAPACITY},
                                              {"ticks", METRIC_TICKS}};
    if (!model->series[METRIC_WAITING] && !model->series[METRIC_TICKS])
        return json_null();
    json_t *object = json_object();
    for (size_t i = 0; i < COUNT_OF(STATE); i++)
        json_put(object, STATE[i].key, json_from_series(model->series[STATE[i].metric]));
    json_put(object, "batch_size", json_from_histogram(model->series[METRIC_BATCH_SIZE], "_sequences", now_ns));
    return object;
}

static json_t *prefix_cache(const struct model *model, uint64_t now_ns) {
    if (!model->series[METRIC_PREFIX_QUERIED])
        return json_null();
    json_t *object = json_object();
    for (enum period period = 0; period < PERIODS; period++) {
        double queried = total(model, METRIC_PREFIX_QUERIED, period, now_ns);
        double hit = total(model, METRIC_PREFIX_HIT, period, now_ns);
        json_put(object, PERIOD_KEYS[period],
                 json_pack("{so so so}", "queried_tokens", json_from_double(queried), "hit_tokens",
                           json_from_double(hit), "hit_ratio", json_from_estimate(ratio(hit, queried))));
    }
    return object;
}

static json_t *acceptance(const struct model *model, enum period period, uint64_t now_ns) {
    double verifies = total(model, METRIC_VERIFIES, period, now_ns);
    double drafted = total(model, METRIC_DRAFTED, period, now_ns);
    double accepted = total(model, METRIC_ACCEPTED, period, now_ns);
    json_t *object = json_object();
    /* A server behind a proxy states its drafts, but not how many verifies they took. */
    json_put(object, "verifies", json_from_double(model->is_proxied && !verifies ? NAN : verifies));
    json_put(object, "draft_tokens", json_from_double(drafted));
    json_put(object, "accepted_tokens", json_from_double(accepted));
    json_put(object, "acceptance_rate", json_from_estimate(ratio(accepted, drafted)));
    json_put(object, "mean_accepted_length_tokens", json_from_estimate(1 + ratio(accepted, verifies)));
    return object;
}

/* One row of the matrix, and from it P(accepted >= depth) for each depth from 1. */
static json_t *width(const struct verify_cell *cells, size_t drafted) {
    json_t *by_accepted = json_array();
    json_t *at_least = json_array();
    uint64_t verifies = 0;
    for (size_t accepted = 0; accepted <= drafted; accepted++) {
        json_array_append_new(by_accepted, json_from_double((double)cells[accepted].verifies));
        verifies += cells[accepted].verifies;
    }
    for (uint64_t depth = 1, deeper = verifies; depth <= drafted; depth++) {
        deeper -= cells[depth - 1].verifies;
        json_array_append_new(at_least, json_from_estimate(ratio((double)deeper, (double)verifies)));
    }
    return json_pack("{sI so so so}", "drafted", (json_int_t)drafted, "verifies", json_from_double((double)verifies),
                     "verifies_by_accepted", by_accepted, "depth_probabilities", at_least);
}

static void add_breakdowns(json_t *object, const struct speculation *speculation) {
    json_t *by_depth = json_array();
    json_t *by_width = json_array();
    json_t *by_confidence = json_array();
    for (size_t n = 1; speculation && n <= MAX_DRAFTS; n++) {
        if (speculation->at_depth[n])
            json_array_append_new(by_depth, json_from_series(speculation->at_depth[n]));
        if (speculation->by_width[n])
            json_array_append_new(by_width, width(speculation->by_width[n], n));
    }
    for (size_t bin = 0; speculation && bin < CONFIDENCE_BINS && speculation->by_confidence[bin][0]; bin++) {
        double accepted = speculation->by_confidence[bin][1]->value;
        double drafts = accepted + speculation->by_confidence[bin][0]->value;
        json_array_append_new(by_confidence,
                              json_pack("{so so so so}", "logprob_max", json_from_double(CONFIDENCE_EDGES[bin]),
                                        "drafts", json_from_double(drafts), "accepted", json_from_double(accepted),
                                        "acceptance_rate", json_from_estimate(ratio(accepted, drafts))));
    }
    json_put(object, "accepted_at_depth", by_depth);
    json_put(object, "by_width", by_width);
    json_put(object, "by_confidence", by_confidence);
}

static json_t *verify_outcome(const struct series *series, const json_t *context, uint64_t now_ns) {
    (void)context;
    (void)now_ns;
    return json_pack("{ss? ss? so}", "mode", labels_find(series->labels, "mode"), "outcome",
                     labels_find(series->labels, "outcome"), "verifies", json_from_series(series));
}

static json_t *speculation(struct long_json *json, const struct model *model, uint64_t now_ns) {
    struct series_list outcomes = {.make = verify_outcome};
    series_list_collect(&outcomes, &model->owner, METRIC_VERIFY_OUTCOMES);
    if (!model->series[METRIC_VERIFIES] && !model->speculation && !series_list_count(&outcomes))
        return json_null();
    json_t *object = json_object();
    for (enum period period = 0; period < PERIODS; period++)
        json_put(object, PERIOD_KEYS[period], acceptance(model, period, now_ns));
    add_breakdowns(object, model->speculation);
    json_put(object, "outcomes", long_json_list(json, outcomes));
    return object;
}

/* These series go only with their model, and the state file keeps their times. */
static double created_unix_seconds(const struct model *model) {
    double earliest = NAN;
    for (size_t i = 0; i < ARRAY_COUNT(struct series *, model->fixed); i++)
        earliest = fmin(earliest, ARRAY_ITEMS(struct series *, model->fixed)[i]->created_unix_seconds);
    return earliest;
}

json_t *snapshot_model(struct long_json *json, const struct model *model) {
    uint64_t now_ns = monotonic_ns();
    json->now_ns = now_ns;
    json_t *object = json_object();
    json_t *steps = json_from_histogram(model->series[METRIC_STEP_DURATION], "_seconds", now_ns);
    json_int_t producers = 0;
    for (const struct producer *producer = model->producers; producer; producer = producer->next)
        producers++;
    json_put(object, "model_name", json_from_text(model->name));
    json_put(object, "labels", json_from_labels(model->labels, "model_name"));
    json_put(object, "proxied", json_boolean(model->is_proxied));
    json_put(object, "created_unix_seconds", json_from_unix_seconds(created_unix_seconds(model)));
    json_put(object, "live_producers", json_integer(producers));
    json_put(object, "tokens_per_second", json_from_estimate(model_rate(model, METRIC_GENERATED_TOKENS, now_ns)));
    json_put(object, "prompt_tokens_per_second",
             json_from_estimate(model->series[METRIC_PROMPT_TOKENS] ? model_rate(model, METRIC_PROMPT_TOKENS, now_ns)
                                                                    : NAN));
    json_put(object, "acceptance_rate",
             json_from_estimate(
                 ratio(model_recent(model, METRIC_ACCEPTED, now_ns), model_recent(model, METRIC_DRAFTED, now_ns))));
    json_put(object, "generated_tokens", json_from_double(total(model, METRIC_GENERATED_TOKENS, SINCE_START, now_ns)));
    json_put(object, "estimated_tokens", json_from_series(model->series[METRIC_ESTIMATED_TOKENS]));
    json_put(object, "prompt_tokens", json_from_series(model->series[METRIC_PROMPT_TOKENS]));
    json_put(object, "phases", timers(json, model, METRIC_PHASE_DURATION, steps));
    json_put(object, "lanes", timers(json, model, METRIC_LANE_DURATION, steps));
    json_put(object, "pauses", timers(json, model, METRIC_PAUSE_DURATION, steps));
    json_put(object, "steps", steps_in_full(model, steps, now_ns));
    json_put(object, "cpu_wait", json_from_histogram(model->series[METRIC_CPU_WAIT], "_seconds", now_ns));
    json_put(object, "nan_outputs", json_from_series(model->series[METRIC_NAN_OUTPUTS]));
    json_put(object, "requests", requests(model, now_ns));
    json_put(object, "scheduler", scheduler(model, now_ns));
    json_put(object, "prefix_cache", prefix_cache(model, now_ns));
    json_put(object, "speculation", speculation(json, model, now_ns));
    snapshot_model_gpu(json, object, model);
    return object;
}
