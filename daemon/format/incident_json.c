#include "format/incident_json.h"

#include "base/labels.h"
#include "format/json.h"

json_t *json_from_incident(const struct incident *incident, double at_unix_seconds) {
    const char *labels = incident->labels;
    json_t *object = json_object();
    json_put(object, "time_unix_seconds", json_from_unix_seconds(at_unix_seconds));
    json_put(object, "kind", json_from_text(incident->kind));
    json_put(object, "model_name", json_from_text(labels ? labels_find(labels, "model_name") : NULL));
    json_put(object, "labels", labels ? json_from_labels(labels, "model_name") : json_null());
    json_put(object, "group", json_from_text(incident->group));
    json_put(object, "pid", incident->pid ? json_integer(incident->pid) : json_null());
    json_put(object, "pid_label", json_from_text(incident->pid_label));
    json_put(object, "gpu_uuid", json_from_text(incident->gpu_uuid));
    json_put(object, "text", json_from_text(incident->text));
    return object;
}
