#include "history/parcel.h"

#include "base/labels.h"
#include "catalog/loss.h"

struct open_name open_name_new(const char *key, const char *id, const char *trace_id, uint64_t serial) {
    return (struct open_name){copy_text(key), copy_text_if_any(id), copy_text_if_any(trace_id), serial};
}

void open_name_free(struct open_name *name) {
    free(name->key);
    free(name->id);
    free(name->trace_id);
}

struct parcel *parcel_new(void) {
    struct parcel *parcel = alloc_zeroed(sizeof *parcel);
    parcel->bytes = sizeof *parcel;
    return parcel;
}

static void free_model(struct model_figures *model) {
    ARRAY_EACH(struct figure, figure, model->figures) {
        free(figure->label);
        distribution_free(&figure->value);
    }
    buffer_free(&model->figures);
    free(model->labels);
}

void parcel_free(struct parcel *parcel) {
    ARRAY_EACH(struct request_change, change, parcel->requests)
        free(change->row);
    ARRAY_EACH(struct stored_incident, incident, parcel->incidents) {
        free(incident->labels);
        free(incident->group);
        free(incident->pid_label);
        free(incident->gpu_uuid);
        free(incident->text);
    }
    ARRAY_EACH(struct model_figures, model, parcel->models)
        free_model(model);
    ARRAY_EACH(struct open_name, name, parcel->open_names)
        open_name_free(name);
    buffer_free(&parcel->open_names);
    buffer_free(&parcel->requests);
    buffer_free(&parcel->incidents);
    buffer_free(&parcel->models);
    free(parcel);
}

void parcel_add_request(struct parcel *parcel, uint64_t number, uint64_t serial, const struct request_row *row) {
    *ARRAY_APPEND(struct request_change, parcel->requests) =
        (struct request_change){number, serial, row ? request_row_copy(row) : NULL};
    parcel->bytes += sizeof(struct request_change) + (row ? request_row_bytes(row) : 0);
}

static char *keep_bytes(struct parcel *parcel, const char *bytes, size_t size) {
    parcel->bytes += size;
    return copy_bytes(bytes, size);
}

static char *keep_text(struct parcel *parcel, const char *text) {
    return text ? keep_bytes(parcel, text, strlen(text) + 1) : NULL;
}

static char *keep_labels(struct parcel *parcel, const char *labels) {
    return labels ? keep_bytes(parcel, labels, labels_size(labels)) : NULL;
}

void parcel_add_incident(struct parcel *parcel, const struct incident *incident, int64_t unix_ms) {
    struct stored_incident stored = {unix_ms, incident->kind, .labels = keep_labels(parcel, incident->labels)};
    stored.group = keep_text(parcel, incident->group);
    stored.pid = incident->pid;
    stored.pid_label = keep_text(parcel, incident->pid_label);
    stored.gpu_uuid = keep_text(parcel, incident->gpu_uuid);
    stored.text = keep_text(parcel, incident->text);
    *ARRAY_APPEND(struct stored_incident, parcel->incidents) = stored;
    parcel->bytes += sizeof stored;
}

void parcel_add_model(struct parcel *parcel, const char *labels, bool is_proxied) {
    *ARRAY_APPEND(struct model_figures, parcel->models) =
        (struct model_figures){.labels = keep_labels(parcel, labels), .is_proxied = is_proxied};
    parcel->bytes += sizeof(struct model_figures);
}

void parcel_add_figure(struct parcel *parcel, enum figure_kind kind, const char *label, struct distribution value) {
    struct model_figures *model =
        &ARRAY_ITEMS(struct model_figures, parcel->models)[ARRAY_COUNT(struct model_figures, parcel->models) - 1];
    *ARRAY_APPEND(struct figure, model->figures) = (struct figure){kind, keep_text(parcel, label), value};
    parcel->bytes += sizeof(struct figure) + value.buckets.size;
}

void parcel_count_lost(const struct parcel *parcel) {
    uint64_t rows = 0;
    ARRAY_EACH(struct request_change, change, parcel->requests)
        rows += change->row != NULL;
    loss_count(LOSS_HISTORY_REQUESTS, rows, NULL, NULL);
    loss_count(LOSS_HISTORY_INCIDENTS, ARRAY_COUNT(struct stored_incident, parcel->incidents), NULL, NULL);
    loss_count(LOSS_HISTORY_FIGURES, ARRAY_COUNT(struct model_figures, parcel->models), NULL, NULL);
}
