#include "engine/genai.h"

static_assert(LATENCY_GENAI + GENAI_METRICS == LATENCY_COUNT, "each has a place among a request's latencies");

static const struct genai_name GENAI_METRIC_NAMES[GENAI_METRICS] = {
    [GENAI_DURATION] = {"gen_ai_server_request_duration_seconds", "gen_ai.server.request.duration"},
    [GENAI_FIRST_TOKEN] = {"gen_ai_server_time_to_first_token_seconds", "gen_ai.server.time_to_first_token"},
    [GENAI_PER_TOKEN] = {"gen_ai_server_time_per_output_token_seconds", "gen_ai.server.time_per_output_token"}};

const struct genai_name GENAI_LABEL_NAMES[GENAI_LABELS] = {
    [GENAI_OPERATION] = {"gen_ai_operation_name", "gen_ai.operation.name"},
    [GENAI_PROVIDER] = {"gen_ai_provider_name", "gen_ai.provider.name"},
    [GENAI_MODEL] = {"gen_ai_request_model", "gen_ai.request.model"},
    [GENAI_ERROR] = {"error_type", "error.type"}};

static const char *const HELP[GENAI_METRICS] = {
    [GENAI_DURATION] = "Time from a request's arrival to its end.",
    [GENAI_FIRST_TOKEN] = "Time from a successful request's arrival to its first token.",
    [GENAI_PER_TOKEN] = "Time from a successful request's first token to its end, for each later token."};

/* Those that the conventions advise. */
static const struct bounds BOUNDS[GENAI_METRICS] = {
    [GENAI_DURATION] =
        BOUNDS_OF(0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92),
    [GENAI_FIRST_TOKEN] =
        BOUNDS_OF(0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10),
    [GENAI_PER_TOKEN] = BOUNDS_OF(0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 2.5)};

static const char *find_in_otlp(const struct genai_name *names, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(names[i].in_store, name) == 0)
            return names[i].in_otlp;
    return name;
}

const char *genai_metric_in_otlp(const char *name) {
    return find_in_otlp(GENAI_METRIC_NAMES, GENAI_METRICS, name);
}

bool genai_has_name(const char *name) {
    return genai_metric_in_otlp(name) != name;
}

const char *genai_label_in_otlp(const char *name) {
    return find_in_otlp(GENAI_LABEL_NAMES, GENAI_LABELS, name);
}

void genai_labels(const struct model_settings *settings, const char *model_labels, enum outcome outcome,
                  struct labels *labels, struct buffer *renamed) {
    const char *model_name = labels_find(model_labels, "model_name");
    labels_clear(labels);
    labels_add(labels, GENAI_LABEL_NAMES[GENAI_ERROR].in_store,
               outcome_is_success(outcome) ? "" : OUTCOME_NAMES[outcome]);
    labels_add_outer(labels, model_labels, NULL, false, renamed);
    labels_add(labels, GENAI_LABEL_NAMES[GENAI_OPERATION].in_store, settings->genai_operation);
    labels_add(labels, GENAI_LABEL_NAMES[GENAI_PROVIDER].in_store, settings->genai_provider);
    labels_add(labels, GENAI_LABEL_NAMES[GENAI_MODEL].in_store, model_name ? model_name : "");
    labels_drop_empty(labels);
}

void genai_release(struct model *model) {
    mirrors_release(model->genai->durations, OUTCOME_COUNT);
    mirrors_release(&model->genai->first_token, 1);
    mirrors_release(&model->genai->per_token, 1);
}

static struct mirror *mirror_of(const struct model *model, enum genai_metric metric, enum outcome outcome) {
    if (metric == GENAI_DURATION)
        return &model->genai->durations[outcome_is_success(outcome) ? OUTCOME_COMPLETED : outcome];
    return metric == GENAI_FIRST_TOKEN ? &model->genai->first_token : &model->genai->per_token;
}

static void show(struct model *model, enum genai_metric metric, enum outcome outcome) {
    struct mirror *mirror = mirror_of(model, metric, outcome);
    struct family_spec spec = {
        .name = GENAI_METRIC_NAMES[metric].in_store, .help = HELP[metric], .type = TYPE_HISTOGRAM};
    struct family *family = mirror_claim(mirror, model, &spec);
    if (!family)
        return;
    struct labels labels;
    struct buffer renamed = {0};
    genai_labels(model->models->settings, model->labels, outcome, &labels, &renamed);
    mirror_show(mirror, model, family, &labels, BOUNDS[metric]);
    buffer_free(&renamed);
}

struct series *genai_histogram(const struct model *model, enum genai_metric metric, enum outcome outcome) {
    return mirror_of(model, metric, outcome)->series;
}

static void observe(struct producer *producer, struct request_latencies *latencies, enum genai_metric metric,
                    enum outcome outcome, double seconds) {
    struct model *model = producer->model;
    const struct mirror *mirror = mirror_of(model, metric, outcome);
    if (!mirror->series)
        show(model, metric, outcome);
    if (!mirror->series)
        return;
    histogram_observe(mirror->series->histogram, seconds, 1, producer->epoch);
    request_latencies_note(latencies, model->id, LATENCY_GENAI + metric, seconds, SAMPLED_MIRROR);
}

void genai_request_ended(struct producer *producer, const struct request_event *request,
                         struct request_latencies *latencies) {
    enum outcome outcome = request->outcome;
    if (!request->is_later_leg)
        observe(producer, latencies, GENAI_DURATION, outcome, ns_to_seconds(request->end_ns - request->begin_ns));
    if (!outcome_is_success(outcome) || !request_has_timed_output(request))
        return;
    if (!request->is_later_leg)
        observe(producer, latencies, GENAI_FIRST_TOKEN, outcome, ns_to_seconds(request->first_ns - request->begin_ns));
    double gaps = request_token_gaps(request);
    bool came_at_once = request->proxied && request->first_ns == request->last_ns;
    if (gaps > 0 && !came_at_once)
        observe(producer, latencies, GENAI_PER_TOKEN, outcome,
                (double)(request->end_ns - request->first_ns) / (gaps * 1e9));
}

void genai_request_abandoned(struct producer *producer, uint64_t duration_ns, struct request_latencies *latencies) {
    observe(producer, latencies, GENAI_DURATION, OUTCOME_ABANDONED, ns_to_seconds(duration_ns));
}
