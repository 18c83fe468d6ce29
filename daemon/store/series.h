/* Series and families, as anyone may read them. Only store/ changes any of this; store.h has the
 * calls that do, and says how long a series lives. */
#pragma once

#include "base/labels.h"
#include "catalog/loss.h"
#include "store/ended.h"
#include "store/histogram.h"

struct store;

/* The series of one name. */
struct family {
    struct family_spec spec;
    uint64_t id;
    struct series *series; /* by their labels, in the order that they appeared */
    struct series *overflow;
    struct series *next_to_go; /* at --max-family-series: those that have ended, or gauges by when they were set */
    bool is_sorted;            /* whether that order holds for gauges */
    bool is_listed;
    bool is_contested; /* some registration was refused for its sake */
    size_t holds;      /* claims, and series that are held */
    size_t references; /* series, listed or not */
    struct store *store;
    struct family *prev, *next; /* among those that nobody holds */
    UT_hash_handle hh;
};

/* One producer's value of a gauge. */
struct gauge_source {
    double value;
    uint64_t set_ns;
    struct series *series; /* NULL unless it is being served */
    struct gauge_source *prev, *next;
};

/* The series that make up one model. */
struct series_owner {
    struct series *series; /* linked by `next_owned` */
    bool has_ended;
    bool has_history;
};

/* What a series had when a reader was sent it: a counter's value, or a histogram's sum and classic buckets. */
struct sent_totals {
    double value;
    uint64_t *classic;
};

struct series {
    double value; /* of a counter, or of a gauge that the daemon sets */
    union {
        double seen_value;    /* a counter's, at the last scrape */
        uint64_t last_set_ns; /* a gauge's, by any source */
    };
    double stored_value; /* how much of a counter is not news to the history */
    struct histogram *histogram;
    struct exemplars *exemplars;        /* NULL until it has one: see exemplars.h */
    const struct sent_totals *expected; /* see series_expect_seen */
    struct gauge_source *sources;
    struct family *family;
    uint64_t id;
    uint32_t text_length;
    bool is_listed, is_set;
    bool was_folded; /* some of its counts have gone to an overflow series too */
    bool is_removed; /* it is not to outlive its holds */
    bool is_custom;  /* not built in, and counted against --max-series */
    uint32_t holds, references;
    uint32_t overridden; /* see store_add_producer_labels */
    double created_unix_seconds;
    struct ended ended;
    struct series *prev, *next; /* in its family's `next_to_go`, if `prev` is set */
    struct series_owner *owner;
    struct series *prev_owned, *next_owned;
    UT_hash_handle hh;
    const char *labels; /* packed */
    char text[];        /* the labels, rendered once for the text formats */
};

/* Whether it has something to show. */
static inline bool series_is_present(const struct series *series) {
    return series->family->spec.type != TYPE_GAUGE || series->sources || series->is_set;
}

/* What the sources of a gauge come to, by its mode. */
double series_merge_sources(const struct series *gauge);

/* The value of a counter or a gauge. NaN for an absent gauge, or for NULL. */
static inline double series_value(const struct series *series) {
    if (!series || !series_is_present(series))
        return NAN;
    return series->sources ? series_merge_sources(series) : series->value;
}

/* Whether it has counts that no scrape has seen. */
bool series_has_unseen(const struct series *series);

/* Tells the store that a scrape now has this series' counts, so that forgetting it would lose none. */
void series_mark_seen(const struct series *series);

/* The same for the counts that it had earlier. */
void series_mark_seen_as(const struct series *series, const struct sent_totals *totals);

/* For totals that are on their way and will most likely arrive: they count as seen if the series is forgotten
 * meanwhile. NULL takes that back. */
void series_expect_seen(const struct series *series, const struct sent_totals *totals);

/* A reference keeps a series readable, though it may be forgotten meanwhile and no longer served. */
void series_reference(const struct series *series);
void series_unreference(const struct series *series);

/* These give NULL if there is none. */
const struct family *store_find_family(const struct store *store, const char *name);
const struct series *family_find_series(const struct family *family, const char *packed);

/* The labels that every series has, packed. */
const char *store_labels(const struct store *store);

/* The total of a cause of loss. Causes with no reason share one. */
double store_loss_total(const struct store *store, enum loss loss);

/* The daemon's one series of a built-in metric that has no labels. NULL until it is held. */
const struct series *store_own_series(const struct store *store, enum metric metric);
