/* What one export says of one series. */
#pragma once

#include "store/series.h"

/* The values are the fields of OTLP's Metric. */
enum point_kind { POINT_GAUGE = 5, POINT_SUM = 7, POINT_EXPLICIT = 9, POINT_EXPONENTIAL, POINT_SUMMARY };

/* Of a counter or a gauge, or else of a histogram or a summary. */
struct amounts {
    double value;
    struct distribution samples;
    uint64_t *classic; /* not cumulative: one for each bound and one for +Inf */
};

struct point {
    const struct series *series;
    enum point_kind kind;
    uint64_t start_unix_ns, unix_ns;
    struct amounts amounts;
    bool is_delta;
    bool is_gone; /* a gauge that has no value any more */
};

/* For the caller to free. */
uint64_t *classic_copy(const struct series *series, const uint64_t *classic);

/* A copy of what the series has now. */
struct amounts amounts_of(const struct series *series);
void amounts_free(struct amounts *amounts);

/* What the series has taken in between the two. The least and greatest sample are still those of `later`. */
struct amounts amounts_between(const struct series *series, const struct amounts *earlier, const struct amounts *later);
