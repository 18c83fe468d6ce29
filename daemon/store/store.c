/* The store as a whole: who gets a name, who gets a series, and the daemon's count of losses. */
#include "store/private.h"

static void show_loss(struct store *store, enum loss loss) {
    if (!store->losses[loss])
        store->losses[loss] = store_hold_builtin(store, LOSSES[loss].metric, NULL, &LOSSES[loss].reason);
}

void store_show_losses(struct store *store, enum metric metric) {
    for (enum loss loss = LOSS_NONE + 1; loss < LOSS_COUNT; loss++)
        if (LOSSES[loss].metric == metric)
            show_loss(store, loss);
}

struct store *store_new(const struct store_settings *settings) {
    struct store *store = alloc_zeroed(sizeof *store);
    store->settings = settings;
    store->histograms.limit_bytes = settings->max_quantile_bytes;
    struct labels overflow = {1, {{"overflow", "true"}}};
    labels_add_packed(&overflow, settings->labels.bytes);
    labels_pack(&overflow, &store->overflow_key);
    /* All at once, so that their order is fixed and no producer can take their names. */
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        struct family_spec spec = builtin_spec(metric);
        store->builtins[metric] = family_add(store, &spec);
    }
    for (enum loss loss = LOSS_NONE + 1; loss < LOSS_COUNT; loss++)
        if (!(CATALOG[LOSSES[loss].metric].flags & METRIC_OPTIONAL))
            show_loss(store, loss);
    store_hold_builtin(store, METRIC_QUANTILES_DROPPED, NULL, NULL);
    store_hold_builtin(store, METRIC_SERIES, NULL, NULL);
    return store;
}

void store_free(struct store *store) {
    while (store->families) {
        struct family *family = store->families;
        family_hold(family);
        while (family->series) {
            family->series->holds = 0;
            series_unlist(family->series);
        }
        family->holds = 1;
        store_release_family(family);
    }
    buffer_free(&store->overflow_key);
    free(store);
}

void store_refresh(struct store *store) {
    for (enum loss loss = LOSS_NONE + 1; loss < LOSS_COUNT; loss++) {
        uint64_t count = loss_take(loss);
        if (!count)
            continue;
        show_loss(store, loss);
        counter_add(store->losses[loss], (double)count);
    }
    gauge_set(store->own[METRIC_SERIES], (double)store->series_count);
}

double store_loss_total(const struct store *store, enum loss loss) {
    return store->losses[loss] ? store->losses[loss]->value : 0;
}

const struct series *store_own_series(const struct store *store, enum metric metric) {
    return store->own[metric];
}

const struct store_settings *store_get_settings(const struct store *store) {
    return store->settings;
}

const char *store_labels(const struct store *store) {
    return store->settings->labels.bytes;
}

uint64_t store_last_id(const struct store *store) {
    return store->last_id;
}

static bool is_same_kind(const struct family_spec *a, const struct family_spec *b) {
    return a->type == b->type && a->mode == b->mode && a->builtin == b->builtin;
}

/* Returns false, and forgets nothing, if any name that `spec` needs is held. */
static bool free_names(struct store *store, const struct family_spec *spec) {
    struct family *holders[NAMES_PER_FAMILY];
    size_t count = names_find_holders(store, spec, holders);
    for (size_t i = 0; i < count; i++) {
        if (holders[i]->holds) {
            holders[i]->is_contested = true;
            return false;
        }
    }
    for (size_t i = 0; i < count; i++)
        family_forget(holders[i], LOSS_SERIES_REPLACED, NULL);
    return true;
}

static bool make_room_for_name(struct store *store) {
    bool has_room = store->is_restoring || store_trim_names(store, store->settings->max_series - 1);
    store->is_short_of_names |= !has_room;
    return has_room;
}

struct family *store_claim_family(struct store *store, const struct family_spec *spec, enum loss *refusal) {
    struct family *family = (struct family *)store_find_family(store, spec->name);
    *refusal = LOSS_NONE;
    if (family && is_same_kind(&family->spec, spec)) {
        if (!family->holds) {
            free((char *)family->spec.help);
            family->spec.help = copy_text(spec->help);
        }
        family_hold(family);
        return family;
    }
    if (!free_names(store, spec))
        *refusal = LOSS_CONFLICT;
    else if (!make_room_for_name(store))
        *refusal = LOSS_SERIES_LIMIT;
    return *refusal ? NULL : family_add(store, spec);
}

/* Returns the series, or NULL if it had ended with other bounds and so has been forgotten. */
static struct series *check_bounds(struct series *series, struct bounds bounds) {
    if (!series || !series->histogram || bound_set_equals(series->histogram->bounds, bounds))
        return series;
    if (series->holds) {
        loss_count(LOSS_OTHER_BOUNDS, 1, series->family->spec.name, NULL);
        return series;
    }
    loss_count(LOSS_SERIES_REPLACED, 1, series->family->spec.name, NULL);
    series_forget(series);
    return NULL;
}

/* A state file brings such a series, and a producer may ask for one. */
static bool is_overflow(const struct family *family, const struct buffer *key) {
    const struct buffer *overflow = &family->store->overflow_key;
    return family->spec.type != TYPE_GAUGE && key->size == overflow->size &&
           memcmp(key->bytes, overflow->bytes, key->size) == 0;
}

static struct series *hold(struct family *family, struct labels *labels, struct bounds bounds, bool is_limited) {
    struct buffer key = {0};
    struct series *series = series_find(family, labels, &key);
    if (is_limited && is_overflow(family, &key)) {
        buffer_free(&key);
        return series_hold_overflow(family, bounds);
    }
    series = check_bounds(series, bounds);
    enum loss limit = series || !is_limited ? LOSS_NONE : family_make_room(family);
    if (limit) {
        family_count_overflow(family, limit);
        series = series_hold_overflow(family, bounds);
    } else {
        if (!series)
            series = series_add(family, &key, bounds, is_limited);
        series_hold(series);
    }
    buffer_free(&key);
    return series;
}

struct series *store_hold(struct family *family, struct labels *labels, struct bounds bounds) {
    return hold(family, labels, bounds, family_is_limited(family));
}

struct series *store_hold_gauge(struct family *family, struct labels *labels) {
    struct series *series = hold(family, labels, (struct bounds){0}, false);
    series_leave_next_to_go(series); /* a producer may set it too */
    return series;
}

struct series *store_hold_builtin(struct store *store, enum metric metric, const char *outer,
                                  const char *const *values) {
    struct labels labels;
    struct buffer renamed = {0};
    char *names = copy_text(CATALOG[metric].labels);
    char *rest = *names && values ? names : NULL;
    labels_clear(&labels);
    for (size_t i = 0; rest; i++)
        labels_add(&labels, strsep(&rest, ","), values[i] ? values[i] : "");
    store_add_model_labels(store, &labels, outer, &renamed);
    struct series *series = store_hold(store->builtins[metric], &labels, *CATALOG[metric].bounds);
    if (!outer && !*CATALOG[metric].labels)
        store->own[metric] = series;
    buffer_free(&renamed);
    free(names);
    return series;
}

void store_add_model_labels(const struct store *store, struct labels *labels, const char *outer, struct buffer *names) {
    /* A built-in series belongs to one model, so even an equal value must tell it from another's. */
    const char *renamed = labels_add_outer(labels, outer, store_labels(store), false, names);
    loss_count(LOSS_LABEL_CLASH, renamed != NULL, renamed, NULL);
}

uint32_t store_add_producer_labels(struct store *store, const struct family_spec *spec, struct labels *labels,
                                   const char *outer, struct buffer *names) {
    struct labels apart;
    labels_copy(&apart, labels);
    const char *renamed = labels_add_outer(&apart, outer, store_labels(store), true, names);
    labels_add_packed(labels, outer);
    if (!renamed)
        return 0;
    uint32_t overridden;
    HASH_VALUE(names->bytes, names->size, overridden);
    overridden |= 1;
    const struct series *plain = store_find_series(store, spec, labels);
    bool is_anothers = plain && plain->overridden != overridden && (plain->overridden || plain->holds);
    if (!is_anothers && !store_find_series(store, spec, &apart))
        return overridden;
    labels_copy(labels, &apart);
    loss_count(LOSS_LABEL_CLASH, 1, renamed, spec->name);
    return 0;
}

void series_note_overridden(struct series *series, uint32_t overridden) {
    if (series == series->family->overflow)
        return;
    /* A producer that lacks the label has nothing to rename, so the two do merge. */
    if (series->overridden && series->overridden != overridden)
        loss_count(LOSS_LABEL_CLASH, 1, series->family->spec.name, NULL);
    else
        series->overridden = overridden;
}

struct series *store_find_series(struct store *store, const struct family_spec *spec, struct labels *labels) {
    struct family *family = (struct family *)store_find_family(store, spec->name);
    if (!family || !is_same_kind(&family->spec, spec))
        return NULL;
    struct buffer key = {0};
    struct series *series = series_find(family, labels, &key);
    buffer_free(&key);
    return series;
}
