#include "engine/vllm.h"

#include "base/alloc.h"
#include "base/text.h"
#include "engine/mirror.h"
#include "engine/speculation.h"
#include "store/store.h"

#include <inttypes.h>

/* vLLM's own bounds, so that a query can sum buckets over a fleet of both. */
static const struct bounds NO_BOUNDS = {0};
static const struct bounds FIRST_TOKEN = BOUNDS_OF(0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1,
                                                   2.5, 5, 7.5, 10, 20, 40, 80, 160, 640, 2560);
static const struct bounds PER_TOKEN =
    BOUNDS_OF(0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 40, 80);
static const struct bounds LATENCY =
    BOUNDS_OF(0.3, 0.5, 0.8, 1, 1.5, 2, 2.5, 5, 10, 15, 20, 30, 40, 50, 60, 120, 240, 480, 960, 1920, 7680);
static const struct bounds SIZE = BOUNDS_OF(1, 2, 5, 10, 20, 50, 100, 200, 500, 1e3, 2e3, 5e3, 1e4, 2e4, 5e4, 1e5);

/* Where vLLM has a name for one of our metrics. */
static const struct alias {
    enum metric source;
    const char *name;
    const struct bounds *bounds;
} ALIASES[] = {
    {METRIC_WAITING, "vllm:num_requests_waiting", &NO_BOUNDS},
    {METRIC_RUNNING, "vllm:num_requests_running", &NO_BOUNDS},
    {METRIC_KV_USAGE, "vllm:kv_cache_usage_perc", &NO_BOUNDS},
    {METRIC_PROMPT_TOKENS, "vllm:prompt_tokens_total", &NO_BOUNDS},
    {METRIC_GENERATED_TOKENS, "vllm:generation_tokens_total", &NO_BOUNDS},
    {METRIC_PREEMPTIONS, "vllm:num_preemptions_total", &NO_BOUNDS},
    {METRIC_PREFIX_QUERIED, "vllm:prefix_cache_queries_total", &NO_BOUNDS},
    {METRIC_PREFIX_HIT, "vllm:prefix_cache_hits_total", &NO_BOUNDS},
    {METRIC_VERIFIES, "vllm:spec_decode_num_drafts_total", &NO_BOUNDS},
    {METRIC_DRAFTED, "vllm:spec_decode_num_draft_tokens_total", &NO_BOUNDS},
    {METRIC_ACCEPTED, "vllm:spec_decode_num_accepted_tokens_total", &NO_BOUNDS},
    {METRIC_TTFT, "vllm:time_to_first_token_seconds", &FIRST_TOKEN},
    {METRIC_OUTPUT_GAP, "vllm:inter_token_latency_seconds", &PER_TOKEN},
    /* Its older name, which llm-d's autoscaler still reads. */
    {METRIC_OUTPUT_GAP, "vllm:time_per_output_token_seconds", &PER_TOKEN},
    {METRIC_TPOT, "vllm:request_time_per_output_token_seconds", &PER_TOKEN},
    {METRIC_REQUEST_TIME, "vllm:e2e_request_latency_seconds", &LATENCY},
    {METRIC_QUEUE_TIME, "vllm:request_queue_time_seconds", &LATENCY},
    {METRIC_PREFILL_TIME, "vllm:request_prefill_time_seconds", &LATENCY},
    {METRIC_DECODE_TIME, "vllm:request_decode_time_seconds", &LATENCY},
    {METRIC_REQUEST_PROMPT, "vllm:request_prompt_tokens", &SIZE},
    {METRIC_REQUEST_OUTPUT, "vllm:request_generation_tokens", &SIZE},
};

static const char *const FINISH_REASONS[OUTCOME_COUNT] = {"stop", "length", "abort", "abort", "error", "abort"};

struct vllm_mirror {
    struct mirror aliases[COUNT_OF(ALIASES)], outcomes[OUTCOME_COUNT], positions[MAX_DRAFTS];
    struct mirror inference_time, cache_config;
    uint64_t shown_blocks, shown_block_tokens;
    bool has_given_way;
};

struct vllm_mirror *vllm_new(void) {
    return alloc_zeroed(sizeof(struct vllm_mirror));
}

bool vllm_has_name(const char *name) {
    return text_starts_with(name, "vllm:");
}

void vllm_release(struct model *model) {
    struct vllm_mirror *vllm = model->vllm;
    mirrors_release(vllm->aliases, COUNT_OF(vllm->aliases));
    mirrors_release(vllm->outcomes, COUNT_OF(vllm->outcomes));
    mirrors_release(vllm->positions, COUNT_OF(vllm->positions));
    mirrors_release(&vllm->inference_time, 1);
    mirrors_release(&vllm->cache_config, 1);
    vllm->has_given_way = false;
}

void vllm_note_metric(struct model *model, const struct family_spec *spec) {
    if (!model->vllm || !spec->builtin || spec->metric != METRIC_VLLM_FORWARDERS)
        return;
    vllm_release(model);
    model->vllm->has_given_way = true;
}

/* The mirror's series, or NULL if it has given way or its name is taken. `own` ends with a label that has no name. */
static struct series *show(struct model *model, struct mirror *mirror, const struct family_spec *spec,
                           struct bounds bounds, const struct label *own) {
    struct store *store = model->models->store;
    if (mirror->series || model->vllm->has_given_way)
        return mirror->series;
    struct family *family = mirror_claim(mirror, model, spec);
    if (!family)
        return NULL;

    struct labels labels;
    struct buffer renamed = {0};
    labels_clear(&labels);
    for (; own && own->name; own++)
        labels_add(&labels, own->name, own->value);
    store_add_model_labels(store, &labels, model->labels, &renamed);
    const char *own_engine = labels_get(&labels, "engine");
    labels_add(&labels, "engine", "0");
    /* A model with engine="0" and one with no such label would meet here. */
    const struct series *taken = store_find_series(store, spec, &labels);
    if (taken && taken->owner && taken->owner != &model->owner) {
        labels_add(&labels, "producer_engine", own_engine && *own_engine ? own_engine : "none");
        loss_count(LOSS_LABEL_CLASH, 1, "engine", NULL);
    }
    mirror_show(mirror, model, family, &labels, bounds);
    buffer_free(&renamed);
    return mirror->series;
}

static struct series *show_alias(struct model *model, size_t i) {
    struct mirror *mirror = &model->vllm->aliases[i];
    if (mirror->series)
        return mirror->series;
    const struct metric_info *source = &CATALOG[ALIASES[i].source];
    struct family_spec spec = {.name = ALIASES[i].name, .help = source->help, .type = source->type};
    return show(model, mirror, &spec, *ALIASES[i].bounds, NULL);
}

static struct series *show_inference_time(struct model *model) {
    struct family_spec spec = {.name = "vllm:request_inference_time_seconds",
                               .help = "Time from when a request was first scheduled to its last output.",
                               .type = TYPE_HISTOGRAM};
    return show(model, &model->vllm->inference_time, &spec, LATENCY, NULL);
}

bool vllm_observe(struct producer *producer, enum metric metric, double value, uint32_t weight) {
    bool was_taken = false;
    for (size_t i = 0; i < COUNT_OF(ALIASES); i++) {
        struct series *series = ALIASES[i].source == metric ? show_alias(producer->model, i) : NULL;
        if (!series)
            continue;
        histogram_observe(series->histogram, value, weight, producer->epoch);
        was_taken = true;
    }
    return was_taken;
}

void vllm_request_ended(struct producer *producer, const struct request_event *request,
                        struct request_latencies *latencies) {
    struct model *model = producer->model;
    struct series *inference_time = show_inference_time(model);
    if (inference_time && request->was_scheduled) {
        double seconds = ns_to_seconds(request->last_ns - request->scheduled_ns);
        histogram_observe(inference_time->histogram, seconds, 1, producer->epoch);
        request_latencies_note(latencies, model->id, LATENCY_INFERENCE, seconds, SAMPLED_MIRROR);
    }
    if (request->output_tokens == 1 && vllm_observe(producer, METRIC_TPOT, 0, 1))
        request_latencies_note(latencies, model->id, LATENCY_PER_TOKEN, 0, SAMPLED_MIRROR);
}

struct series *vllm_histogram(const struct model *model, enum metric metric) {
    for (size_t i = 0; i < COUNT_OF(ALIASES); i++)
        if (ALIASES[i].source == metric)
            return model->vllm->aliases[i].series;
    return NULL;
}

struct series *vllm_inference_time(const struct model *model) {
    return model->vllm->inference_time.series;
}

static void catch_up(struct mirror *mirror, const struct series *source) {
    if (mirror->series)
        counter_add(mirror->series, source->value - mirror->copied);
    mirror->copied = source->value;
}

static void copy_labelled(struct model *model, struct mirror *mirror, const struct series *source, const char *name,
                          struct label label) {
    struct family_spec spec = {.name = name, .help = source->family->spec.help, .type = TYPE_COUNTER};
    show(model, mirror, &spec, NO_BOUNDS, (struct label[]){label, {0}});
    catch_up(mirror, source);
}

/* vLLM states the cache's size in the labels of a gauge that is always 1. */
static void refresh_cache_config(struct model *model) {
    struct vllm_mirror *vllm = model->vllm;
    uint64_t blocks = model->scheduler.kv_total;
    uint64_t block_tokens = model->kv_block_tokens;
    if (blocks != vllm->shown_blocks || block_tokens != vllm->shown_block_tokens)
        mirrors_release(&vllm->cache_config, 1);
    vllm->shown_blocks = blocks;
    vllm->shown_block_tokens = block_tokens;
    if (!blocks || !block_tokens)
        return;

    char count[24], size[24];
    snprintf(count, sizeof count, "%" PRIu64, blocks);
    snprintf(size, sizeof size, "%" PRIu64, block_tokens);
    struct family_spec spec = {
        .name = "vllm:cache_config_info", .help = "The size of the KV cache.", .type = TYPE_GAUGE};
    struct series *info = show(model, &vllm->cache_config, &spec, NO_BOUNDS,
                               (struct label[]){{"block_size", size}, {"num_gpu_blocks", count}, {0}});
    if (info)
        gauge_set(info, 1);
}

void vllm_refresh(struct model *model) {
    struct vllm_mirror *vllm = model->vllm;
    for (size_t i = 0; i < COUNT_OF(ALIASES); i++) {
        const struct series *source = model->series[ALIASES[i].source];
        struct series *series = source ? show_alias(model, i) : NULL;
        if (series && series->family->spec.type == TYPE_GAUGE)
            gauge_set(series, series_value(source));
        if ((series || (source && vllm->has_given_way)) && source->family->spec.type == TYPE_COUNTER)
            catch_up(&vllm->aliases[i], source);
    }
    if (model->outcomes[0])
        show_inference_time(model);
    for (size_t i = 0; i < OUTCOME_COUNT && model->outcomes[i]; i++)
        copy_labelled(model, &vllm->outcomes[i], model->outcomes[i], "vllm:request_success_total",
                      (struct label){"finished_reason", FINISH_REASONS[i]});
    for (unsigned i = 0; model->speculation && i < MAX_DRAFTS && model->speculation->at_depth[i + 1]; i++) {
        char position[12];
        snprintf(position, sizeof position, "%u", i);
        copy_labelled(model, &vllm->positions[i], model->speculation->at_depth[i + 1],
                      "vllm:spec_decode_num_accepted_tokens_per_pos_total", (struct label){"position", position});
    }
    refresh_cache_config(model);
}
