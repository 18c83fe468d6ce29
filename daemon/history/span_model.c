#include "history/span_model.h"

#include "engine/model.h"
#include "format/request_json.h"

struct maker {
    const struct model_sums *model;
    bool with_buckets;
};

static double total(const struct maker *maker, enum figure_kind kind) {
    return model_sums_total(maker->model, kind);
}

static double labelled(const struct maker *maker, enum figure_kind kind, const char *label) {
    return model_sums_get(maker->model, kind, label)->moments.sum;
}

static const struct moments *moments(const struct maker *maker, enum figure_kind kind) {
    return &model_sums_get(maker->model, kind, "")->moments;
}

static json_t *distribution(const struct maker *maker, const struct distribution *value, const char *unit) {
    json_t *object = json_from_distribution(value, unit);
    if (!maker->with_buckets)
        return object;
    json_t *buckets = json_array();
    for (struct bucket_reader bucket = packed_read(&value->buckets); bucket_next(&bucket);)
        json_array_append_new(buckets, json_pack("[oo]", json_from_estimate(bucket_middle(bucket.key, 0)),
                                                 json_from_double((double)bucket.count)));
    json_put(object, "buckets", buckets);
    return object;
}

static json_t *plain(const struct maker *maker, enum figure_kind kind) {
    const struct distribution *value = model_sums_get(maker->model, kind, "");
    return FIGURES[kind].unit ? distribution(maker, value, FIGURES[kind].unit) : json_from_double(value->moments.sum);
}

static json_t *plain_if_measured(const struct maker *maker, enum figure_kind kind) {
    return maker->model->by_kind[kind] ? plain(maker, kind) : json_null();
}

/* Puts an object with the plain figures whose names start with the key, and returns it. If the model has nothing
 * under that key, it puts null and returns NULL. */
static json_t *put_section(const struct maker *maker, json_t *object, const char *key) {
    size_t length = strlen(key);
    json_t *section = json_object();
    bool has_any = false;
    for (enum figure_kind kind = 0; kind < FIGURE_KINDS; kind++) {
        const char *name = FIGURES[kind].name;
        if (strncmp(name, key, length) != 0 || name[length] != '.')
            continue;
        has_any |= maker->model->by_kind[kind] != NULL;
        if (kind < FIGURE_PLAIN_KINDS)
            json_put(section, name + length + 1, plain(maker, kind));
    }
    json_object_set(object, key, has_any ? section : json_null());
    json_decref(section);
    return has_any ? json_object_get(object, key) : NULL;
}

static json_t *timers(const struct maker *maker, enum figure_kind kind) {
    const struct moments *steps = moments(maker, FIGURE_STEP_DURATION);
    json_t *by_name = json_object();
    for (const struct figure_sum *sum = maker->model->by_kind[kind]; sum; sum = sum->next) {
        const struct moments *own = &sum->value.moments;
        json_t *timer = distribution(maker, &sum->value, "_seconds");
        json_put(timer, "seconds_per_step", json_from_estimate(ratio(own->sum, (double)steps->count)));
        json_put(timer, "firings_per_step", json_from_estimate(ratio((double)own->count, (double)steps->count)));
        json_put(timer, "step_time_ratio", json_from_estimate(ratio(own->sum, steps->sum)));
        json_put(by_name, sum->label, timer);
    }
    return by_name;
}

static json_t *batch_class(const struct figure_sum *sum) {
    static const char *const KEYS[BATCH_SIZES] = {"decode_requests", "prefill_tokens", "context_tokens", "draft_tokens",
                                                  "prefill_context_tokens"};
    const struct moments *seconds = &sum->value.moments;
    double sizes[BATCH_SIZES] = {0};
    for (struct bucket_reader size = packed_read(&sum->value.buckets); bucket_next(&size);)
        if (size.key >= 1 && size.key <= BATCH_SIZES)
            sizes[size.key - 1] = (double)size.count;
    json_t *object = json_object();
    json_put(object, "batch", json_from_text(sum->label));
    json_put(object, "count", json_from_double((double)seconds->count));
    json_put(object, "mean_seconds", json_from_double(moments_mean(seconds)));
    json_put(object, "stddev_seconds", json_from_estimate(moments_deviation(seconds)));
    for (enum batch_size size = 0; size < BATCH_SIZES; size++)
        json_put(object, KEYS[size], json_from_estimate(ratio(sizes[size], (double)seconds->count)));
    return object;
}

static void put_steps(const struct maker *maker, json_t *object) {
    json_t *steps = put_section(maker, object, "steps");
    if (!steps)
        return;
    json_t *by_batch = json_array();
    for (const struct figure_sum *sum = maker->model->by_kind[FIGURE_BY_BATCH]; sum; sum = sum->next)
        json_array_append_new(by_batch, batch_class(sum));
    json_put(steps, "by_batch", by_batch);
}

static json_t *counts(const struct maker *maker, enum figure_kind kind, const char *const *labels, size_t count) {
    json_t *object = json_object();
    for (size_t i = 0; i < count; i++)
        json_put(object, labels[i], json_from_double(labelled(maker, kind, labels[i])));
    return object;
}

static json_t *objective(const struct maker *maker) {
    if (!maker->model->by_kind[FIGURE_VERDICTS])
        return json_null();
    double met = labelled(maker, FIGURE_VERDICTS, VERDICT_NAMES[VERDICT_MET]);
    double missed = labelled(maker, FIGURE_VERDICTS, VERDICT_NAMES[VERDICT_MISSED]);
    json_t *object = counts(maker, FIGURE_VERDICTS, VERDICT_NAMES, VERDICT_COUNT);
    json_put(object, "met_ratio", json_from_estimate(ratio(met, met + missed)));
    return object;
}

static json_t *parts(const struct maker *maker) {
    struct part_sums sums = {0};
    for (enum part part = 0; part < PART_COUNT; part++)
        sums.ns[part] = labelled(maker, FIGURE_PARTS, PART_NAMES[part]) * 1e9;
    json_t *object = json_pack("{so}", "count", json_from_double(total(maker, FIGURE_EXPLAINED)));
    json_put_part_sums(object, &sums);
    return object;
}

static void put_requests(const struct maker *maker, json_t *object) {
    json_t *requests = put_section(maker, object, "requests");
    if (!requests)
        return;
    json_put(requests, "outcomes", counts(maker, FIGURE_OUTCOMES, OUTCOME_NAMES, OUTCOME_COUNT));
    json_put(requests, "objective", objective(maker));
    json_put(requests, "parts", parts(maker));
}

static json_t *peak(const struct moments *samples) {
    return json_from_estimate(samples->count ? samples->max : NAN);
}

static void put_scheduler(const struct maker *maker, json_t *object) {
    json_t *scheduler = put_section(maker, object, "scheduler");
    if (!scheduler)
        return;
    json_put(scheduler, "running", json_from_estimate(moments_mean(moments(maker, FIGURE_RUNNING))));
    json_put(scheduler, "waiting", json_from_estimate(moments_mean(moments(maker, FIGURE_WAITING))));
    json_put(scheduler, "waiting_peak", peak(moments(maker, FIGURE_WAITING)));
    json_put(scheduler, "kv_cache_usage_ratio", json_from_estimate(moments_mean(moments(maker, FIGURE_KV_USAGE))));
    json_put(scheduler, "kv_cache_usage_ratio_peak", peak(moments(maker, FIGURE_KV_USAGE)));
}

static json_t *share(const struct maker *maker, enum figure_kind part, enum figure_kind whole) {
    return json_from_estimate(ratio(total(maker, part), total(maker, whole)));
}

static void put_speculation(const struct maker *maker, json_t *object) {
    json_t *speculation = put_section(maker, object, "speculation");
    if (!speculation)
        return;
    /* A server behind a proxy states its drafts, but not how many verifies they took. */
    json_put(speculation, "verifies", plain_if_measured(maker, FIGURE_VERIFIES));
    json_put(speculation, "acceptance_rate", share(maker, FIGURE_ACCEPTED, FIGURE_DRAFTED));
    json_put(speculation, "mean_accepted_length_tokens",
             json_from_estimate(1 + ratio(total(maker, FIGURE_ACCEPTED), total(maker, FIGURE_VERIFIES))));
}

static void put_headline(const struct maker *maker, json_t *object) {
    const struct model_sums *model = maker->model;
    const struct stored_model *stored = model->stored;
    json_put(object, "model_name", json_from_text(labels_find(stored->labels, "model_name")));
    json_put(object, "labels", json_from_labels(stored->labels, "model_name"));
    json_put(object, "proxied", json_boolean(stored->is_proxied));
    json_put(object, "from_unix_seconds", json_from_double((double)model->from_ms / 1000));
    json_put(object, "to_unix_seconds", json_from_double((double)model->to_ms / 1000));
    json_put(object, "live_seconds", json_from_estimate(total(maker, FIGURE_LIVE_SECONDS)));
    json_put(object, "tokens_per_second", json_from_estimate(model_sums_rate(model, RATED_TOKENS)));
    json_put(
        object, "prompt_tokens_per_second",
        json_from_estimate(model->by_kind[FIGURE_PROMPT_TOKENS] ? model_sums_rate(model, RATED_PROMPT_TOKENS) : NAN));
    json_put(object, "acceptance_rate", share(maker, FIGURE_ACCEPTED, FIGURE_DRAFTED));
    json_put(object, "generated_tokens", plain(maker, FIGURE_GENERATED_TOKENS));
    json_put(object, "estimated_tokens", stored->is_proxied ? plain(maker, FIGURE_ESTIMATED_TOKENS) : json_null());
    json_put(object, "prompt_tokens", plain_if_measured(maker, FIGURE_PROMPT_TOKENS));
}

json_t *span_model_json(const struct model_sums *model, bool with_buckets) {
    const struct maker maker = {model, with_buckets};
    json_t *object = json_object();
    put_headline(&maker, object);
    json_put(object, "phases", timers(&maker, FIGURE_PHASES));
    json_put(object, "lanes", timers(&maker, FIGURE_LANES));
    json_put(object, "pauses", timers(&maker, FIGURE_PAUSES));
    put_steps(&maker, object);
    json_put(object, "cpu_wait", plain_if_measured(&maker, FIGURE_CPU_WAIT));
    json_put(object, "nan_outputs", plain_if_measured(&maker, FIGURE_NAN_OUTPUTS));
    put_requests(&maker, object);
    put_scheduler(&maker, object);
    json_t *cache = put_section(&maker, object, "prefix_cache");
    if (cache)
        json_put(cache, "hit_ratio", share(&maker, FIGURE_PREFIX_HIT, FIGURE_PREFIX_QUERIED));
    put_speculation(&maker, object);
    json_t *energy = put_section(&maker, object, "energy");
    if (energy)
        json_put(energy, "joules_per_token", share(&maker, FIGURE_JOULES, FIGURE_GENERATED_TOKENS));
    return object;
}
