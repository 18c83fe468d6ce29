#include "cli/tail_bounds.h"

#include "cli/shares.h"

#include <math.h>
#include <stdbool.h>

/* A file cannot say whether its slow samples came in one burst, as noise does. So only a gross change counts. */
#define LEAST_GROWTH 1.5
enum { HALVINGS = 60, QUANTILES = 3 };

static const double LEVELS[QUANTILES] = {0.5, 0.9, 0.99};

static double quantile(const struct outline *outline, int which) {
    return (const double[]){outline->p50, outline->p90, outline->p99}[which];
}

/* How many samples come after the quantile, in order. */
static double ranks_above(double count, double level) {
    return count - ceil(count * level);
}

static struct sample sample_of(const struct remainder *rest) {
    return sample_without(rest->whole.sample, rest->part.sample);
}

/* Cantelli's inequality, which holds for any set of numbers. */
static double most_above_by_spread(struct sample sample, double value) {
    if (!(value > sample.mean && sample.stddev >= 0))
        return sample.count;
    return floor(sample.count / (1 + pow((value - sample.mean) / sample.stddev, 2)));
}

static double most_in_outline(const struct outline *outline, double value) {
    if (value >= outline->max || !(outline->sample.count > 0))
        return 0;
    double most = most_above_by_spread(outline->sample, value);
    for (int i = 0; i < QUANTILES; i++)
        if (value >= quantile(outline, i) * (1 + outline->error))
            most = fmin(most, ranks_above(outline->sample.count, LEVELS[i]));
    return most;
}

static double most_above(const struct remainder *rest, double value) {
    return fmin(most_in_outline(&rest->whole, value), most_above_by_spread(sample_of(rest), value));
}

/* x (x - value) is at most 0 for a sample x up to the value, and at most max (max - value) for any other. */
static double least_above_by_spread(struct sample sample, double max, double value) {
    double squares = pow(sample.stddev, 2) * (sample.count - 1) + pow(sample.mean, 2) * sample.count;
    return value < max ? floor((squares - value * sample.mean * sample.count) / (max * (max - value))) : 0;
}

static double least_above(const struct remainder *rest, double value) {
    const struct outline *whole = &rest->whole;
    struct sample sample = sample_of(rest);
    double least = fmax(least_above_by_spread(sample, whole->max, value), 0);
    for (int i = 0; i < QUANTILES; i++) {
        if (!(value < quantile(whole, i) * (1 - whole->error)))
            continue;
        least = fmax(least, ranks_above(whole->sample.count, LEVELS[i]) + 1 - most_in_outline(&rest->part, value));
    }
    return fmin(least, sample.count);
}

/* The value at which a bound on the samples above it falls to a hundredth of them. */
static double bound_p99(const struct remainder *rest, double (*bound)(const struct remainder *, double)) {
    if (!(rest->part.sample.count > 0) && !isnan(rest->whole.p99))
        return rest->whole.p99;
    double allowed = ranks_above(sample_of(rest).count, 0.99);
    double low = 0;
    double high = rest->whole.max;
    for (int i = 0; i < HALVINGS; i++) {
        double middle = (low + high) / 2;
        if (bound(rest, middle) > allowed)
            low = middle;
        else
            high = middle;
    }
    return high;
}

static double excess_p(const struct remainder *before, const struct remainder *after, double value) {
    struct share low = {ceil(most_above(before, value) * before->independence),
                        ceil(sample_of(before).count * before->independence)};
    struct share high = {floor(least_above(after, value) * after->independence),
                         ceil(sample_of(after).count * after->independence)};
    return share_excess_p(low, high);
}

struct tail_growth tail_growth_test(const struct remainder *before, const struct remainder *after) {
    struct tail_growth growth = {NAN, NAN, 1};
    if (!(before->whole.max > 0 && after->whole.max > 0))
        return growth;
    growth.before = bound_p99(before, most_above);
    growth.after = bound_p99(after, least_above);
    if (!(growth.after >= growth.before * LEAST_GROWTH))
        return growth;
    double near = excess_p(before, after, growth.before * (1 + LEAST_GROWTH) / 2);
    double far = excess_p(before, after, growth.after * (1 - 2 * after->whole.error));
    growth.p = fmin(2 * fmin(near, far), 1);
    return growth;
}
