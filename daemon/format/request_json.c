#include "format/request_json.h"

#include <inttypes.h>

struct request_reference request_reference(uint64_t serial) {
    struct request_reference reference;
    snprintf(reference.text, sizeof reference.text, "@%" PRIu64, serial);
    return reference;
}

/* Seconds by part. Queue, prefill and decode are always there, and the others only if they had any time. */
static json_t *json_from_parts(const double ns[PART_COUNT]) {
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

static json_t *seconds_if_known(int64_t ns) {
    return json_from_double(ns == ROW_UNKNOWN ? NAN : (double)ns / 1e9);
}

static json_t *count_if_known(int64_t count) {
    return count == ROW_UNKNOWN ? json_null() : json_integer(count);
}

static json_t *culprit_request(const struct request_row *row) {
    if (!row->culprit_serial)
        return json_null();
    return json_pack("{ss sI}", "reference", request_reference(row->culprit_serial).text, "prompt_tokens",
                     (json_int_t)row->culprit_tokens);
}

static json_t *queue(const struct request_row *row) {
    if (!row->ns[PART_QUEUE])
        return json_null();
    return json_pack("{ss? ss?}", "short_of", request_row_shortage(row), "behind", part_name(row->behind));
}

json_t *json_from_request(const struct request_row *row) {
    struct part_sums parts = {0};
    part_sums_add(&parts, row->ns);

    json_t *object = json_object();
    json_put(object, "id", json_from_text(row->id));
    json_put(object, "reference", json_string(request_reference(row->serial).text));
    json_put(object, "trace_id", json_from_text(row->trace_id));
    json_put(object, "model_name", json_from_text(labels_find(row->labels, "model_name")));
    json_put(object, "labels", json_from_labels(row->labels, "model_name"));
    json_put(object, "outcome", json_string(request_ending_name(row->ending)));
    json_put(object, "begin_unix_seconds", json_from_unix_seconds((double)row->begin_unix_ns / 1e9));
    json_put_part_sums(object, &parts);
    json_put(object, "time_to_scheduled_seconds", seconds_if_known(row->scheduled_ns));
    json_put(object, "time_to_first_token_seconds", seconds_if_known(row->first_token_ns));
    json_put(object, "longest_gap_seconds", seconds_if_known(row->longest_gap_ns));
    json_put(object, "prompt_tokens", count_if_known(row->prompt_tokens));
    json_put(object, "cached_tokens", count_if_known(row->cached_tokens));
    json_put(object, "output_tokens", count_if_known(row->output_tokens));
    json_put(object, "tokens_estimated", json_boolean(row->has_estimates));
    json_put(object, "proxied", json_boolean(row->is_proxied));
    json_put(object, "preemptions", json_integer(row->preemptions));
    json_put(object, "cause", json_from_text(part_name(row->cause)));
    json_put(object, "culprit", json_from_text(row->culprit));
    json_put(object, "culprit_request", culprit_request(row));
    json_put(object, "queue", queue(row));
    return object;
}
