#include "explain/baseline.h"

#include "base/clock.h"

#include <math.h>

#define COPIED_EVERY_NS (10 * NS_PER_SECOND)

/* Steps of one second are much alike, so a band must have been seen in several. */
enum { FEWEST_SECONDS = 2 };

/* Further than this from its band's centre, a step's cost rests too much on the fit. */
#define SAME_BATCH 1.4

void baseline_advance(struct baseline *baseline, const struct costs *costs, uint64_t time_ns) {
    if (baseline->copied_ns && time_is_before(time_ns, baseline->copied_ns + COPIED_EVERY_NS))
        return;
    baseline->copied_ns = time_ns;
    costs_free(&baseline->copies[0]);
    memmove(baseline->copies, baseline->copies + 1, (BASELINE_COPIES - 1) * sizeof *costs);
    baseline->copies[BASELINE_COPIES - 1] = costs_copy(costs);
}

void baseline_restore(struct baseline *baseline, struct costs *costs) {
    costs_free(costs);
    *costs = costs_copy(&baseline->copies[0]);
    for (size_t i = 1; i < BASELINE_COPIES; i++) {
        costs_free(&baseline->copies[i]);
        baseline->copies[i] = costs_copy(costs);
    }
}

bool baseline_compare(const struct baseline *baseline, const struct work *work, double ns, struct comparison *found) {
    found->estimate = costs_estimate(&baseline->copies[0], work);
    const struct cost_band *band = found->estimate.band;
    if (!found->estimate.is_known || band->seconds_seen < FEWEST_SECONDS)
        return false;
    double usual_ns = found->estimate.ns;
    if (usual_ns > band->ns * SAME_BATCH || usual_ns * SAME_BATCH < band->ns)
        return false;
    found->deviation = log(ns / usual_ns);
    found->relative_variance = 1.0 / band->step_count + 0.5 / band->seconds_seen;
    return true;
}

void baseline_free(struct baseline *baseline) {
    for (size_t i = 0; i < BASELINE_COPIES; i++)
        costs_free(&baseline->copies[i]);
    baseline->copied_ns = 0;
}
