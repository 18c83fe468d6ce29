#include "engine/request_exemplars.h"

#include "base/least.h"
#include "base/text.h"
#include "engine/genai.h"
#include "engine/observe.h"

enum { SPAN_ID_DIGITS = 16, MOST_CODE_POINT_BYTES = 4, LABEL_COUNT = 3 };

static const enum metric METRICS[LATENCY_INFERENCE] = {
    [LATENCY_QUEUE] = METRIC_QUEUE_TIME, [LATENCY_PREFILL] = METRIC_PREFILL_TIME,
    [LATENCY_FIRST_TOKEN] = METRIC_TTFT, [LATENCY_DECODE] = METRIC_DECODE_TIME,
    [LATENCY_PER_TOKEN] = METRIC_TPOT,   [LATENCY_WHOLE] = METRIC_REQUEST_TIME};

static bool take_room(size_t *room, size_t needed) {
    if (needed > *room)
        return false;
    *room -= needed;
    return true;
}

static char *put_label(char *at, const char *name, const char *value) {
    at = stpcpy(at, name) + 1;
    return stpcpy(at, value) + 1;
}

static char *put_span_id(char *at, uint64_t span_id) {
    char digits[SPAN_ID_DIGITS + 1] = {0};
    for (size_t i = SPAN_ID_DIGITS; i--; span_id >>= 4)
        digits[i] = "0123456789abcdef"[span_id & 15];
    return put_label(at, EXEMPLAR_SPAN_ID, digits);
}

/* The trace id has the first claim on the room, and then the id, which goes whole or not at all. */
struct exemplar_labels *request_exemplar_labels(const struct explained *request) {
    const struct identity *identity = request->identity;
    size_t room = EXEMPLAR_MAX_CODE_POINTS;
    bool has_trace = *identity->trace_id && take_room(&room, strlen(EXEMPLAR_TRACE_ID) + TRACE_ID_DIGITS);
    bool has_id =
        identity->name && take_room(&room, strlen(EXEMPLAR_REQUEST_ID) + text_count_characters(identity->name));
    bool has_span = has_trace && identity->span_id && take_room(&room, strlen(EXEMPLAR_SPAN_ID) + SPAN_ID_DIGITS);
    if (!has_trace && !has_id)
        return NULL;

    char packed[EXEMPLAR_MAX_CODE_POINTS * MOST_CODE_POINT_BYTES + 2 * LABEL_COUNT + 1];
    char *at = packed;
    if (has_id)
        at = put_label(at, EXEMPLAR_REQUEST_ID, identity->name);
    if (has_span)
        at = put_span_id(at, identity->span_id);
    if (has_trace)
        at = put_label(at, EXEMPLAR_TRACE_ID, identity->trace_id);
    *at = '\0';
    struct exemplar_labels *labels = exemplar_labels_new(packed);
    labels->is_unsampled = !identity->span_id && !(identity->trace_flags & TRACE_IS_SAMPLED);
    return labels;
}

void request_observe_latency(struct producer *producer, struct request *row, enum latency latency, double seconds) {
    bool was_mirrored = observe(producer, METRICS[latency], seconds, 1);
    request_latencies_note(&row->latencies, producer->model->id, latency, seconds,
                           SAMPLED_OWN | (was_mirrored ? SAMPLED_MIRROR : 0));
}

/* A producer may give a time a little ahead, or any way back. */
static uint64_t unix_ns_of_past(uint64_t time_ns) {
    uint64_t age_ns = (uint64_t)time_between(time_ns, monotonic_ns());
    uint64_t now_ns = clock_ns(CLOCK_REALTIME);
    return now_ns - least(age_ns, now_ns);
}

/* NULL if the mirror has since given way to a real vLLM. */
static struct series *mirror_of(const struct model *model, enum latency latency, enum outcome outcome) {
    if (latency >= LATENCY_GENAI)
        return genai_histogram(model, latency - LATENCY_GENAI, outcome);
    return latency == LATENCY_INFERENCE ? vllm_inference_time(model) : vllm_histogram(model, METRICS[latency]);
}

void request_leave_exemplars(struct model *model, const struct explained *request,
                             const struct request_latencies *latencies) {
    struct exemplar exemplar = {.labels = latencies->model_id == model->id ? request_exemplar_labels(request) : NULL};
    if (!exemplar.labels)
        return;
    exemplar.unix_ns = unix_ns_of_past(request->milestones.end_ns);
    for (enum latency latency = 0; latency < LATENCY_COUNT; latency++) {
        unsigned sampled_into = latencies->sampled_into[latency];
        struct series *mirror = sampled_into & SAMPLED_MIRROR ? mirror_of(model, latency, request->ending) : NULL;
        exemplar.value = latencies->seconds[latency];
        if (latency < LATENCY_INFERENCE && sampled_into & SAMPLED_OWN)
            series_set_exemplar(model->series[METRICS[latency]], exemplar);
        if (mirror)
            series_set_exemplar(mirror, exemplar);
    }
    exemplar_labels_drop(exemplar.labels);
}
