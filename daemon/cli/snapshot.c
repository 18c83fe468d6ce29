#include "cli/snapshot.h"

#include "base/text.h"
#include "cli/styled.h"

bool is_routine_count(const char *key) {
    return strcmp(key, "records_applied") == 0 || strcmp(key, "series_forgotten") == 0 ||
           strcmp(key, "models_forgotten") == 0;
}

bool is_proxied(const json_t *subject) {
    return json_is_true(json_at(subject, "proxied"));
}

double estimated_share(const json_t *model) {
    double estimated = number_at(model, "estimated_tokens");
    return estimated > 0 ? estimated / fmax(number_at(model, "generated_tokens"), estimated) : NAN;
}

const char *estimate_mark(const json_t *model) {
    return estimated_share(model) >= 0.1 ? "~" : "";
}

const char *labels_text(const json_t *labels) {
    struct buffer out = {0};
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)labels, name, value) {
        buffer_printf(&out, "%c%s=", out.size ? ',' : '{', printable(name));
        text_add_quoted(&out, json_is_string(value) ? json_string_value(value) : "");
    }
    if (out.size)
        buffer_add_char(&out, '}');
    return scratch_take(&out);
}

const char *model_text(const json_t *model) {
    const char *name = text_at(model, "model_name");
    const char *stand_in = is_proxied(model) ? "(unknown model)" : "(no name)";
    return textf("%s%s", name ? printable(name) : stand_in, labels_text(json_at(model, "labels")));
}

const char *unknown_model_text(const json_t *model) {
    if (!is_proxied(model) || json_at(model, "model_name"))
        return NULL;
    return "The proxy cannot name these requests' model: the server refused them, failed or has not answered yet, or "
           "--max-named-models was reached.";
}

bool is_same_model_name(const json_t *one, const json_t *other) {
    return json_equal(json_object_get(one, "model_name"), json_object_get(other, "model_name"));
}

bool is_same_model(const json_t *one, const json_t *other) {
    return is_same_model_name(one, other) &&
           json_equal(json_object_get(one, "labels"), json_object_get(other, "labels"));
}

const json_t *snapshot_producer(const json_t *snapshot, const char *segment) {
    size_t i;
    const json_t *producers = json_at(snapshot, "producers");
    const json_t *producer;
    json_array_foreach(producers, i, producer)
        if (text_is(producer, "segment", segment))
            return producer;
    return NULL;
}
