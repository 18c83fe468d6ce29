#include "cli/welch.h"

#include <math.h>

/* The regularised incomplete beta function, by its continued fraction (DLMF 8.17.22), evaluated
 * from the front with Lentz's method. It converges fast for x below (a + 1) / (a + b + 2). */
static double beta_fraction(double a, double b, double x, double one_less_x) {
    double value = 1;
    double upper = 1;
    double lower = 0;
    for (int n = 1; n < 10000; n++) {
        double m = floor(n / 2.0);
        double term = (n % 2 ? -(a + m) * (a + b + m) : m * (b - m)) * x / ((a + n - 1) * (a + n));
        lower = 1 / (1 + term * lower);
        upper = 1 + term / upper;
        value *= upper * lower;
        if (!(fabs(upper * lower - 1) > 1e-14))
            break;
    }
    return exp(a * log(x) + b * log(one_less_x) + lgamma(a + b) - lgamma(a) - lgamma(b)) / a / value;
}

double student_tails(double t, double freedom) {
    /* Here it is normal to five digits, and lgamma's differences would start to lose theirs. */
    if (freedom > 1e6)
        return erfc(fabs(t) / M_SQRT2);
    double a = freedom / 2;
    double x = freedom / (freedom + t * t);
    double rest = t * t / (freedom + t * t);
    return x < (a + 1) / (a + 2.5) ? beta_fraction(a, 0.5, x, rest) : 1 - beta_fraction(0.5, a, rest, x);
}

double student_critical(double p, double freedom) {
    double low = 0;
    double high = 2;
    while (high < 1e30 && student_tails(high, freedom) > p) {
        low = high;
        high *= 2;
    }
    while (high - low > 1e-10 * high) {
        double middle = (low + high) / 2;
        if (student_tails(middle, freedom) > p)
            low = middle;
        else
            high = middle;
    }
    return high;
}

struct significance welch_test(struct sample a, struct sample b, double confidence) {
    struct significance result = {NAN, NAN, NAN};
    if (!(a.count >= 2 && b.count >= 2) || !isfinite(a.mean + a.stddev) || !isfinite(b.mean + b.stddev))
        return result;
    /* In units of the largest figure, so that no square overflows. */
    double unit = fmax(fmax(fabs(a.mean), fabs(b.mean)), fmax(a.stddev, b.stddev));
    if (unit == 0)
        return (struct significance){1, NAN, NAN};
    double mean_a = a.mean / unit;
    double mean_b = b.mean / unit;
    /* The floor keeps rounding from passing for a change between two constants. */
    double variance_a = fmax(pow(a.stddev / unit, 2) / a.count, 1e-20);
    double variance_b = fmax(pow(b.stddev / unit, 2) / b.count, 1e-20);
    double variance = variance_a + variance_b;
    double freedom =
        1 / (pow(variance_a / variance, 2) / (a.count - 1) + pow(variance_b / variance, 2) / (b.count - 1));
    result.p = student_tails((mean_a - mean_b) / sqrt(variance), freedom);
    if (mean_a <= 0 || mean_b <= 0)
        return result;

    /* The ratios r that the test would accept: (a - r b)^2 <= t^2 (variance_a + r^2 variance_b). */
    double t = student_critical(1 - confidence, freedom);
    double middle = mean_a * mean_b;
    double leading = mean_b * mean_b - t * t * variance_b;
    double constant = mean_a * mean_a - t * t * variance_a;
    double root = t * sqrt(variance_a * leading + variance_b * mean_a * mean_a);
    result.low = constant > 0 ? constant / (middle + root) : 0;
    result.high = leading > 0 ? (middle + root) / leading : INFINITY;
    return result;
}

static double squares_of(struct sample sample) {
    return sample.count > 1 ? pow(sample.stddev, 2) * (sample.count - 1) : 0;
}

struct sample sample_with(struct sample a, struct sample b) {
    if (!(a.count > 0 && b.count > 0))
        return a.count > 0 ? a : b;
    double count = a.count + b.count;
    double squares = squares_of(a) + squares_of(b) + pow(a.mean - b.mean, 2) * a.count * b.count / count;
    return (struct sample){count, a.mean + (b.mean - a.mean) * b.count / count, sqrt(squares / (count - 1))};
}

static double mean_without(struct sample whole, struct sample part) {
    return whole.mean + (whole.mean - part.mean) * part.count / (whole.count - part.count);
}

double sample_spread_left(struct sample whole, struct sample part) {
    double count = whole.count - part.count;
    double between = pow(mean_without(whole, part) - part.mean, 2) * count * part.count / whole.count;
    return squares_of(whole) - squares_of(part) - between;
}

struct sample sample_without(struct sample whole, struct sample part) {
    double count = whole.count - part.count;
    if (!(part.count > 0))
        return whole;
    if (!(count > 0))
        return (struct sample){0, NAN, NAN};
    /* A snapshot's deviations have six digits, so a remainder below that is unknown, and not 0. */
    double squares = fmax(sample_spread_left(whole, part), 2e-5 * squares_of(whole));
    return (struct sample){count, mean_without(whole, part), count > 1 ? sqrt(squares / (count - 1)) : NAN};
}
