/* The life of one series: adding, holding, ending and freeing it. */
#include "store/exemplars.h"
#include "store/private.h"

struct series *series_find(struct family *family, struct labels *labels, struct buffer *key) {
    struct series *series;
    labels_add_packed(labels, family->store->settings->labels.bytes);
    labels_pack(labels, key);
    HASH_FIND(hh, family->series, key->bytes, key->size, series);
    return series;
}

struct series *series_add(struct family *family, const struct buffer *key, struct bounds bounds, bool is_limited) {
    struct store *store = family->store;
    struct buffer text = {0};
    labels_render(key->bytes, &text);
    struct series *series = alloc_zeroed(sizeof *series + text.size + key->size);
    memcpy(series->text, buffer_text(&text), text.size);
    series->text_length = (uint32_t)text.size;
    series->labels = memcpy(series->text + text.size, key->bytes, key->size);
    buffer_free(&text);

    series->family = family;
    series->id = ++store->last_id;
    series->created_unix_seconds = unix_seconds();
    series->is_listed = true;
    series->is_custom = is_limited && !family->spec.builtin;
    if (family->spec.type == TYPE_HISTOGRAM || family->spec.type == TYPE_SUMMARY)
        series->histogram = histogram_new(bounds, &store->histograms);
    HASH_ADD_KEYPTR(hh, family->series, series->labels, key->size, series);
    family->references++;
    store->series_count++;
    store->custom_series_count += series->is_custom;
    return series;
}

struct ended_queue *series_queue(const struct series *series) {
    struct ended_queue *queues = series->family->store->ended;
    if (series == series->family->overflow)
        return &queues[QUEUE_OVERFLOWS];
    if (series->is_custom)
        return &queues[series->histogram ? QUEUE_CUSTOM_HISTOGRAMS : QUEUE_CUSTOM_COUNTERS];
    return &queues[series->histogram ? QUEUE_OTHER_HISTOGRAMS : QUEUE_OTHER_COUNTERS];
}

void series_leave_next_to_go(struct series *series) {
    if (series->prev)
        DL_DELETE(series->family->next_to_go, series);
    series->prev = NULL;
}

void series_leave_owner(struct series *series) {
    if (series->owner)
        DL_DELETE2(series->owner->series, series, prev_owned, next_owned);
    series->owner = NULL;
}

void series_hold(struct series *series) {
    series->is_removed = false;
    if (series->holds++)
        return;
    family_hold(series->family);
    ended_remove(series_queue(series), &series->ended);
    series_leave_next_to_go(series);
}

void store_hold_again(struct series *series) {
    series->holds++;
}

struct series *series_hold_overflow(struct family *family, struct bounds bounds) {
    const struct buffer *key = &family->store->overflow_key;
    /* A family that has no limit may have one already, as part of the overflow model. */
    struct series *series = (struct series *)family_find_series(family, key->bytes);
    if (!series)
        series = series_add(family, key, bounds, false);
    series_hold(series);
    family->overflow = series;
    return series;
}

static void free_if_unused(struct series *series) {
    if (series->is_listed || series->holds || series->references)
        return;
    struct family *family = series->family;
    family->store->histograms.freed_bytes += sizeof *series + (series->histogram ? sizeof *series->histogram : 0);
    series_free_exemplars(series);
    histogram_free(series->histogram);
    free(series);
    family->references--;
    family_collect(family);
}

void series_unlist(struct series *series) {
    struct family *family = series->family;
    struct store *store = family->store;
    cursors_skip_series(store, series);
    ended_remove(series_queue(series), &series->ended);
    series_leave_next_to_go(series);
    series_leave_owner(series);
    assert(family->series);
    HASH_DEL(family->series, series);
    if (family->overflow == series)
        family->overflow = NULL;
    series->is_listed = false;
    store->series_count--;
    store->custom_series_count -= series->is_custom;
    family_collect(family);
    free_if_unused(series);
}

static void end(struct series *series, struct end_time time) {
    struct family *family = series->family;
    if (series->histogram)
        histogram_close_slice(series->histogram);
    /* A built-in family has one overflow series, whose name never goes, so that can stay too. */
    if (series == family->overflow && family->spec.builtin)
        return;
    ended_add(series_queue(series), &series->ended, time);
    if (series != family->overflow)
        DL_APPEND(family->next_to_go, series);
}

void store_release_at(struct series *series, struct end_time time) {
    struct family *family = series->family;
    if (--series->holds)
        return;
    family->store->releases++;
    if (!series->is_listed)
        free_if_unused(series);
    else if (series->is_removed || family->spec.type == TYPE_GAUGE)
        series_unlist(series);
    else
        end(series, time);
    store_release_family(family);
}

void store_release(struct series *series) {
    store_release_at(series, end_time_now());
}

void store_remove(struct series *series) {
    /* What others have folded into an overflow series is not one producer's to remove. */
    if (series->family->spec.builtin || series == series->family->overflow || !series->is_listed)
        return;
    series->is_removed = true;
    if (!series->holds)
        series_unlist(series);
}

/* A count of references is no part of what a series says, so a reader may change it. */
void series_reference(const struct series *series) {
    ((struct series *)series)->references++;
}

void series_unreference(const struct series *series) {
    ((struct series *)series)->references--;
    free_if_unused((struct series *)series);
}

void series_restore(struct series *series, double created_unix_seconds, double value, double seen_value) {
    series->created_unix_seconds = fmin(created_unix_seconds, series->created_unix_seconds);
    series->value += value;
    series->seen_value += seen_value;
    series->stored_value += value;
}

struct distribution series_take_fresh(struct series *series) {
    if (series->histogram)
        return histogram_take_fresh(series->histogram);
    struct distribution fresh = {.moments.sum = series->value - series->stored_value};
    series->stored_value = series->value;
    return fresh;
}

void series_mark_unseen(struct series *series) {
    if (series->histogram)
        histogram_mark_unseen(series->histogram);
    else if (series->family->spec.type == TYPE_COUNTER)
        series->seen_value = 0;
}
