/* What the files of store/ share. Each calls only those above it here. */
#pragma once

#include "store/cursor.h"
#include "store/store.h"

/* Ended series wait apart, by the limits that they can make room under. */
enum queue {
    QUEUE_CUSTOM_COUNTERS, /* those that count against --max-series */
    QUEUE_CUSTOM_HISTOGRAMS,
    QUEUE_OTHER_COUNTERS,
    QUEUE_OTHER_HISTOGRAMS,
    QUEUE_OVERFLOWS, /* their counts have nowhere else to go, so they only age, and among themselves */
    QUEUES
};

struct store {
    const struct store_settings *settings;
    struct family *families; /* by name, in the order that they appeared */
    struct family *builtins[METRIC_COUNT];
    struct family *ended_families; /* the longest ended first */
    struct name_claim *names;
    struct buffer overflow_key; /* the packed labels of an overflow series */
    bool is_short_of_names;     /* a claim has been refused for it, since a name last came free */
    bool is_restoring;
    uint64_t vacancies, releases;
    struct ended_queue ended[QUEUES];
    struct gauge_source *evicted;
    struct store_cursor *cursors;
    struct series *losses[LOSS_COUNT];
    struct series *own[METRIC_COUNT];
    struct histogram_pool histograms;
    struct exemplars *exemplars; /* of each series that has any; first those that were given one longest ago */
    size_t exemplar_bytes;
    uint64_t last_exemplar;
    struct coarsening {
        struct store_cursor walk; /* open if it has a store */
        uint32_t coarseness;
        bool made_room; /* at some time in this walk */
        size_t gave_up_at_bytes;
    } coarsening;
    uint64_t last_id, series_count, custom_series_count;
};

/* cursor.c: called just before one is unlisted. */
void cursors_skip_series(struct store *store, const struct series *series);
void cursors_skip_family(struct store *store, const struct family *family);

/* names.c */
enum { NAMES_PER_FAMILY = 5 };
/* Finds the families that hold any name that `spec` needs, and returns how many. */
size_t names_find_holders(const struct store *store, const struct family_spec *spec,
                          struct family *holders[NAMES_PER_FAMILY]);
void names_claim(struct store *store, struct family *family);
void names_release(struct store *store, const struct family *family);

/* family.c */
struct family *family_add(struct store *store, const struct family_spec *spec); /* held */
void family_hold(struct family *family);
bool family_is_limited(const struct family *family);
/* Unlists and frees it, as far as nothing needs it any more. */
void family_collect(struct family *family);

/* holds.c */
/* Packs `labels`, with the daemon's, into `key`, and looks that up. */
struct series *series_find(struct family *family, struct labels *labels, struct buffer *key);
/* The caller must hold it next. */
struct series *series_add(struct family *family, const struct buffer *key, struct bounds bounds, bool is_limited);
void series_hold(struct series *series);
struct series *series_hold_overflow(struct family *family, struct bounds bounds);
/* It is no longer served, and is freed unless it is held or referenced. */
void series_unlist(struct series *series);
void series_leave_next_to_go(struct series *series);
void series_leave_owner(struct series *series);
struct ended_queue *series_queue(const struct series *series);

/* forget.c */
void series_forget(struct series *series);
/* Forgets a family that nobody holds, and counts its series as `why`. */
void family_forget(struct family *family, enum loss why, const char *setting);
/* Has ended series give way for one more in `family`. Returns the limit that remains, or LOSS_NONE. */
enum loss family_make_room(struct family *family);
/* Has ended names give way until producers have `most` at most. Returns false if live ones prevent that. */
bool store_trim_names(struct store *store, size_t most);
/* Counts a series that live ones have left no room for. */
void family_count_overflow(const struct family *family, enum loss limit);
