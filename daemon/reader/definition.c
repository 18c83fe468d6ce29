#include "reader/definition.h"

#include "base/alloc.h"
#include "base/text.h"

#include <math.h>

static_assert((int)DEFINITION_MAX_BOUNDS == (int)IMSHM_MAX_BOUNDS, "definitions have the protocol's limits");

uint32_t entry_blocks(const struct segment *segment, uint32_t block, uint32_t end_block) {
    uint32_t blocks = IMSHM_LOAD(&IMSHM_ENTRY(segment->shared, block)->blocks);
    return blocks <= IMSHM_MAX_ENTRY_BLOCKS && blocks <= end_block - block ? blocks : 0;
}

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
    size_t bound_bytes = entry->bound_count * sizeof(double);
    size_t strings = 0;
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

enum loss entry_read_producer(const struct segment *segment, struct entry_copy *copy) {
    uint32_t blocks = entry_blocks(segment, FIRST_ENTRY_BLOCK, segment->rings_offset / IMSHM_BLOCK_BYTES);
    /* Pairs with the writer's release of the tag: the definition is whole. */
    uint32_t tag = IMSHM_ACQUIRE(&IMSHM_ENTRY(segment->shared, FIRST_ENTRY_BLOCK)->tag);
    if (blocks && entry_read(segment, FIRST_ENTRY_BLOCK, blocks, tag, copy) == ENTRY_COPIED &&
        copy->entry.type == IMSHM_PRODUCER)
        return LOSS_NONE;
    return segment->truncated ? LOSS_TRUNCATED : LOSS_CORRUPT;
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
    const char *at = copy->labels;
    for (size_t i = 0; i < copy->entry.label_count; i++) {
        const char *name = add_name(definition, at, false, repairs);
        at += strlen(at) + 1;
        const char *value = add_utf8(definition, at, repairs);
        at += strlen(at) + 1;
        if (!metric_type_allows_label(definition->spec.type, name) || !labels_add(&definition->labels, name, value))
            return LOSS_BAD_LABEL;
    }
    bool takes_pid = definition->spec.mode == GAUGE_PER_PRODUCER;
    return takes_pid && labels_get(&definition->labels, "pid") ? LOSS_BAD_LABEL : LOSS_NONE;
}

static enum loss parse_bounds(struct definition *definition, const struct entry_copy *copy) {
    double *values = definition->bound_values;
    size_t count = copy->entry.bound_count;
    memcpy(values, copy->bytes, count * sizeof *values);
    /* A last bound of +Inf is allowed, and means what is always so. */
    definition->bounds = count ? (struct bounds){values, count - (values[count - 1] == INFINITY)} : BOUNDS_DEFAULT;
    return bounds_are_valid(definition->bounds) ? LOSS_NONE : LOSS_BAD_BOUNDS;
}

static void use_builtin(struct definition *definition, enum metric metric) {
    definition->spec = builtin_spec(metric);
    definition->bounds = *CATALOG[metric].bounds;
}

static enum loss use_fed_builtin(struct definition *definition, const char *name, enum metric_type type) {
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        const struct metric_info *info = &CATALOG[metric];
        if (info->flags & METRIC_FED && info->type == type && strcmp(info->name, name) == 0) {
            use_builtin(definition, metric);
            return LOSS_NONE;
        }
    }
    return LOSS_BAD_TYPE;
}

static enum loss parse_family(struct definition *definition, const struct entry_copy *copy, struct repairs *repairs) {
    static const struct {
        enum entry_kind kind;
        enum metric_type type;
    } TYPES[] = {
        [IMSHM_COUNTER] = {ENTRY_COUNTER, TYPE_COUNTER},       [IMSHM_GAUGE] = {ENTRY_GAUGE, TYPE_GAUGE},
        [IMSHM_HISTOGRAM] = {ENTRY_HISTOGRAM, TYPE_HISTOGRAM}, [IMSHM_SUMMARY] = {ENTRY_HISTOGRAM, TYPE_SUMMARY},
        [IMSHM_PHASE] = {ENTRY_PHASE, TYPE_HISTOGRAM},         [IMSHM_LANE] = {ENTRY_LANE, TYPE_HISTOGRAM},
        [IMSHM_PAUSE] = {ENTRY_PAUSE, TYPE_HISTOGRAM},
    };
    static const enum metric TIMERS[] = {[ENTRY_PHASE] = METRIC_PHASE_DURATION,
                                         [ENTRY_LANE] = METRIC_LANE_DURATION,
                                         [ENTRY_PAUSE] = METRIC_PAUSE_DURATION};
    unsigned type = copy->entry.type & ~(unsigned)IMSHM_BUILTIN;
    if (!*copy->name)
        return LOSS_BAD_NAME;
    if (type >= COUNT_OF(TYPES) || !TYPES[type].kind)
        return LOSS_BAD_TYPE;
    definition->kind = TYPES[type].kind;
    if (entry_is_timer(definition->kind)) {
        enum metric metric = TIMERS[definition->kind];
        use_builtin(definition, metric);
        labels_add(&definition->labels, CATALOG[metric].labels, add_utf8(definition, copy->name, repairs));
        return LOSS_NONE;
    }
    if (copy->entry.gauge_mode > GAUGE_PER_PRODUCER)
        return LOSS_BAD_TYPE;
    if (copy->entry.type & IMSHM_BUILTIN)
        return use_fed_builtin(definition, copy->name, TYPES[type].type);
    definition->spec.type = TYPES[type].type;
    definition->spec.mode = type == IMSHM_GAUGE ? copy->entry.gauge_mode : GAUGE_LAST;
    definition->spec.name = add_name(definition, copy->name, true, repairs);
    definition->spec.help = add_utf8(definition, copy->help, repairs);
    return type == IMSHM_HISTOGRAM ? parse_bounds(definition, copy) : LOSS_NONE;
}

enum loss definition_parse(struct definition *definition, const struct entry_copy *copy, bool count_repairs) {
    struct repairs repairs = {0};
    definition->kind = ENTRY_NONE;
    definition->spec = (struct family_spec){0};
    definition->bounds = (struct bounds){0};
    definition->text = (struct buffer){0};
    labels_clear(&definition->labels);
    buffer_reserve(&definition->text, (size_t)3 * copy->entry.text_bytes);
    enum loss loss = parse_family(definition, copy, &repairs);
    if (!loss)
        loss = parse_labels(definition, copy, &repairs);
    if (!loss && count_repairs) {
        loss_count(LOSS_REPAIRED_NAME, repairs.name, copy->name, NULL);
        loss_count(LOSS_REPAIRED_UTF8, repairs.utf8, copy->name, NULL);
    }
    return loss;
}
