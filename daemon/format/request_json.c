#include "format/request_json.h"

#include "engine/model.h"

#include <inttypes.h>

const char *request_ending_name(unsigned ending) {
    if (ending < OUTCOME_COUNT)
        return OUTCOME_NAMES[ending];
    return ending == ENDING_SENT ? "sent" : "open";
}

struct request_reference request_reference(const struct identity *identity) {
    struct request_reference reference;
    snprintf(reference.text, sizeof reference.text, "@%" PRIu64, identity->serial);
    return reference;
}

json_t *json_from_parts(const double ns[PART_COUNT]) {
    json_t *object = json_object();
    for (enum part part = 0; part < PART_COUNT; part++)
        if (ns[part] > 0 || part == PART_QUEUE || part == PART_PREFILL || part == PART_DECODE)
            json_put(object, PART_NAMES[part], json_from_double(ns[part] / 1e9));
    return object;
}

void json_put_part_sums(json_t *object, const struct part_sums *sums) {
    double ns = 0;
    for (enum part part = 0; part < PART_COUNT; part++)
        ns += sums->ns[part];
    json_put(object, "duration_seconds", json_from_double(ns / 1e9));
    json_put(object, "time_seconds", json_from_parts(sums->ns));
}

static json_t *time_to(const struct explained *request, uint64_t milestone_ns) {
    bool is_known = milestone_ns && !request->is_later_leg;
    return json_from_double(is_known ? ns_to_seconds(milestone_ns - request->milestones.begin_ns) : NAN);
}

static json_t *part_name(enum part part) {
    return json_from_text(part < PART_COUNT ? PART_NAMES[part] : NULL);
}

static json_t *culprit_request(const struct explained *request) {
    if (request->cause == PART_NONE || !request->culprit_request)
        return json_null();
    return json_pack("{ss sI}", "reference", request_reference(request->culprit_request).text, "prompt_tokens",
                     (json_int_t)request->culprit_tokens);
}

static json_t *queue(const struct explained *request) {
    if (!request->ns[PART_QUEUE])
        return json_null();
    const char *short_of = request->short_of < SHORTAGE_COUNT ? SHORTAGE_NAMES[request->short_of] : NULL;
    return json_pack("{ss? so}", "short_of", short_of, "behind", part_name(request->behind));
}

json_t *json_from_request(const struct explained *request, double begin_unix_seconds) {
    const struct milestones *milestones = &request->milestones;
    const struct identity *identity = request->identity;
    /* Only its last record says how many tokens it has had. */
    bool has_last_record = request->ending != ENDING_OPEN && request->ending != OUTCOME_ABANDONED;
    bool has_output = has_last_record && (milestones->output_tokens || !request->has_estimates);
    bool has_prompt = milestones->prompt_tokens || !request->is_proxied;
    struct part_sums parts = {0};
    part_sums_add(&parts, request->ns);

    json_t *object = json_object();
    json_put(object, "id", json_from_text(identity->name));
    json_put(object, "reference", json_string(request_reference(identity).text));
    json_put(object, "trace_id", json_from_text(*identity->trace_id ? identity->trace_id : NULL));
    json_put(object, "model_name", json_from_text(labels_find(request->model->packed, "model_name")));
    json_put(object, "labels", json_from_labels(request->model->packed, "model_name"));
    json_put(object, "outcome", json_string(request_ending_name(request->ending)));
    json_put(object, "begin_unix_seconds", json_from_unix_seconds(begin_unix_seconds));
    json_put_part_sums(object, &parts);
    json_put(object, "time_to_scheduled_seconds", time_to(request, milestones->scheduled_ns));
    json_put(object, "time_to_first_token_seconds", time_to(request, milestones->first_ns));
    json_put(object, "longest_gap_seconds",
             json_from_double(request->longest_gap_us ? request->longest_gap_us / 1e6 : NAN));
    json_put(object, "prompt_tokens", has_prompt ? json_integer(milestones->prompt_tokens) : json_null());
    json_put(object, "cached_tokens", has_prompt ? json_integer(milestones->cached_tokens) : json_null());
    json_put(object, "output_tokens", has_output ? json_integer(milestones->output_tokens) : json_null());
    json_put(object, "tokens_estimated", json_boolean(request->has_estimates));
    json_put(object, "proxied", json_boolean(request->is_proxied));
    json_put(object, "preemptions", json_integer(milestones->preemptions));
    json_put(object, "cause", part_name(request->cause));
    json_put(object, "culprit", json_from_text(explained_culprit(request)));
    json_put(object, "culprit_request", culprit_request(request));
    json_put(object, "queue", queue(request));
    return object;
}
