#include "store/exemplars.h"

#include "base/alloc.h"

struct exemplar_labels *exemplar_labels_new(const char *packed) {
    size_t bytes = labels_size(packed);
    struct exemplar_labels *labels = alloc_resized(NULL, sizeof *labels + bytes);
    labels->references = 1;
    memcpy(labels->packed, packed, bytes);
    return labels;
}

void exemplar_labels_drop(struct exemplar_labels *labels) {
    if (labels && !--labels->references)
        free(labels);
}

void series_set_exemplar(struct series *series, struct exemplar exemplar) {
    if (!series->exemplars)
        series->exemplars = alloc_zeroed(series_exemplar_places(series) * sizeof *series->exemplars);
    size_t bucket = series->histogram ? bound_set_index(series->histogram->bounds, exemplar.value) : 0;
    exemplar.labels->references++;
    exemplar_labels_drop(series->exemplars[bucket].labels);
    series->exemplars[bucket] = exemplar;
}

void series_free_exemplars(struct series *series) {
    for (size_t i = 0; series->exemplars && i < series_exemplar_places(series); i++)
        exemplar_labels_drop(series->exemplars[i].labels);
    free(series->exemplars);
}
