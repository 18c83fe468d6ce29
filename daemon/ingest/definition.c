#include "ingest/definition.h"

#include "base/text.h"

enum entry_status entry_read(const struct segment *segment, uint32_t block, uint32_t blocks, uint32_t tag,
                             struct entry_copy *copy) {
    struct imshm_entry *shared = IMSHM_ENTRY(segment->shared, block);
    size_t bytes = (size_t)blocks * IMSHM_BLOCK_BYTES - sizeof *shared;
    memcpy(&copy->entry, shared, sizeof *shared);
    memcpy(copy->bytes, shared + 1, bytes);
    /* Pairs with the writer's release of each byte: if we copied a new one, we see the tag change. */
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    uint32_t tag_now = IMSHM_LOAD(&shared->tag);
    if (!tag_now || tag_now >> 8 != tag >> 8 || segment->truncated)
        return ENTRY_CHANGED;

    const struct imshm_entry *entry = &copy->entry;
    size_t bound_bytes = entry->bound_count * sizeof(double), strings = 0;
    if (entry->bound_count > IMSHM_MAX_BOUNDS || entry->label_count > IMSHM_MAX_LABELS ||
        bound_bytes + entry->text_bytes > bytes)
        return ENTRY_DAMAGED;
    copy->name = copy->bytes + bound_bytes;
    for (size_t i = 0; i < entry->text_bytes; i++)
        strings += !copy->name[i];
    if (strings != 2 + (size_t)2 * entry->label_count)
        return ENTRY_DAMAGED;
    copy->help = copy->name + strlen(copy->name) + 1;
    copy->labels = copy->help + strlen(copy->help) + 1;
    return ENTRY_COPIED;
}

/* Which kinds of repair the texts needed. */
struct repairs {
    bool name, utf8;
};

/* These return the repaired string. The buffer has room reserved, so earlier ones stay put. */
static const char *add_name(struct definition *definition, const char *name, bool colons, struct repairs *repairs) {
    const char *start = definition->text.bytes + definition->text.size;
    repairs->name |= text_add_name(&definition->text, name, colons);
    buffer_add_char(&definition->text, '\0');
    return start;
}

static const char *add_utf8(struct definition *definition, const char *text, struct repairs *repairs) {
    const char *start = definition->text.bytes + definition->text.size;
    repairs->utf8 |= text_add_utf8(&definition->text, text);
    buffer_add_char(&definition->text, '\0');
    return start;
}

static enum loss parse_labels(struct definition *definition, const struct entry_copy *copy, struct repairs *repairs) {
    enum metric_type type = definition->spec.type;
    const char *reserved = type == TYPE_HISTOGRAM ? "le" : type == TYPE_SUMMARY ? "quantile" : "", *at = copy->labels;
    for (size_t i = 0; i < copy->entry.label_count; i++) {
        const char *name = add_name(definition, at, false, repairs);
        at += strlen(at) + 1;
        const char *value = add_utf8(definition, at, repairs);
        at += strlen(at) + 1;
        if (!*name || label_name_is_internal(name) || strcmp(name, reserved) == 0 ||
            !labels_add(&definition->labels, name, value))
            return LOSS_BAD_LABEL;
    }
    bool per_producer = type == TYPE_GAUGE && definition->spec.mode == GAUGE_PER_PRODUCER;
    for (size_t i = 0; per_producer && i < definition->labels.count; i++)
        if (strcmp(definition->labels.items[i].name, "pid") == 0)
            return LOSS_BAD_LABEL;
    return LOSS_NONE;
}

/* A last bound of +Inf is allowed, and means what is always so. */
static enum loss parse_bounds(struct bounds *bounds, const struct entry_copy *copy) {
    *bounds = copy->entry.bound_count ? (struct bounds){copy->bounds, copy->entry.bound_count} : BOUNDS_DEFAULT;
    if (bounds->values[bounds->count - 1] == INFINITY)
        bounds->count--;
    for (size_t i = 0; i < bounds->count; i++)
        if (!isfinite(bounds->values[i]) || (i && bounds->values[i] <= bounds->values[i - 1]))
            return LOSS_BAD_BOUNDS;
    return LOSS_NONE;
}

static void use_builtin(struct definition *definition, enum metric metric) {
    const struct metric_info *info = &CATALOG[metric];
    definition->spec = (struct family_spec){info->name, info->help, info->type, GAUGE_MIN, *info->bounds, true};
}

static enum loss parse_family(struct definition *definition, const struct entry_copy *copy, struct repairs *repairs) {
    static const enum metric_type TYPES[] = {[IMSHM_COUNTER] = TYPE_COUNTER,
                                             [IMSHM_GAUGE] = TYPE_GAUGE,
                                             [IMSHM_HISTOGRAM] = TYPE_HISTOGRAM,
                                             [IMSHM_SUMMARY] = TYPE_SUMMARY};
    unsigned type = copy->entry.type & ~(unsigned)IMSHM_BUILTIN;
    struct family_spec *spec = &definition->spec;
    if (!*copy->name)
        return LOSS_BAD_NAME;
    if (type == IMSHM_PHASE || type == IMSHM_LANE) {
        enum metric metric = type == IMSHM_PHASE ? METRIC_PHASE_DURATION : METRIC_LANE_DURATION;
        use_builtin(definition, metric);
        labels_add(&definition->labels, CATALOG[metric].labels, add_utf8(definition, copy->name, repairs));
        return LOSS_NONE;
    }
    if (type < IMSHM_COUNTER || type > IMSHM_SUMMARY || copy->entry.gauge_mode > GAUGE_PER_PRODUCER)
        return LOSS_BAD_TYPE;
    if (copy->entry.type & IMSHM_BUILTIN) {
        for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
            if (CATALOG[metric].flags & METRIC_FED && CATALOG[metric].type == TYPES[type] &&
                strcmp(CATALOG[metric].name, copy->name) == 0)
                use_builtin(definition, metric);
        return spec->builtin ? LOSS_NONE : LOSS_BAD_TYPE;
    }
    spec->type = TYPES[type];
    spec->mode = type == IMSHM_GAUGE ? copy->entry.gauge_mode : GAUGE_LAST;
    spec->name = add_name(definition, copy->name, true, repairs);
    spec->help = add_utf8(definition, copy->help, repairs);
    return type == IMSHM_HISTOGRAM ? parse_bounds(&spec->bounds, copy) : LOSS_NONE;
}

enum loss definition_parse(struct definition *definition, const struct entry_copy *copy, struct store *store) {
    struct repairs repairs = {0};
    definition->spec = (struct family_spec){0};
    definition->labels.count = 0;
    definition->text = (struct buffer){0};
    buffer_reserve(&definition->text, (size_t)3 * copy->entry.text_bytes);
    enum loss loss = parse_family(definition, copy, &repairs);
    if (!loss)
        loss = parse_labels(definition, copy, &repairs);
    if (store && !loss) {
        loss_count(store, LOSS_REPAIRED_NAME, repairs.name, copy->name, NULL);
        loss_count(store, LOSS_REPAIRED_UTF8, repairs.utf8, copy->name, NULL);
    }
    return loss;
}
