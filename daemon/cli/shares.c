#include "cli/shares.h"

#include <math.h>

/* From here on the normal curve is as good, and the exact sum would be long. */
#define NORMAL_VARIANCE 1e4
enum { MOST_TERMS = 5000 };

static double log_choose(double n, double k) {
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1);
}

double share_excess_p(struct share low, struct share high) {
    double trials = low.trials + high.trials;
    double hits = low.hits + high.hits;
    if (!(low.trials > 0 && high.trials > 0 && low.hits >= 0 && high.hits >= 0) || !isfinite(trials + hits))
        return NAN;
    double expected = hits * (high.trials / trials);
    if (high.hits / high.trials <= low.hits / low.trials)
        return 1;
    double variance = expected * (1 - hits / trials) * low.trials / (trials - 1);
    if (variance > NORMAL_VARIANCE)
        return erfc((high.hits - 0.5 - expected) / sqrt(2 * variance)) / 2;
    double term = exp(log_choose(high.trials, high.hits) + log_choose(low.trials, low.hits) - log_choose(trials, hits));
    double sum = 0;
    for (int moved = 0; moved < MOST_TERMS && term > sum * 1e-15; moved++) {
        sum += term;
        term *= (high.trials - high.hits - moved) / (high.hits + moved + 1);
        term *= (low.hits - moved) / (low.trials - low.hits + moved + 1);
    }
    return fmin(sum, 1);
}

double share_test(struct share a, struct share b) {
    double p = 2 * fmin(share_excess_p(a, b), share_excess_p(b, a));
    return p > 1 ? 1 : p;
}
