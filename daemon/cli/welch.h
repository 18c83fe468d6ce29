/* Whether two means differ (Welch's t-test), and by what factor (Fieller's interval). Both use the
 * same standard errors and freedom, so the interval leaves out 1 exactly when the test says so. */
#pragma once

struct sample {
    double count;
    double mean;
    double stddev;
};

/* Of this test, and of the others that give a row its verdict. */
struct significance {
    double p; /* two-sided; NaN if either side has under two values, or no deviation is known */
    /* The interval of a.mean / b.mean. NaN unless both are positive; `high` may be infinite. */
    double low;
    double high;
};

struct significance welch_test(struct sample a, struct sample b, double confidence);

/* The values of both together. */
struct sample sample_with(struct sample a, struct sample b);

/* What is left of `whole` when the values in `part` are taken out. */
struct sample sample_without(struct sample whole, struct sample part);
/* Its sum of squared deviations. Well below 0, it shows that `part` is no part of `whole`. */
double sample_spread_left(struct sample whole, struct sample part);

/* P(|T| > t) for Student's t, and the t at which that is `p`. */
double student_tails(double t, double freedom);
double student_critical(double p, double freedom);
