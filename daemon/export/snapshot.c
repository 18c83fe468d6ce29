#include "export/snapshot.h"

#include "base/alloc.h"
#include "base/version.h"
#include "export/snapshot_gpu.h"
#include "export/snapshot_model.h"
#include "store/cursor.h"

struct snapshot {
    struct body body;
    struct view *view;
    struct snapshot_options options;
    size_t section, elements; /* the section being written, and how far it has got */
    bool section_begun;
    const struct model *model;
    struct store_cursor cursor;
};

static json_t *schema_version(struct snapshot *snapshot) {
    (void)snapshot;
    return json_integer(SNAPSHOT_SCHEMA_VERSION);
}

static json_t *time_now(struct snapshot *snapshot) {
    (void)snapshot;
    return json_real(round(unix_seconds() * 1000) / 1000);
}

static json_t *daemon_facts(struct snapshot *snapshot) {
    const struct view *view = snapshot->view;
    return json_pack("{ss ss so so}", "version", INFERMETER_VERSION, "channel", view->ingest->settings->channel,
                     "start_time_unix_seconds", json_from_series(view->own[METRIC_PROCESS_START]), "uptime_seconds",
                     json_from_estimate(ns_to_seconds(monotonic_ns() - view->started_ns)));
}

/* A producer with no model that has recorded nothing about inference is no model. */
static bool has_content(const struct model *model) {
    bool content = model->name || model->speculation;
    for (size_t i = 0; i < METRIC_COUNT && !content; i++) {
        content = model->series[i] != NULL;
        if (!*CATALOG[i].labels)
            continue;
        for (const struct series *s = model->inference->store->builtins[i]->series; s && !content; s = s->hh.next)
            content = s->owner == model;
    }
    return content;
}

/* Models never go, so the pointer holds from one piece to the next. */
static json_t *next_model(struct snapshot *snapshot) {
    const struct model *model = snapshot->model ? snapshot->model->hh.next : snapshot->view->inference->models;
    while (model && !(filter_matches(&snapshot->options.models, model->name) && has_content(model)))
        model = model->hh.next;
    snapshot->model = model;
    return model ? snapshot_model(model, monotonic_ns()) : NULL;
}

static json_t *gpu(struct snapshot *snapshot) {
    return snapshot_gpu(snapshot->view);
}

static json_t *next_series(struct snapshot *snapshot) {
    const struct series *series = cursor_next(&snapshot->cursor);
    if (!series)
        return NULL;
    const struct family_spec *spec = &series->family->spec;
    bool wanted = !spec->builtin && filter_matches_family(&snapshot->options.names, spec);
    if (!wanted)
        cursor_leave_family(&snapshot->cursor);
    if (!wanted || series->owner)
        return json_null();
    json_t *object = json_pack("{ss ss so}", "name", spec->name, "type", metric_type_name(spec->type), "labels",
                               json_from_labels(series->labels, NULL));
    if (series->histogram)
        json_object_update_new(object, json_from_histogram(series, "", monotonic_ns()));
    else
        json_put(object, "value", json_from_series(series));
    return object;
}

static json_t *producers(struct snapshot *snapshot) {
    static const char *const LEVELS[] = {"off", "basic", "lanes", "kernel"};
    json_t *array = json_array();
    uint64_t now_ns = monotonic_ns();
    for (const struct producer *producer = snapshot->view->ingest->producers; producer; producer = producer->next) {
        if (!filter_matches(&snapshot->options.models, producer->engine.model->name))
            continue;
        json_t *object = json_object();
        json_put(object, "pid", json_integer(producer->segment.pid));
        json_put(object, "command", json_from_text(producer->segment.command));
        json_put(object, "model_name", json_from_text(producer->engine.model->name));
        json_put(object, "labels", json_from_labels(producer->labels.bytes, NULL));
        json_put(object, "segment", json_from_text(producer->file_name));
        json_put(object, "level", json_string(LEVELS[producer->level]));
        json_put(object, "idle_seconds", json_from_estimate(producer_idle_seconds(producer, now_ns)));
        json_put(object, "stalled", json_boolean(producer->stalled));
        json_put(object, "rings", json_integer(producer->ring_count));
        json_put(object, "ring_bytes", json_integer(producer->segment.ring_bytes));
        json_put(object, "records_applied", json_from_double((double)producer->applied));
        json_put(object, "records_dropped", json_from_double((double)producer->dropped));
        json_put(object, "records_invalid", json_from_double((double)producer->invalid));
        json_array_append_new(array, object);
    }
    return array;
}

/* A total for each kind of loss, then the reasons that are not 0. */
static json_t *losses(struct snapshot *snapshot) {
    const struct view *view = snapshot->view;
    json_t *object = json_pack("{so}", "records_applied", json_from_series(view->ingest->records)),
           *reasons = json_object();
    for (enum loss loss = LOSS_NONE + 1; loss < LOSS_COUNT; loss++) {
        const char *name = CATALOG[LOSSES[loss].metric].name + strlen("infermeter_"), *reason = LOSSES[loss].reason;
        double count = view->store->losses[loss]->value;
        char key[64];
        snprintf(key, sizeof key, "%.*s", (int)(strlen(name) - strlen("_total")), name);
        /* Causes with no reason share one series. */
        json_put(object, key, json_from_double(count + (reason ? json_number_value(json_object_get(object, key)) : 0)));
        if (!reason || count == 0)
            continue;
        if (!json_object_get(reasons, key))
            json_put(reasons, key, json_object());
        json_put(json_object_get(reasons, key), reason, json_from_double(count));
    }
    json_put(object, "producers_waiting", json_from_series(view->ingest->waiting_gauge));
    json_put(object, "log_lines_lost", json_from_series(view->own[METRIC_LOG_LINES_LOST]));
    json_put(object, "by_reason", reasons);
    return object;
}

/* A section is one value, or an array whose elements come one at a time until NULL. A JSON null is an
 * element passed over, so that a long search is spread over pieces too. The first two are always there. */
enum { FIXED_SECTIONS = 2 };
static const struct section {
    const char *key;
    json_t *(*make)(struct snapshot *snapshot);
    enum { VALUE, ELEMENTS, ELEMENT_LINES } shape;
} SECTIONS[] = {
    {"schema_version", schema_version, VALUE},
    {"time_unix_seconds", time_now, VALUE},
    {"daemon", daemon_facts, VALUE},
    {"models", next_model, ELEMENTS},
    {"gpu", gpu, VALUE},
    {"series", next_series, ELEMENT_LINES},
    {"producers", producers, VALUE},
    {"losses", losses, VALUE},
};

struct snapshot_options snapshot_options_copy(const struct snapshot_options *options) {
    return (struct snapshot_options){options->sections, filter_copy(&options->models), filter_copy(&options->names)};
}

void snapshot_options_free(struct snapshot_options *options) {
    filter_free(&options->models);
    filter_free(&options->names);
}

bool snapshot_add_section(struct snapshot_options *options, const char *key) {
    for (size_t i = 0; i < COUNT_OF(SECTIONS); i++) {
        if (strcasecmp(key, SECTIONS[i].key) != 0)
            continue;
        options->sections |= 1U << i;
        return true;
    }
    return false;
}

void snapshot_list_sections(struct buffer *out) {
    for (size_t i = FIXED_SECTIONS; i < COUNT_OF(SECTIONS); i++)
        buffer_printf(out, "%s%s", i > FIXED_SECTIONS ? "|" : "", SECTIONS[i].key);
}

static bool is_wanted(const struct snapshot *snapshot) {
    unsigned chosen = snapshot->options.sections;
    return !chosen || snapshot->section < FIXED_SECTIONS || chosen >> snapshot->section & 1;
}

static bool next(struct body *body, struct buffer *out) {
    struct snapshot *snapshot = (struct snapshot *)body;
    const struct section *section = &SECTIONS[snapshot->section];
    if (!snapshot->section_begun)
        buffer_printf(out, "%c\n  \"%s\": %s", snapshot->section ? ',' : '{', section->key,
                      section->shape == VALUE ? "" : "[");
    snapshot->section_begun = true;
    json_t *value = section->make(snapshot);
    if (section->shape != VALUE && json_is_null(value))
        return true;
    if (section->shape != VALUE && value) {
        buffer_add_text(out, snapshot->elements++ ? ",\n    " : "\n    ");
        json_append(out, value, section->shape == ELEMENTS ? 2 : JSON_ONE_LINE);
        return true;
    }
    if (section->shape == VALUE)
        json_append(out, value, 1);
    else
        buffer_add_text(out, snapshot->elements ? "\n  ]" : "]");
    snapshot->elements = 0;
    snapshot->section_begun = false;
    while (++snapshot->section < COUNT_OF(SECTIONS))
        if (is_wanted(snapshot))
            return true;
    buffer_add_text(out, "\n}\n");
    return false;
}

static void destroy(struct body *body) {
    struct snapshot *snapshot = (struct snapshot *)body;
    cursor_close(&snapshot->cursor);
    snapshot_options_free(&snapshot->options);
    free(snapshot);
}

struct body *snapshot_body(struct view *view) {
    return snapshot_body_with(view, &(struct snapshot_options){0});
}

struct body *snapshot_body_with(struct view *view, const struct snapshot_options *options) {
    struct snapshot *snapshot = alloc_zeroed(sizeof *snapshot);
    snapshot->body = (struct body){next, destroy};
    snapshot->view = view;
    snapshot->options = snapshot_options_copy(options);
    cursor_open(&snapshot->cursor, view->store);
    return &snapshot->body;
}
