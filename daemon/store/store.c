/* The life of a series. */
#include "store/store.h"

#include "base/alloc.h"
#include "store/cursor.h"

#include <utlist.h>

struct store *store_new(const struct store_settings *settings) {
    struct store *store = alloc_zeroed(sizeof *store);
    store->settings = settings;
    store->budget.limit_bytes = settings->max_quantile_bytes;
    /* All at once, so that their order is fixed and no producer can take their names. A gauge that
     * producers feed says whether something works, so the worst answer wins. */
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        const struct metric_info *info = &CATALOG[metric];
        struct family_spec spec = {info->name, info->help, info->type, GAUGE_MIN, *info->bounds, true};
        store->builtins[metric] = store_family(store, &spec);
    }
    losses_register(store);
    return store;
}

static void unlist(struct store *store, struct series *series) {
    struct family *family = series->family;
    cursors_skip_series(store, series);
    assert(family->series);
    HASH_DEL(family->series, series);
    if (family->spec.type == TYPE_GAUGE)
        DL_DELETE(family->by_recency, series);
    series->listed = false;
    store->series_count--;
    store->generic_series_count -= !family->spec.builtin && series != family->overflow;
}

static void destroy(struct store *store, struct series *series) {
    struct family *family = series->family;
    histogram_free(series->histogram);
    free(series);
    store_release_family(store, family);
}

void store_free(struct store *store) {
    while (store->families) {
        struct family *family = store->families;
        family->references++;
        while (family->series) {
            struct series *series = family->series;
            unlist(store, series);
            destroy(store, series);
        }
        family->references = 1;
        store_release_family(store, family);
    }
    free(store);
}

void store_empty_family(struct store *store, struct family *family) {
    while (family->series) {
        struct series *series = family->series;
        series->references++;
        unlist(store, series);
        store_unreference(store, series);
    }
    family->overflow = NULL;
}

static struct series *lookup(struct store *store, struct family *family, struct labels *labels, struct buffer *key) {
    struct series *series;
    labels_add_packed(labels, store->settings->labels.bytes);
    labels_pack(labels, key);
    HASH_FIND(hh, family->series, key->bytes, key->size, series);
    return series;
}

static struct series *add_series(struct store *store, struct family *family, const struct buffer *key) {
    struct buffer text = {0};
    labels_render(key->bytes, &text);
    struct series *series = alloc_zeroed(sizeof *series + text.size + key->size);
    memcpy(series->text, buffer_text(&text), text.size);
    series->text_length = text.size;
    series->labels = memcpy(series->text + text.size, key->bytes, key->size);
    buffer_free(&text);

    series->family = family;
    series->id = ++store->last_id;
    series->created_unix_seconds = unix_seconds();
    series->listed = true;
    if (family->spec.type == TYPE_HISTOGRAM || family->spec.type == TYPE_SUMMARY)
        series->histogram = histogram_new(family->spec.bounds.values, family->spec.bounds.count, &store->budget);
    if (family->spec.type == TYPE_GAUGE)
        DL_APPEND(family->by_recency, series);
    HASH_ADD_KEYPTR(hh, family->series, series->labels, key->size, series);
    family->references++;
    store->series_count++;
    store->generic_series_count += !family->spec.builtin;
    return series;
}

static struct series *overflow_series(struct store *store, struct family *family) {
    if (family->overflow)
        return family->overflow;
    struct labels labels = {1, {{"overflow", "true"}}};
    struct buffer key = {0};
    family->overflow = lookup(store, family, &labels, &key);
    if (!family->overflow)
        family->overflow = add_series(store, family, &key);
    store->generic_series_count -= !family->spec.builtin; /* it stands outside the limits */
    family->overflow->holds++;                            /* and never goes */
    buffer_free(&key);
    return family->overflow;
}

/* The limit that one more series would pass, if any. The daemon's own series are few and fixed, so
 * only built-in families whose labels come from producers have a limit. */
static enum loss limit_reached(const struct store *store, const struct family *family, bool fixed) {
    if (fixed)
        return LOSS_NONE;
    if (HASH_COUNT(family->series) - (family->overflow != NULL) >= store->settings->max_family_series)
        return LOSS_FAMILY_LIMIT;
    return !family->spec.builtin && store->generic_series_count >= store->settings->max_series ? LOSS_SERIES_LIMIT
                                                                                               : LOSS_NONE;
}

static struct series *hold(struct store *store, struct family *family, struct labels *labels, bool fixed) {
    struct buffer key = {0};
    struct series *series = lookup(store, family, labels, &key);
    enum loss limit = series ? LOSS_NONE : limit_reached(store, family, fixed);
    if (limit)
        loss_count(store, limit, 1, limit == LOSS_FAMILY_LIMIT ? family->spec.name : NULL, NULL);
    if (limit && family->spec.type != TYPE_GAUGE) {
        series = overflow_series(store, family);
    } else if (!series && (!limit || family->by_recency)) {
        /* Refusing the new gauge would freeze a family whose newest series is the one that matters. */
        if (limit)
            unlist(store, family->by_recency);
        series = add_series(store, family, &key);
    }
    buffer_free(&key);
    if (!series)
        return NULL;
    series->holds++;
    series->references++;
    series->removed = false;
    return series;
}

struct series *store_hold(struct store *store, struct family *family, struct labels *labels) {
    return hold(store, family, labels, false);
}

struct series *store_hold_existing(struct store *store, struct family *family, struct labels *labels) {
    struct buffer key = {0};
    struct series *series = lookup(store, family, labels, &key);
    buffer_free(&key);
    if (!series)
        return NULL;
    series->holds++;
    series->references++;
    return series;
}

struct series *store_builtin(struct store *store, enum metric metric, const char *packed, const char *const *values) {
    struct labels labels = {0};
    char *names = copy_text(CATALOG[metric].labels), *rest = names;
    for (size_t i = 0; values && *names && rest; i++)
        labels_add(&labels, strsep(&rest, ","), values[i] ? values[i] : "");
    labels_add_packed(&labels, packed);
    /* The speculation matrix alone could reach 2,144 series for each model. */
    struct series *series = hold(store, store->builtins[metric], &labels, metric != METRIC_VERIFY_STEPS);
    free(names);
    return series;
}

void store_unhold(struct store *store, struct series *series, bool remove) {
    const struct family_spec *spec = &series->family->spec;
    series->removed |= remove && !spec->builtin;
    if (!--series->holds && series->listed && (series->removed || spec->type == TYPE_GAUGE))
        unlist(store, series);
}

void store_unreference(struct store *store, struct series *series) {
    if (!--series->references && !series->listed)
        destroy(store, series);
}

void store_release(struct store *store, struct series *series) {
    store_unhold(store, series, false);
    store_unreference(store, series);
}
