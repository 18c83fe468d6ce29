/* The store's write API. Only the loop's thread may touch the store.
 *
 * Whoever records into a series holds it. When the last hold goes, a gauge or a removed series goes
 * at once, and any other has ended:
 *
 *                 release                 at a limit, or after --forget-after
 *        live ──────────────► ended ──────────────────────────────────────────► forgotten
 *          ▲                    │                          what no scrape saw ─► overflow series
 *          └────────────────────┘ hold
 *
 * So what has ended never costs what is live anything. A forgotten series is no longer listed, but
 * its memory lasts while anyone has a reference. */
#pragma once

#include "store/series.h"

struct store_settings {
    uint64_t max_series, max_family_series, max_quantile_bytes, forget_after_ns;
    struct buffer labels; /* packed; added to every series */
};

struct store *store_new(const struct store_settings *settings);
/* Every reference, and every hold on a series that is not listed, must have been let go. */
void store_free(struct store *store);

const struct store_settings *store_get_settings(const struct store *store);

/* Brings the series of losses, and that of the number of series, up to date. */
void store_refresh(struct store *store);

/* Makes a metric's causes of loss show, at 0. Only those that are METRIC_OPTIONAL do not from the start. */
void store_show_losses(struct store *store, enum metric metric);

/* Names. */

/* Finds or creates a family, and holds its name. One of another kind gives way if nobody holds it.
 * Otherwise, or at the limit on names, this returns NULL and says why in *refusal. */
struct family *store_claim_family(struct store *store, const struct family_spec *spec, enum loss *refusal);
void store_release_family(struct family *family);

/* A number that changes whenever a claim that was refused might now succeed. */
uint64_t store_vacancies(const struct store *store);

/* Whether one more series could have a place, if need be that of one that has ended. */
bool family_has_room(const struct family *family);

/* A number that changes whenever that might have become true. */
uint64_t store_releases(const struct store *store);

/* Holding series. These add the daemon's labels to `labels`. `bounds` matter to histograms alone. */

/* Adds the packed labels of a model to a built-in series' own, as labels_add_outer does, and counts a clash. */
void store_add_model_labels(const struct store *store, struct labels *labels, const char *outer, struct buffer *names);

/* The same for a producer's labels and one of its own series, whose labels override them. That would
 * merge two producers that differ only there, so all but the first get theirs renamed. Returns what
 * tells the first from the others, for series_note_overridden; 0 if nothing is overridden. */
uint32_t store_add_producer_labels(struct store *store, const struct family_spec *spec, struct labels *labels,
                                   const char *outer, struct buffer *names);
void series_note_overridden(struct series *series, uint32_t overridden);

/* Finds or creates a counter, histogram or summary. At a limit that only live series have reached,
 * it gives the family's overflow series. */
struct series *store_hold(struct family *family, struct labels *labels, struct bounds bounds);

/* The same for a gauge that the daemon sets. It is never evicted, as the daemon bounds their number. */
struct series *store_hold_gauge(struct family *family, struct labels *labels);

/* Holds a built-in series. `values` go with the metric's own labels, in the catalog's order, and
 * `outer` are the packed labels of its model or producer. Either may be NULL. */
struct series *store_hold_builtin(struct store *store, enum metric metric, const char *outer,
                                  const char *const *values);

/* The series if there is one, with no hold or reference taken. */
struct series *store_find_series(struct store *store, const struct family_spec *spec, struct labels *labels);

/* The id of the newest series or family. */
uint64_t store_last_id(const struct store *store);

/* One more hold on a series that is held. */
void store_hold_again(struct series *series);

void store_release(struct series *series);
/* For restoring: gives the time at which it ended, if this is its last hold. */
void store_release_at(struct series *series, struct end_time time);

/* Has a series go as soon as nobody holds it, which may be now. Built-in series are not removed. */
void store_remove(struct series *series);

/* Recording into what is held. Histograms have their own calls. */

static inline void counter_add(struct series *counter, double amount) {
    counter->value += amount;
}

/* For a counter whose total is kept elsewhere. */
static inline void counter_raise_to(struct series *counter, double total) {
    counter->value = fmax(counter->value, total);
}

/* For the daemon's own gauges. NaN stands for "not measured", and makes the gauge absent. */
static inline void gauge_set(struct series *gauge, double value) {
    gauge->value = value;
    gauge->is_set = !isnan(value);
}

/* Between these two no limit applies. Then the longest ended give way, and fold whole, until each holds. */
void store_begin_restoring(struct store *store);
void store_finish_restoring(struct store *store);

/* What a counter or a histogram has taken in since the last call, for the history. A counter gives only a sum. */
struct distribution series_take_fresh(struct series *series);

/* Adds what an earlier run had saved of a series, but for a histogram's samples. */
void series_restore(struct series *series, double created_unix_seconds, double value, double seen_value);

/* Producers' gauges. A source holds its series while it is attached. */

/* Whether attaching a source would cost a live gauge its place. */
bool gauge_would_evict(struct family *family, struct labels *labels);

/* At a limit, the family's gauge that was set longest ago is evicted. If that is the newcomer, or the
 * family has none, the source is left unattached and this returns false. */
bool gauge_attach(struct family *family, struct labels *labels, struct gauge_source *source);
void gauge_update(struct gauge_source *source, double value, uint64_t set_ns);
void gauge_detach(struct gauge_source *source);

/* The next source that gauge_attach has evicted, or NULL. Its caller must take them all. */
struct gauge_source *gauge_take_evicted(struct store *store);

/* Models. A series that has an owner shows as part of it, and is forgotten with it. */

/* It passes over an overflow series, which belongs to nobody, and one whose owner is live. */
void owner_add(struct series_owner *owner, struct series *series);

void owner_set_ended(struct series_owner *owner, bool has_ended);

/* Forgets the owner's series, but for any that are held. If they are many, it only dooms most. */
void owner_forget(struct series_owner *owner);

/* While there are any, forget them one at a time, and serve nothing. */
bool store_has_doomed(const struct store *store);
void store_forget_doomed(struct store *store);

/* Forgetting. */

/* Moves what no scrape has seen of `from` into a series of the same type. */
void series_fold(struct series *into, struct series *from);

/* Has all of its counts be unseen again. */
void series_mark_unseen(struct series *series);

/* Does one small piece of what time brings: forgetting, and packing idle histograms. Returns false if
 * there was nothing to do. */
bool store_tidy(struct store *store, uint64_t now_ns);

/* Hands freed memory back to the system, if there has been much since the last call. */
void store_return_memory(struct store *store);

/* Whether histograms' fine buckets take more than they may. Until they do not, call the next two. */
bool store_is_short_of_memory(const struct store *store);

/* Forgets the histogram that has been ended for longest, unless there is none or `other` is older. */
bool store_forget_oldest_histogram(struct store *store, struct ended *other);

/* Makes one more histogram coarser. Returns false when that can save no more. */
bool store_coarsen(struct store *store);
