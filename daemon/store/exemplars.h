/* Exemplars: for a counter, and for each classic bucket of a histogram, the latest sample that came with labels
 * of its own. They are not saved, and are not folded into an overflow series. */
#pragma once

#include "store/series.h"

/* The names that Grafana and OpenTelemetry's mapping look for. The values are lower-case hex. */
#define EXEMPLAR_TRACE_ID "trace_id"
#define EXEMPLAR_SPAN_ID "span_id"

/* Of a store. Beyond that, the series that was given one longest ago loses all of its own. */
enum { EXEMPLARS_MAX_BYTES = 32 << 20 };

/* They never change, and all the exemplars of one request share them. */
struct exemplar_labels {
    size_t references, bytes;
    bool is_unsampled; /* they name a trace that nobody is known to keep */
    char packed[];
};

struct exemplar {
    double value;
    uint64_t unix_ns;
    struct exemplar_labels *labels;
    uint64_t number; /* the store gives it, and it rises with each */
};

/* Those of one series. The fields are the store's own. */
struct exemplars {
    struct series *series;
    struct exemplars *prev, *next;
    size_t bytes;             /* as if no labels were shared */
    uint64_t soonest_unix_ns; /* that a new one may have: later than all that have been served */
    struct exemplar places[];
};

/* The caller has the first reference. */
struct exemplar_labels *exemplar_labels_new(const char *packed);
void exemplar_labels_drop(struct exemplar_labels *labels);

/* For a counter or a histogram that is held. It takes a reference of its own. Prometheus refuses an exemplar that is
 * no newer than one that it has of the series, so the time may be put later, or one that is far too old left out. */
void series_set_exemplar(struct series *series, struct exemplar exemplar);

/* `bucket` is 0 for a counter, and the number of bounds for +Inf. Returns NULL if there is none. */
static inline const struct exemplar *series_exemplar(const struct series *series, size_t bucket) {
    return series->exemplars && series->exemplars->places[bucket].labels ? &series->exemplars->places[bucket] : NULL;
}

/* How many buckets that may be asked about. */
static inline size_t series_exemplar_places(const struct series *series) {
    return series->histogram ? series->histogram->bounds->count + 1 : 1;
}

/* The number of the latest exemplar, or 0. */
uint64_t store_last_exemplar(const struct store *store);

/* Tells the store that a reader now has the series' exemplars, if there are any. */
void series_mark_exemplars_served(const struct series *series);

/* For the store, before it frees the series' histogram. */
void series_free_exemplars(struct series *series);
