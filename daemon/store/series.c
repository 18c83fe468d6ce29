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

void series_mark_seen(const struct series *series) {
    if (series->histogram)
        histogram_mark_seen(series->histogram);
    else if (series->family->spec.type == TYPE_COUNTER && series->seen_value != series->value)
        ((struct series *)series)->seen_value = series->value;
}

void series_mark_seen_as(const struct series *series, const struct sent_totals *totals) {
    if (series->histogram)
        histogram_mark_seen_as(series->histogram, totals->value, totals->classic);
    else if (series->family->spec.type == TYPE_COUNTER && series->seen_value < totals->value)
        ((struct series *)series)->seen_value = totals->value;
}

void series_expect_seen(const struct series *series, const struct sent_totals *totals) {
    ((struct series *)series)->expected = totals;
}
