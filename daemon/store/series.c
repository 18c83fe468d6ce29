#include "store/series.h"

double series_merge_sources(const struct series *gauge) {
    const struct gauge_source *newest = gauge->sources;
    double value = newest->value;
    for (const struct gauge_source *source = newest->next; source; source = source->next) {
        switch (gauge->family->spec.mode) {
        case GAUGE_SUM:
            value += source->value;
            break;
        case GAUGE_MIN:
            value = fmin(value, source->value);
            break;
        case GAUGE_MAX:
            value = fmax(value, source->value);
            break;
        default:
            newest = source->set_ns >= newest->set_ns ? source : newest;
            value = newest->value;
        }
    }
    return value;
}

bool series_has_unseen(const struct series *series) {
    if (series->histogram)
        return histogram_count(series->histogram) != series->histogram->seen_count;
    return series->family->spec.type == TYPE_COUNTER && series->value > series->seen_value;
}
