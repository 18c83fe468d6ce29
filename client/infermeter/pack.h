/* What the instrument packs share. None of it is part of the API. */
#ifndef INFERMETER_PACK_H
#define INFERMETER_PACK_H

#include <infermeter.h>

#define IMCORE_COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* Whether to record an event. One that makes no sense is counted as invalid instead. */
IMCORE_HOT bool imcore_admits(infermeter *m, bool makes_sense) {
    struct imshm_header *header = imcore_active(m);
    if (header && !makes_sense)
        IMCORE_TALLY(header, IMSHM_INVALID_VALUE, 1);
    return header && makes_sense;
}

/* Observes the seconds between two times and returns them. A time of 0, or an end before its start,
 * gives no sample, is counted as invalid, and returns -1. */
IMCORE_HOT double imcore_observe_span(infermeter *m, infermeter_histogram_id histogram, uint64_t start_ns,
                                      uint64_t end_ns) {
    struct imshm_header *header = imcore_active(m);
    if (!header)
        return -1;
    if (!start_ns || end_ns < start_ns) {
        IMCORE_TALLY(header, start_ns && end_ns ? IMSHM_INVALID_ORDER : IMSHM_INVALID_VALUE, 1);
        return -1;
    }
    double seconds = (double)(end_ns - start_ns) / 1e9;
    infermeter_observe(m, histogram, seconds);
    return seconds;
}

#endif
