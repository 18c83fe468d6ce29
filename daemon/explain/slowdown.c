#include "explain/slowdown.h"

#include "explain/times.h"

#include <math.h>
#include <string.h>

/* A period has enough steps for its mean to be this exact, and these at least. */
#define PERIOD_ERROR 0.1
enum { FEWEST_STEPS = 3 };

/* One begins when half of the latest periods are 13% slower, and all but a few of them 4%. */
enum { PERIODS_TO_BEGIN = 20, PERIODS_EXCUSED = 4 };
#define SLOW 0.122
#define SLIGHTLY_SLOW 0.039

/* It ends when half of the latest are under 6% slower. */
enum { PERIODS_TO_END = 10 };
#define RECOVERED 0.058

#define SUSPECT 0.077
#define SUSPECT_NS (5 * NS_PER_SECOND)
#define ACCEPTED_AFTER_NS (3600 * NS_PER_SECOND)

uint16_t growth_phase(const struct growth *growth, const float *usual_shares) {
    float most_ns = 0;
    for (size_t i = 0; i < MOST_NAMES; i++)
        most_ns = growth->phase_ns[i] > most_ns ? growth->phase_ns[i] : most_ns;
    if (most_ns <= 0 || most_ns < growth->whole_ns / 2)
        return NOBODY;
    /* A phase grows with any inside it, and the innermost says most. */
    uint16_t phase = NOBODY;
    for (size_t i = 0; i < MOST_NAMES; i++)
        if (growth->phase_ns[i] >= 0.9F * most_ns &&
            (phase == NOBODY || (usual_shares && usual_shares[i] < usual_shares[phase])))
            phase = (uint16_t)i;
    return phase;
}

static void add_growth(struct growth *sum, const struct growth *growth) {
    sum->whole_ns += growth->whole_ns;
    for (size_t i = 0; i < MOST_NAMES; i++)
        sum->phase_ns[i] += growth->phase_ns[i];
}

/* The latest that has closed is 1 back. */
static const struct slowdown_period *period_back(const struct slowdown_watch *watch, size_t back) {
    return &watch->periods[(watch->closed_count - back) % SLOWDOWN_PERIODS];
}

static size_t kept_count(const struct slowdown_watch *watch) {
    return watch->closed_count < SLOWDOWN_PERIODS ? watch->closed_count : SLOWDOWN_PERIODS - 1;
}

static size_t count_above(const struct slowdown_watch *watch, size_t latest, double deviation) {
    size_t count = 0;
    for (size_t back = 1; back <= latest; back++)
        count += period_back(watch, back)->deviation > deviation;
    return count;
}

static double median(const struct slowdown_watch *watch, size_t latest) {
    double middle = INFINITY;
    for (size_t back = 1; back <= latest; back++)
        if (count_above(watch, latest, period_back(watch, back)->deviation) <= latest / 2)
            middle = lesser(middle, period_back(watch, back)->deviation);
    return middle;
}

/* How many of the latest periods lie on one side of half the shift: above it for a `side` of 1, below for -1. */
static size_t periods_since_change(const struct slowdown_watch *watch, double shift, double side) {
    size_t best = 1;
    double best_sum = 0;
    double sum = 0;
    for (size_t back = 1; back <= kept_count(watch); back++) {
        sum += side * (lesser(greater(period_back(watch, back)->deviation, 0), shift) - shift / 2);
        if (sum <= best_sum)
            continue;
        best = back;
        best_sum = sum;
    }
    return best;
}

static void measure(struct slowdown_watch *watch, const float *usual_shares) {
    struct growth growth = {0};
    size_t latest = 0;
    while (latest < kept_count(watch) &&
           !time_is_before(period_back(watch, latest + 1)->start_ns, watch->current.since_ns)) {
        latest++;
        add_growth(&growth, &period_back(watch, latest)->growth);
    }
    if (!latest)
        return;
    watch->current.ratio = exp(greater(median(watch, latest), RECOVERED));
    watch->current.phase = growth_phase(&growth, usual_shares);
}

static bool has_begun(const struct slowdown_watch *watch) {
    return watch->closed_count >= PERIODS_TO_BEGIN && period_back(watch, 1)->deviation > SLOW &&
           count_above(watch, PERIODS_TO_BEGIN, SLOW) > PERIODS_TO_BEGIN / 2 &&
           count_above(watch, PERIODS_TO_BEGIN, SLIGHTLY_SLOW) >= PERIODS_TO_BEGIN - PERIODS_EXCUSED;
}

static void begin(struct slowdown_watch *watch) {
    double shift = median(watch, PERIODS_TO_BEGIN);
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

static void follow(struct slowdown_watch *watch, const float *usual_shares) {
    double shift = log(watch->current.ratio);
    if (count_above(watch, PERIODS_TO_END, RECOVERED) < PERIODS_TO_END / 2) {
        end(watch, period_back(watch, periods_since_change(watch, shift, -1))->start_ns);
        return;
    }
    bool is_still_slow = count_above(watch, 2, shift / 2) || count_above(watch, PERIODS_TO_END, SLOW) == PERIODS_TO_END;
    if (is_still_slow)
        measure(watch, usual_shares);
    watch->shift = is_still_slow ? log(watch->current.ratio) : 0;
}

void slowdown_add(struct slowdown_watch *watch, const struct compared_step *step) {
    struct slowdown_period *open = &watch->periods[watch->closed_count % SLOWDOWN_PERIODS];
    if (!open->step_count)
        open->start_ns = step->start_ns;
    open->step_count++;
    open->deviation += step->deviation;
    add_growth(&open->growth, step->growth);
    double needed = greater(step->spread * step->spread / (PERIOD_ERROR * PERIOD_ERROR), FEWEST_STEPS);
    if (open->step_count < needed || time_is_before(step->end_ns, open->start_ns + NS_PER_SECOND))
        return;
    open->deviation /= open->step_count;
    watch->closed_count++;
    watch->periods[watch->closed_count % SLOWDOWN_PERIODS] = (struct slowdown_period){0};
    bool is_suspect = watch->closed_count >= 2 && count_above(watch, 2, SUSPECT) == 2;
    watch->suspect_until_ns = is_suspect ? step->end_ns + SUSPECT_NS : 0;
    if (!watch->is_on && has_begun(watch))
        begin(watch);
    if (watch->is_on)
        follow(watch, step->usual_shares);
}

bool slowdown_is_suspected(const struct slowdown_watch *watch, uint64_t time_ns) {
    return watch->suspect_until_ns && time_is_before(time_ns, watch->suspect_until_ns);
}

bool slowdown_accept_if_old(struct slowdown_watch *watch, uint64_t time_ns) {
    if (!watch->is_on || time_is_before(time_ns, watch->current.since_ns + ACCEPTED_AFTER_NS))
        return false;
    end(watch, time_ns);
    return true;
}
