/* Exemplars: for a counter, and for each classic bucket of a histogram, the latest sample that came with labels
 * of its own. They are not saved, and are not folded into an overflow series. */
#pragma once

#include "store/series.h"

/* The names that Grafana and OpenTelemetry's mapping look for. The values are lower-case hex. */
#define EXEMPLAR_TRACE_ID "trace_id"
#define EXEMPLAR_SPAN_ID "span_id"

/* They never change, and all the exemplars of one request share them. */
struct exemplar_labels {
    size_t references;
    char packed[];
};

struct exemplar {
    double value;
    uint64_t unix_ns;
    struct exemplar_labels *labels;
};

/* The caller has the first reference. */
struct exemplar_labels *exemplar_labels_new(const char *packed);
void exemplar_labels_drop(struct exemplar_labels *labels);

/* For a counter or a histogram that is held. It takes a reference of its own. */
void series_set_exemplar(struct series *series, struct exemplar exemplar);

/* `bucket` is 0 for a counter, and the number of bounds for +Inf. Returns NULL if there is none. */
static inline const struct exemplar *series_exemplar(const struct series *series, size_t bucket) {
    return series->exemplars && series->exemplars[bucket].labels ? &series->exemplars[bucket] : NULL;
}

/* How many buckets that may be asked about. */
static inline size_t series_exemplar_places(const struct series *series) {
    return series->histogram ? series->histogram->bounds->count + 1 : 1;
}

/* For the store, before it frees the series' histogram. */
void series_free_exemplars(struct series *series);
