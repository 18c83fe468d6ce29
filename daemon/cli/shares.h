/* Whether one share is larger than another: Fisher's exact test. */
#pragma once

struct share {
    double hits;
    double trials;
};

/* The chance that `high` would have so many of the hits or more, were the two shares the same. It is 1 if `high` is
 * not the larger, and NaN if either has no trials. */
double share_excess_p(struct share low, struct share high);

/* The same for a difference in either direction. */
double share_test(struct share a, struct share b);
