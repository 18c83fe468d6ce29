#include "state/restore.h"
#include "base/array.h"

struct hold {
    struct end_time time;
    size_t order;
    void *held; /* a series or a model */
};

static void note_hold(struct buffer *holds, void *held, struct end_time time) {
    buffer_add(holds, &(struct hold){time, holds->size, held}, sizeof(struct hold));
}

static int oldest_first(const void *left, const void *right) {
    const struct hold *a = left;
    const struct hold *b = right;
    if (a->time.ns != b->time.ns)
        return time_is_before(a->time.ns, b->time.ns) ? -1 : 1;
    return a->order < b->order ? -1 : 1;
}

static void sort_holds(struct buffer *holds) {
    if (holds->size)
        qsort(holds->bytes, ARRAY_COUNT(struct hold, *holds), sizeof(struct hold), oldest_first);
}

static void leave_family(struct restore *restore) {
    if (restore->family)
        store_release_family(restore->family);
    restore->family = NULL;
}

void restore_family(struct restore *restore, struct family_spec spec) {
    struct store *store = restore->models->store;
    const struct family *known = store_find_family(store, spec.name);
    /* A metric that only another version has built in is kept like any producer's. */
    if (spec.builtin && known && known->spec.builtin && known->spec.type == spec.type)
        spec = known->spec;
    else
        spec.builtin = false;
    leave_family(restore);
    enum loss refusal;
    restore->family = store_claim_family(store, &spec, &refusal);
    if (refusal)
        loss_count(refusal, 1, spec.name, NULL);
}

/* 0.1.0 left out a model's label that had the name of one of the series' own. Without it, the series
 * would stand beside the one that the same producer records into now. */
static void add_clashing_labels(struct labels *labels, const struct family *family, const struct model *model,
                                struct buffer *renamed) {
    struct labels saved = *labels;
    labels_clear(labels);
    for (const struct label *label = saved.items; label < saved.items + saved.count; label++)
        if (metric_has_label(family->spec.metric, label->name) || !labels_contain(model->labels, *label))
            labels_add(labels, label->name, label->value);
    labels_add_outer(labels, model->labels, store_labels(model->models->store), false, renamed);
}

void restore_series(struct restore *restore, struct saved_series *saved, struct bounds bounds) {
    struct family *family = restore->family;
    if (!family || (saved->has_model && !models_serve(restore->models, &family->spec)))
        return;
    struct model *model = saved->has_model ? models_hold_saved(restore->models, &saved->model_labels) : NULL;
    struct buffer renamed = {0};
    if (model && family->spec.builtin && restore->is_from_0_1 && model != restore->models->overflow)
        add_clashing_labels(&saved->labels, family, model, &renamed);
    struct series *series = store_hold(family, &saved->labels, bounds);
    buffer_free(&renamed);

    series_restore(series, saved->created_unix_seconds, saved->value, series->histogram ? 0 : saved->seen_value);
    if (series->histogram) {
        histogram_add_all(series->histogram, &saved->samples, bounds, saved->classic);
        if (bound_set_equals(series->histogram->bounds, bounds))
            histogram_restore_seen(series->histogram, saved->seen_value, saved->seen_classic);
    }
    series_note_overridden(series, saved->overridden);
    note_hold(&restore->series_holds, series, saved->ended);
    if (model) {
        model_adopt(model, series);
        note_hold(&restore->model_holds, model, saved->model_ended);
    }
}

void restore_finish(struct restore *restore) {
    leave_family(restore);
    /* Models first, since they hold some of the series too, and the last hold gives a series its time. */
    sort_holds(&restore->model_holds);
    ARRAY_EACH(struct hold, hold, restore->model_holds)
        model_release(hold->held, hold->time);
    sort_holds(&restore->series_holds);
    ARRAY_EACH(struct hold, hold, restore->series_holds)
        store_release_at(hold->held, hold->time);
    models_fold_surplus(restore->models);
    store_finish_restoring(restore->models->store);
    buffer_free(&restore->model_holds);
    buffer_free(&restore->series_holds);
}
