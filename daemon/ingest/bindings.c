#include "ingest/bindings.h"

enum { CLOSED_AT_ONCE = 256 };

struct served_gauge {
    struct gauge_source source;
    struct bindings *bindings;
    entry_id entry;
};

/* Grows the array, which moves every binding. */
static struct binding *binding_at(struct bindings *bindings, entry_id entry) {
    if (entry >= bindings->capacity) {
        bindings->capacity = entry + entry / 2;
        bindings->by_entry = alloc_resized(bindings->by_entry, bindings->capacity * sizeof *bindings->by_entry);
    }
    while (bindings->count <= entry)
        bindings->by_entry[bindings->count++] = (struct binding){0};
    return &bindings->by_entry[entry];
}

/* Returns what complete_series needs. The new names of any labels that clash are kept in `renamed`. */
static uint32_t add_producer_labels(const struct bindings *bindings, struct definition *definition,
                                    struct buffer *renamed) {
    const struct producer *producer = bindings->producer;
    if (definition->spec.builtin) {
        store_add_model_labels(bindings->store, &definition->labels, producer->model->labels, renamed);
        return 0;
    }
    if (definition->spec.mode == GAUGE_PER_PRODUCER)
        labels_add(&definition->labels, "pid", producer->pid_label);
    return store_add_producer_labels(bindings->store, &definition->spec, &definition->labels, producer->labels,
                                     renamed);
}

/* Tells a series that has just been held whose it is. */
static void complete_series(const struct bindings *bindings, struct series *series, uint32_t overridden) {
    if (series->family->spec.builtin)
        owner_add(&bindings->producer->model->owner, series);
    else
        series_note_overridden(series, overridden);
}

static void bind_series(struct binding *binding, enum entry_kind kind, struct series *series, bool is_held) {
    *binding = (struct binding){.series = series, .kind = (uint8_t)kind, .is_held = is_held};
    if (kind == ENTRY_HISTOGRAM)
        binding->histogram = series->histogram;
}

/* An entry that came and went before we looked must create nothing. But its records still count
 * towards a series that others hold, unless that one is the same producer's successor to it. */
static enum loss bind_removed(struct bindings *bindings, entry_id entry, struct definition *definition) {
    if (definition->spec.builtin || definition->kind == ENTRY_GAUGE)
        return LOSS_REMOVED;
    struct series *series = store_find_series(bindings->store, &definition->spec, &definition->labels);
    if (!series || series->id > bindings->last_old_id)
        return LOSS_REMOVED;
    bool is_held_by_others = series->holds != 0;
    store_remove(series);
    if (!is_held_by_others)
        return LOSS_REMOVED;
    series_reference(series);
    bind_series(binding_at(bindings, entry), definition->kind, series, false);
    return LOSS_NONE;
}

static void count_refusal(enum loss refusal, const struct family_spec *spec) {
    char subject[256];
    snprintf(subject, sizeof subject, "%s %s", metric_type_name(spec->type), spec->name);
    loss_count(refusal, 1, refusal == LOSS_CONFLICT ? subject : NULL, refusal == LOSS_CONFLICT ? NULL : spec->name);
}

static enum loss bind_live(struct bindings *bindings, entry_id entry, struct definition *definition, enum offer offer,
                           uint32_t overridden) {
    enum loss refusal;
    struct family *family = store_claim_family(bindings->store, &definition->spec, &refusal);
    if (!family) {
        if (offer == OFFER_NEW)
            count_refusal(refusal, &definition->spec);
        bindings->has_refusals = true;
        return refusal;
    }
    struct binding *binding = binding_at(bindings, entry);
    if (definition->kind == ENTRY_GAUGE) {
        *binding = (struct binding){.family = family, .kind = ENTRY_GAUGE};
        return LOSS_NONE;
    }
    bind_series(binding, definition->kind, store_hold(family, &definition->labels, definition->bounds), true);
    complete_series(bindings, binding->series, overridden);
    bindings->has_folded |= binding->series == family->overflow;
    store_release_family(family);
    return LOSS_NONE;
}

enum loss bindings_define(struct bindings *bindings, entry_id entry, struct definition *definition, enum offer offer) {
    struct buffer renamed = {0};
    uint32_t overridden = definition->kind == ENTRY_GAUGE ? 0 : add_producer_labels(bindings, definition, &renamed);
    enum loss refusal = offer == OFFER_REMOVED ? bind_removed(bindings, entry, definition)
                                               : bind_live(bindings, entry, definition, offer, overridden);
    buffer_free(&renamed);
    return refusal;
}

void bindings_remove(struct bindings *bindings, entry_id entry) {
    struct binding *binding = &bindings->by_entry[entry];
    series_reference(binding->series);
    store_remove(binding->series);
    store_release(binding->series);
    binding->is_held = false;
}

void bindings_close(struct bindings *bindings, entry_id entry) {
    struct binding *binding = &bindings->by_entry[entry];
    if (binding->kind == ENTRY_GAUGE) {
        if (binding->served)
            gauge_detach(&binding->served->source);
        free(binding->served);
        store_release_family(binding->family);
    } else if (binding->kind) {
        if (entry_is_timer(binding->kind) && binding->name)
            recorder_retire_name(bindings->recorder, binding->name);
        if (binding->is_held)
            store_release(binding->series);
        else
            series_unreference(binding->series);
    }
    *binding = (struct binding){0};
}

bool bindings_close_some(struct bindings *bindings) {
    for (int i = 0; i < CLOSED_AT_ONCE && bindings->closed_count < bindings->count; i++)
        bindings_close(bindings, bindings->closed_count++);
    if (bindings->closed_count < bindings->count)
        return false;
    free(bindings->by_entry);
    bindings->by_entry = NULL;
    return true;
}

void bindings_begin_rebinding(struct bindings *bindings, bool has_new_model) {
    bindings->next_to_rebind = 1;
    bindings->has_folded = false;
    bindings->has_new_model = has_new_model;
}

static bool would_gain(struct bindings *bindings, const struct binding *binding) {
    if (binding->kind == ENTRY_GAUGE)
        return bindings->has_new_model && binding->family->spec.builtin;
    if (!binding->is_held)
        return false;
    const struct family *family = binding->series->family;
    if (binding->series != family->overflow)
        return bindings->has_new_model && family->spec.builtin;
    bindings->has_folded = true;
    return family_has_room(family);
}

/* The reader takes the entry for accepted, and the producer may have rewritten it. So it is let go only
 * once its family is known to take the new definition. */
static void rebind(struct bindings *bindings, entry_id entry, const struct reader *reader) {
    struct binding *binding = &bindings->by_entry[entry];
    struct family *family = binding->kind == ENTRY_GAUGE ? binding->family : binding->series->family;
    struct definition definition;
    enum loss refusal;
    if (!reader_definition(reader, entry, &definition))
        return;
    if (strcmp(definition.spec.name, family->spec.name) == 0 &&
        store_claim_family(bindings->store, &definition.spec, &refusal)) {
        bindings_close(bindings, entry);
        bindings_define(bindings, entry, &definition, OFFER_AGAIN);
        store_release_family(family);
    }
    definition_free(&definition);
}

bool bindings_rebind_some(struct bindings *bindings, const struct reader *reader) {
    enum { LOOKS = 8192, LOOKS_PER_REBIND = 128 };
    for (int looks = 0; bindings->next_to_rebind && looks < LOOKS; looks++) {
        entry_id entry = bindings->next_to_rebind++;
        if (entry >= bindings->count) {
            bindings->next_to_rebind = 0;
        } else if (would_gain(bindings, &bindings->by_entry[entry])) {
            rebind(bindings, entry, reader);
            looks += LOOKS_PER_REBIND;
        }
    }
    return !bindings->next_to_rebind;
}

/* An evicted gauge's memory goes at once, or --max-series would not bound it. */
static void free_evicted(struct store *store) {
    for (struct gauge_source *source; (source = gauge_take_evicted(store));) {
        struct served_gauge *served = CONTAINER_OF(source, struct served_gauge, source);
        served->bindings->by_entry[served->entry].served = NULL;
        free(served);
    }
}

static void serve_gauge(struct bindings *bindings, entry_id entry, struct labels *labels, struct gauge_source source,
                        uint32_t overridden) {
    struct binding *binding = &bindings->by_entry[entry];
    struct served_gauge *served = alloc_zeroed(sizeof *served);
    *served = (struct served_gauge){source, bindings, entry};
    if (!gauge_attach(binding->family, labels, &served->source)) {
        free(served);
        return;
    }
    binding->served = served;
    complete_series(bindings, served->source.series, overridden);
    free_evicted(bindings->store);
}

/* Which gauge was set longest ago is known only once all have been read, so one that would evict
 * another is left for a second pass. Returns whether it has been dealt with. */
static bool admit_gauge(struct bindings *bindings, entry_id entry, struct gauge_source source,
                        const struct reader *reader) {
    struct definition definition;
    struct buffer renamed = {0};
    if (!reader_definition(reader, entry, &definition))
        return true;
    uint32_t overridden = add_producer_labels(bindings, &definition, &renamed);
    bool must_wait = !bindings->may_evict && gauge_would_evict(bindings->by_entry[entry].family, &definition.labels);
    if (must_wait)
        bindings->wants_to_evict = true;
    else
        serve_gauge(bindings, entry, &definition.labels, source, overridden);
    buffer_free(&renamed);
    definition_free(&definition);
    return !must_wait;
}

static void set_gauge(struct bindings *bindings, const struct gauge_reading *reading, const struct reader *reader) {
    struct binding *binding = &bindings->by_entry[reading->entry];
    uint32_t stamp = reading->stamp;
    double value = reading->value;
    bool is_timed = binding->family->spec.mode == GAUGE_LAST;
    uint64_t set_ns = is_timed ? reading->set_ns : bindings->producer->now_ns;
    bool has_new_stamp = stamp != binding->stamp || !binding->has_stamp;
    if (binding->served) {
        struct gauge_source *source = &binding->served->source;
        /* It has just been read, and each change would have the line for eviction sorted again. */
        if (bindings->may_evict)
            return;
        /* The value counts too: a writer may have been stopped before its stamp, or lost a race for it. */
        if (has_new_stamp || bits_of_double(value) != bits_of_double(source->value))
            gauge_update(source, value, set_ns);
    } else if (has_new_stamp || family_has_room(binding->family)) {
        struct gauge_source source = {.value = value, .set_ns = set_ns};
        if (!admit_gauge(bindings, reading->entry, source, reader))
            return;
    }
    bindings->has_unserved |= !binding->served;
    binding->stamp = stamp;
    binding->has_stamp = true;
}

void bindings_set_gauges(struct bindings *bindings, const struct gauge_reading *readings, size_t count,
                         const struct reader *reader) {
    for (size_t i = 0; i < count; i++)
        set_gauge(bindings, &readings[i], reader);
}

struct recorded_name *bindings_name_span(struct bindings *bindings, struct binding *binding) {
    const struct series *series = binding->series;
    const char *name = labels_find(series->labels, CATALOG[series->family->spec.metric].labels);
    if (!name)
        return bindings->recorder->overflow_name;
    binding->name = recorder_add_name(bindings->recorder, name, 0);
    return binding->name;
}
