#include "explain/scatter.h"

#include "explain/times.h"

#include <math.h>

#define BIN_WIDTH 0.04
#define TAIL_SHARE 0.03

/* For a log-normal scatter, this many tails are four standard deviations. */
#define TAILS_TO_LIMIT 2.15

/* The logarithms of one and a half times the usual length, and of five times. */
#define NARROWEST_LIMIT 0.405
#define WIDEST_SAFE_LIMIT 1.6

enum { FEW_STEPS = 8, STEPS_BETWEEN_LOOKS = 32, HALVED_AT = 8192 };

static double find_tail(const struct scatter *scatter) {
    uint32_t above = 0;
    int bin = SCATTER_BINS - 1;
    for (; bin > 0; bin--) {
        above += scatter->bins[bin];
        if (above > scatter->count * TAIL_SHARE)
            break;
    }
    return (bin + 0.5) * BIN_WIDTH;
}

static void halve(struct scatter *scatter) {
    scatter->count = 0;
    for (int bin = 0; bin < SCATTER_BINS; bin++) {
        scatter->bins[bin] /= 2;
        scatter->count += scatter->bins[bin];
    }
}

void scatter_add(struct scatter *scatter, double deviation) {
    scatter->bins[(int)lesser(greater(deviation / BIN_WIDTH, 0), SCATTER_BINS - 1)]++;
    scatter->count++;
    if (scatter->count == HALVED_AT)
        halve(scatter);
    if (scatter->count < FEW_STEPS || (scatter->count > STEPS_BETWEEN_LOOKS && scatter->count % STEPS_BETWEEN_LOOKS))
        return;
    scatter->tail = find_tail(scatter);
    scatter->safe_limit = WIDEST_SAFE_LIMIT * sqrt((double)FEW_STEPS / scatter->count);
}

double scatter_limit(const struct scatter *scatter) {
    double safe_limit = scatter->safe_limit > 0 ? scatter->safe_limit : WIDEST_SAFE_LIMIT;
    return greater(greater(TAILS_TO_LIMIT * scatter->tail, safe_limit), NARROWEST_LIMIT);
}
