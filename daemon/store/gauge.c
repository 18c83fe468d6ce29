#include "store/gauge.h"

#include <utlist.h>

void gauge_attach(struct series *gauge, struct gauge_source *source) {
    DL_APPEND(gauge->sources, source);
}
void gauge_detach(struct series *gauge, struct gauge_source *source) {
    DL_DELETE(gauge->sources, source);
}

void gauge_touch(struct series *gauge) {
    if (!gauge->next)
        return;
    DL_DELETE(gauge->family->by_recency, gauge);
    DL_APPEND(gauge->family->by_recency, gauge);
}

double gauge_merge(const struct series *gauge) {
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
