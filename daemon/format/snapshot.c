#include "format/snapshot.h"

#include "base/alloc.h"
#include "base/array.h"
#include "base/schema.h"
#include "base/version.h"
#include "format/snapshot_engine.h"
#include "format/snapshot_gpu.h"
#include "format/snapshot_model.h"
#include "store/cursor.h"

struct snapshot {
    struct body body;
    const struct view *view;
    struct snapshot_options options;
    size_t section, elements; /* the section being written, and how far it has got */
    bool section_begun;
    uint64_t last_id;         /* of the model, engine or producer that was written last */
    struct buffer deferred;   /* the ids of models that are to come after the others */
    struct long_json element; /* of an array, while it is being written */
    bool in_element;
    bool in_ranks;      /* of the engine that was written last */
    uint32_t next_rank; /* 0 until one has been written */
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

static json_t *history_facts(const struct history_status *history) {
    if (!history)
        return json_null();
    return json_pack("{so sI sI ss? so}", "path", json_from_text(history->path), "bytes", (json_int_t)history->bytes,
                     "limit_bytes", (json_int_t)history->limit_bytes, "fault", history->fault, "problem",
                     json_from_text(*history->problem ? history->problem : NULL));
}

static json_t *daemon_facts(struct snapshot *snapshot) {
    const struct view *view = snapshot->view;
    return json_pack("{ss ss so so so}", "version", INFERMETER_VERSION, "channel", view->channel,
                     "start_time_unix_seconds", json_from_series(store_own_series(view->store, METRIC_PROCESS_START)),
                     "uptime_seconds", json_from_estimate(ns_to_seconds(monotonic_ns() - view->started_ns)), "history",
                     history_facts(view->history));
}

static bool has_requests(const struct model *model) {
    for (const struct producer *producer = model->producers; producer; producer = producer->next)
        if (producer->open_requests)
            return true;
    for (size_t i = 0; i < OUTCOME_COUNT; i++)
        if (model->outcomes[i] && model->outcomes[i]->value)
            return true;
    return false;
}

/* A proxy has a model with no name, where most requests only wait until their server has named theirs. */
static bool is_unnamed_proxied(const struct model *model) {
    return !model->name && model->is_proxied;
}

static bool is_idle_unnamed_proxied(const struct model *model) {
    return is_unnamed_proxied(model) && !has_requests(model);
}

/* A producer with no model that has recorded nothing about inference is no model. */
static bool has_content(const struct model *model) {
    if (is_idle_unnamed_proxied(model))
        return false;
    return model->name || model->owner.series;
}

static json_t *next_deferred_model(struct snapshot *snapshot) {
    struct buffer *ids = &snapshot->deferred;
    if (!ids->size)
        return NULL;
    uint64_t id = ARRAY_ITEMS(uint64_t, *ids)[ARRAY_COUNT(uint64_t, *ids) - 1];
    ids->size -= sizeof id;
    const struct model *model = model_by_id(snapshot->view->models, id);
    return model && has_content(model) ? snapshot_model(&snapshot->element, model) : json_null();
}

/* A proxy's model with no name is its oldest, but comes last, since readers look at the first. */
static json_t *next_model(struct snapshot *snapshot) {
    const struct model *model = model_after(snapshot->view->models, snapshot->last_id);
    if (!model)
        return next_deferred_model(snapshot);
    snapshot->last_id = model->id;
    if (!has_content(model) || !filter_matches(&snapshot->options.models, model->name))
        return json_null();
    if (!is_unnamed_proxied(model))
        return snapshot_model(&snapshot->element, model);
    *ARRAY_APPEND(uint64_t, snapshot->deferred) = model->id;
    return json_null();
}

static json_t *next_engine(struct snapshot *snapshot) {
    const struct engine *engine = engine_after(snapshot->view->models, snapshot->last_id);
    if (!engine)
        return NULL;
    snapshot->last_id = engine->id;
    if (!engine_has_loop(engine) || is_idle_unnamed_proxied(engine->model) ||
        !filter_matches(&snapshot->options.models, engine->model->name))
        return json_null();
    return snapshot_engine(engine);
}

static json_t *gpu(struct snapshot *snapshot) {
    return snapshot_gpu(snapshot->view);
}

/* These have no place in a model, as the one that they belong to may be hidden. */
static bool counts_proxy_trouble(const struct family_spec *spec) {
    return spec->builtin && (spec->metric == METRIC_PROXY_UNMEASURED || spec->metric == METRIC_PROXY_UNREACHABLE ||
                             spec->metric == METRIC_PROXY_OVER_LIMIT);
}

static json_t *next_series(struct snapshot *snapshot) {
    const struct series *series = cursor_next_series(&snapshot->cursor);
    if (!series)
        return filter_next_family(&snapshot->options.names, &snapshot->cursor) ? json_null() : NULL;
    const struct family_spec *spec = &series->family->spec;
    bool is_trouble = counts_proxy_trouble(spec);
    if (spec->builtin && !is_trouble)
        cursor_leave_family(&snapshot->cursor);
    if (is_trouble ? !series->value : spec->builtin || series->owner)
        return json_null();
    json_t *object = json_pack("{ss ss so}", "name", spec->name, "type", metric_type_name(spec->type), "labels",
                               json_from_labels(series->labels, NULL));
    if (series->histogram)
        json_object_update_new(object, json_from_histogram(series, "", monotonic_ns()));
    else
        json_put(object, "value", json_from_series(series));
    return object;
}

static json_t *next_producer(struct snapshot *snapshot) {
    const struct producer *producer = producer_after(snapshot->view->models, snapshot->last_id);
    if (!producer)
        return NULL;
    snapshot->last_id = producer->serial;
    if (!filter_matches(&snapshot->options.models, producer->model->name))
        return json_null();
    json_t *object = json_object();
    json_put(object, "pid", json_integer(producer->pid));
    json_put(object, "command", json_from_text(producer->command));
    json_put(object, "model_name", json_from_text(producer->model->name));
    json_put(object, "labels", json_from_labels(producer->labels, NULL));
    json_put(object, "proxied", json_boolean(producer->is_proxy));
    json_put(object, "segment", json_from_text(producer->segment_name));
    json_put(object, "level", json_string(producer->level));
    json_put(object, "idle_seconds", json_from_estimate(producer_idle_seconds(producer, monotonic_ns())));
    json_put(object, "stalled", json_boolean(producer->is_stalled));
    json_put(object, "group", json_from_text(producer->engine->group));
    json_put(object, "rank", producer->rank ? json_integer(producer->rank->number) : json_null());
    json_put(object, "activity", snapshot_activity(&producer->activity, monotonic_ns()));
    json_put(object, "rings", json_integer(producer->ring_count));
    json_put(object, "ring_bytes", json_integer(producer->ring_bytes));
    json_put(object, "records_applied", json_from_double((double)producer->applied));
    json_put(object, "records_dropped", json_from_double((double)producer->dropped));
    json_put(object, "records_invalid", json_from_double((double)producer->invalid));
    return object;
}

/* Those of HTTP and of NVML lose nothing that a producer recorded. */
static bool is_in_snapshot(enum loss loss) {
    enum metric metric = LOSSES[loss].metric;
    return metric != METRIC_HTTP_REJECTED && metric != METRIC_GPU_FAULTS && metric != METRIC_CHART_SAMPLES_SKIPPED;
}

/* A total for each kind of loss, then the reasons that are not 0. */
static json_t *losses(struct snapshot *snapshot) {
    const struct view *view = snapshot->view;
    json_t *object =
        json_pack("{so}", "records_applied", json_from_series(store_own_series(view->store, METRIC_RECORDS)));
    json_t *reasons = json_object();
    for (enum loss loss = LOSS_NONE + 1; loss < LOSS_COUNT; loss++) {
        if (!is_in_snapshot(loss))
            continue;
        const char *name = CATALOG[LOSSES[loss].metric].name + strlen("infermeter_");
        const char *reason = LOSSES[loss].reason;
        double count = store_loss_total(view->store, loss);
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
    json_put(object, "quantile_samples_dropped",
             json_from_series(store_own_series(view->store, METRIC_QUANTILES_DROPPED)));
    json_put(object, "producers_waiting", json_from_series(store_own_series(view->store, METRIC_PRODUCERS_WAITING)));
    json_put(object, "log_lines_lost", json_from_series(store_own_series(view->store, METRIC_LOG_LINES_LOST)));
    json_put(object, "by_reason", reasons);
    return object;
}

/* A section is one value, or an array whose elements come one at a time until NULL. A JSON null is an
 * element passed over, so that a long search is spread over pieces too. The first two are always there. */
enum { FIXED_SECTIONS = 2 };
static const struct section {
    const char *key;
    json_t *(*make)(struct snapshot *snapshot);
    enum { VALUE, ELEMENTS, ELEMENT_LINES, ENGINES } shape;
} SECTIONS[] = {
    {"schema_version", schema_version, VALUE}, {"time_unix_seconds", time_now, VALUE}, {"daemon", daemon_facts, VALUE},
    {"models", next_model, ELEMENTS},          {"engines", next_engine, ENGINES},      {"gpu", gpu, VALUE},
    {"series", next_series, ELEMENT_LINES},    {"producers", next_producer, ELEMENTS}, {"losses", losses, VALUE},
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

static bool end_section(struct snapshot *snapshot, struct buffer *out) {
    snapshot->elements = 0;
    snapshot->last_id = 0;
    snapshot->section_begun = false;
    while (++snapshot->section < COUNT_OF(SECTIONS))
        if (is_wanted(snapshot))
            return true;
    buffer_add_text(out, "\n}\n");
    return false;
}

static void continue_element(struct snapshot *snapshot, struct buffer *out) {
    snapshot->in_element = long_json_next(&snapshot->element, out);
    if (!snapshot->in_element)
        long_json_free(&snapshot->element);
}

/* Leaves the engine's object open, for its ranks to follow one at a time. */
static void begin_engine(struct snapshot *snapshot, json_t *engine, struct buffer *out) {
    json_append(out, engine, 2);
    out->size -= strlen("\n    }");
    buffer_add_text(out, ",\n      \"ranks\": [");
    snapshot->in_ranks = true;
    snapshot->next_rank = 0;
}

static void continue_ranks(struct snapshot *snapshot, struct buffer *out) {
    const struct engine *engine = engine_by_id(snapshot->view->models, snapshot->last_id);
    const struct rank *rank = engine ? engine->ranks : NULL;
    while (rank && rank->number < snapshot->next_rank)
        rank = rank->next;
    if (!rank) {
        buffer_add_text(out, snapshot->next_rank ? "\n      ]\n    }" : "]\n    }");
        snapshot->in_ranks = false;
        return;
    }
    buffer_add_text(out, snapshot->next_rank ? ",\n        " : "\n        ");
    snapshot->next_rank = rank->number + 1;
    long_json_begin(&snapshot->element, snapshot_rank(&snapshot->element, rank), 4);
    continue_element(snapshot, out);
}

static bool next(struct body *body, struct buffer *out) {
    struct snapshot *snapshot = (struct snapshot *)body;
    const struct section *section = &SECTIONS[snapshot->section];
    if (snapshot->in_element) {
        continue_element(snapshot, out);
        return true;
    }
    if (snapshot->in_ranks) {
        continue_ranks(snapshot, out);
        return true;
    }
    if (!snapshot->section_begun)
        buffer_printf(out, "%c\n  \"%s\": %s", snapshot->section ? ',' : '{', section->key,
                      section->shape == VALUE ? "" : "[");
    snapshot->section_begun = true;
    json_t *value = section->make(snapshot);
    if (section->shape == VALUE) {
        json_append(out, value, 1);
        return end_section(snapshot, out);
    }
    if (!value) {
        buffer_add_text(out, snapshot->elements ? "\n  ]" : "]");
        return end_section(snapshot, out);
    }
    if (json_is_null(value))
        return true;
    buffer_add_text(out, snapshot->elements++ ? ",\n    " : "\n    ");
    if (section->shape == ELEMENT_LINES) {
        json_append(out, value, JSON_ONE_LINE);
    } else if (section->shape == ENGINES) {
        begin_engine(snapshot, value, out);
    } else {
        long_json_begin(&snapshot->element, value, 2);
        continue_element(snapshot, out);
    }
    return true;
}

static void destroy(struct body *body) {
    struct snapshot *snapshot = (struct snapshot *)body;
    cursor_close(&snapshot->cursor);
    long_json_free(&snapshot->element);
    buffer_free(&snapshot->deferred);
    snapshot_options_free(&snapshot->options);
    free(snapshot);
}

struct body *snapshot_body(const struct view *view, const struct snapshot_options *options) {
    struct snapshot *snapshot = alloc_zeroed(sizeof *snapshot);
    snapshot->body = (struct body){next, destroy};
    snapshot->view = view;
    snapshot->options = snapshot_options_copy(options);
    cursor_open(&snapshot->cursor, view->store);
    return &snapshot->body;
}
