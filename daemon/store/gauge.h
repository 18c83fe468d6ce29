/* A gauge's value: the merge of what live producers have set, or what the daemon has. */
#pragma once

#include "store/store.h"

void gauge_attach(struct series *gauge, struct gauge_source *source);
void gauge_detach(struct series *gauge, struct gauge_source *source);

/* Notes that a source has changed, which puts the gauge last in line for eviction. */
void gauge_touch(struct series *gauge);

/* For the daemon's own gauges. NaN stands for "not measured", and makes the gauge absent. */
static inline void gauge_set(struct series *gauge, double value) {
    gauge->value = value;
    gauge->is_set = !isnan(value);
}

double gauge_merge(const struct series *gauge);

/* A series of any type that has something to show. */
static inline bool series_is_present(const struct series *series) {
    return series->family->spec.type != TYPE_GAUGE || series->sources || series->is_set;
}

/* The value of a counter or a gauge. NaN for an absent gauge, or for NULL. */
static inline double series_value(const struct series *series) {
    if (!series || !series_is_present(series))
        return NAN;
    return series->sources ? gauge_merge(series) : series->value;
}
