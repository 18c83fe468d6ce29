#include "explain/slowdown.h"

#include <math.h>
#include <string.h>

enum { FEWEST_STEPS = 3 };

/* One begins when so many of the latest periods are 10% slower, and this many standard errors. */
enum { PERIODS_TO_BEGIN = 18, SPARE_PERIODS = 2 };
#define LEAST_SHIFT 0.095
#define ERRORS_TO_BEGIN 4.0

/* A machine's speed also wanders, which no number of periods averages out. This is its variance for each of theirs. */
#define WANDERING 0.05

/* A step's baseline shares its error with about one in so many others. */
#define BANDS_IN_USE 8

/* It ends when so many periods or more have less than a third of it, by this many standard errors. */
enum { PERIODS_TO_END = 8 };
#define ERRORS_TO_END 1.0

/* A period that lies further than this many deviations from its neighbours' median counts as only so far. */
#define FURTHEST 2.0

enum { NOISE_MEMORY = 40 };
#define ACCEPTED_AFTER_NS 3600e9

/* The latest that has closed is 1 back. */
static const struct slowdown_period *period_back(const struct slowdown_watch *watch, size_t back) {
    return &watch->periods[(watch->closed_count - back) % SLOWDOWN_PERIODS];
}

static size_t kept_count(const struct slowdown_watch *watch) {
    return watch->closed_count < SLOWDOWN_PERIODS ? watch->closed_count : SLOWDOWN_PERIODS - 1;
}

static double median(const struct slowdown_watch *watch, size_t latest) {
    double sorted[SLOWDOWN_PERIODS] = {0};
    for (size_t count = 0; count < latest; count++) {
        double deviation = period_back(watch, count + 1)->deviation;
        size_t at = count;
        for (; at && sorted[at - 1] > deviation; at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = deviation;
    }
    return sorted[(latest - 1) / 2];
}

/* What some of the latest periods come to. */
struct level {
    double shift, error;
    double weakest; /* the least shift of its three thirds */
};

static struct level level_of(const struct slowdown_watch *watch, size_t latest) {
    double middle = median(watch, latest);
    double reach = FURTHEST * watch->noise;
    double thirds[3] = {0};
    double counts[3] = {0};
    double baseline_variance = 0;
    for (size_t back = 1; back <= latest; back++) {
        const struct slowdown_period *period = period_back(watch, back);
        size_t third = 3 * (back - 1) / latest;
        thirds[third] += period->deviation > middle + 2 * reach
                             ? middle
                             : lesser(greater(period->deviation, middle - reach), middle + reach);
        counts[third]++;
        baseline_variance += period->baseline_variance / (double)latest;
    }
    double variance = watch->noise * watch->noise * (1 / (double)latest + WANDERING) + baseline_variance / BANDS_IN_USE;
    struct level level = {(thirds[0] + thirds[1] + thirds[2]) / (double)latest, sqrt(variance), INFINITY};
    for (size_t third = 0; third < 3 && counts[third] > 0; third++)
        level.weakest = lesser(level.weakest, thirds[third] / counts[third]);
    return level;
}

static double mean(const struct slowdown_watch *watch, size_t first_back, size_t last_back) {
    double sum = 0;
    for (size_t back = first_back; back <= last_back; back++)
        sum += period_back(watch, back)->deviation;
    return sum / (double)(last_back - first_back + 1);
}

/* How many of the latest periods lie on one side of half the shift: above it for a `side` of 1, below for -1. */
static size_t periods_since_change(const struct slowdown_watch *watch, double shift, double side) {
    size_t best = 1;
    double best_sum = 0;
    double sum = 0;
    for (size_t back = 1; back <= kept_count(watch); back++) {
        sum += side *
               (lesser(greater(period_back(watch, back)->deviation, -watch->noise), shift + watch->noise) - shift / 2);
        if (sum <= best_sum)
            continue;
        best = back;
        best_sum = sum;
    }
    return best;
}

static void measure(struct slowdown_watch *watch) {
    struct growth growth = {0};
    size_t latest = 0;
    while (latest < kept_count(watch) &&
           !time_is_before(period_back(watch, latest + 1)->start_ns, watch->current.since_ns)) {
        latest++;
        growth_add(&growth, &period_back(watch, latest)->growth);
    }
    if (!latest)
        return;
    watch->current.ratio = exp(greater(level_of(watch, latest).shift, LEAST_SHIFT));
    watch->current.phase = growth_phase(&growth);
}

/* A machine's own ups and downs touch all phases alike. So one that has grown beside the others, in nearly every
 * period, is surer than the steps' lengths are. */
static bool has_one_phase_grown(const struct slowdown_watch *watch, size_t latest) {
    for (size_t phase = 0; phase < MOST_NAMES; phase++) {
        size_t grown = 0;
        for (size_t back = 1; back <= latest; back++)
            grown += growth_beyond_the_rest(&period_back(watch, back)->growth, phase) >= LEAST_SHIFT;
        if (grown + SPARE_PERIODS >= latest)
            return true;
    }
    return false;
}

/* The shift of a slowdown that has begun, or 0. */
static double find_shift(const struct slowdown_watch *watch) {
    for (size_t latest = PERIODS_TO_BEGIN; latest <= kept_count(watch); latest += 3) {
        if (mean(watch, 1, latest) < LEAST_SHIFT)
            continue;
        struct level level = level_of(watch, latest);
        if (level.shift < LEAST_SHIFT)
            continue;
        /* Or the periods before a burst would be outweighed by it. */
        double earliest = mean(watch, latest - 2, latest) + watch->noise;
        bool is_throughout = lesser(level.weakest, earliest) > level.shift / 3;
        if ((is_throughout && level.shift >= ERRORS_TO_BEGIN * level.error) || has_one_phase_grown(watch, latest))
            return level.shift;
    }
    return 0;
}

static void begin(struct slowdown_watch *watch, double shift) {
    uint64_t since_ns = period_back(watch, periods_since_change(watch, shift, 1))->start_ns;
    watch->current = (struct slowdown){.since_ns = since_ns, .ratio = exp(shift), .phase = NOBODY};
    watch->is_on = true;
    watch->begun_count++;
}

/* The periods go too, or they would begin it again. */
static void end(struct slowdown_watch *watch, uint64_t until_ns) {
    if (watch->past_count == PAST_SLOWDOWNS)
        memmove(watch->past, watch->past + 1, --watch->past_count * sizeof *watch->past);
    watch->current.until_ns = until_ns;
    watch->past[watch->past_count++] = watch->current;
    watch->is_on = false;
    watch->shift = 0;
    watch->closed_count = 0;
    watch->periods[0] = (struct slowdown_period){0};
}

static bool has_fallen(const struct slowdown_watch *watch, size_t latest, double errors) {
    return mean(watch, 1, latest) + errors * watch->noise / sqrt((double)latest) < log(watch->current.ratio) / 3;
}

/* What seems over is no longer blamed, though it ends only once that is sure. */
static void follow(struct slowdown_watch *watch) {
    for (size_t latest = PERIODS_TO_END; latest <= kept_count(watch); latest += PERIODS_TO_END) {
        bool seems_over = has_fallen(watch, latest, ERRORS_TO_END) && mean(watch, 1, latest) < LEAST_SHIFT;
        if (seems_over && !has_one_phase_grown(watch, latest)) {
            end(watch, period_back(watch, periods_since_change(watch, log(watch->current.ratio), -1))->start_ns);
            return;
        }
    }
    bool is_still_slow = !has_fallen(watch, 1, 2) || mean(watch, 1, PERIODS_TO_END) - mean(watch, 1, 1) < LEAST_SHIFT;
    if (is_still_slow)
        measure(watch);
    watch->shift = is_still_slow ? log(watch->current.ratio) : 0;
}

/* From the differences between neighbours, which a shift hardly touches. */
static void learn_noise(struct slowdown_watch *watch) {
    const double sigmas_in_mean_difference = 1.128;
    double noise =
        fabs(period_back(watch, 1)->deviation - period_back(watch, 2)->deviation) / sigmas_in_mean_difference;
    if (watch->noise_count >= PERIODS_TO_END)
        noise = lesser(noise, 3 * watch->noise + 0.01);
    watch->noise_count += watch->noise_count < NOISE_MEMORY;
    watch->noise += (noise - watch->noise) / watch->noise_count;
}

static void close_period(struct slowdown_watch *watch) {
    watch->closed_count++;
    watch->periods[watch->closed_count % SLOWDOWN_PERIODS] = (struct slowdown_period){0};
    if (watch->closed_count >= 2)
        learn_noise(watch);
    double shift = watch->is_on ? 0 : find_shift(watch);
    if (shift > 0)
        begin(watch, shift);
    if (watch->is_on)
        follow(watch);
}

void slowdown_add(struct slowdown_watch *watch, const struct compared_step *step) {
    struct slowdown_period *open = &watch->periods[watch->closed_count % SLOWDOWN_PERIODS];
    if (!open->step_count)
        open->start_ns = step->start_ns;
    open->step_count++;
    open->weight += step->weight;
    open->deviation += step->weight * step->deviation;
    open->baseline_variance += step->weight * step->baseline_variance;
    growth_add(&open->growth, step->growth);
    if (open->step_count < FEWEST_STEPS || time_is_before(step->end_ns, open->start_ns + NS_PER_SECOND))
        return;
    open->deviation /= open->weight;
    open->baseline_variance /= open->weight;
    close_period(watch);
}

bool slowdown_accept_if_old(struct slowdown_watch *watch, struct interval step) {
    watch->slowed_ns = watch->is_on ? watch->slowed_ns + interval_length(step) : 0;
    if (watch->slowed_ns < ACCEPTED_AFTER_NS)
        return false;
    watch->current.was_accepted = true;
    end(watch, step.to_ns);
    return true;
}
