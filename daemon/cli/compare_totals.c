/* A later snapshot's totals may include an earlier one's, which would hide most of a change. They do within one run of
 * a daemon, unless the model was forgotten meanwhile, and across a restart that kept its state. */
#include "cli/comparison.h"
#include "cli/figures.h"
#include "cli/subject.h"

/* The last 60 s cover at least the first of these, and at most the second. */
enum { SHORTEST_WINDOW_SECONDS = 55, WINDOW_SECONDS = 60 };

/* Deviations have six digits. */
#define ROUNDING 1e-4
/* A larger share of lost records could tilt a mean or hide a tail. */
#define MOST_LOST 0.01

struct snapshots {
    struct results *earlier, *later;
    bool is_one_run;
    bool is_since_start; /* and not the last 60 s, which have nothing to take out */
    bool has_kept_state; /* across a restart */
    bool shares_any;
    bool is_unsure;
};

static bool is_same_time(double a, double b) {
    return fabs(a - b) < 1e-4;
}

/* A phase can be forgotten by itself, and come back. */
static bool has_begun_again(const struct measurement *later, const struct measurement *earlier) {
    return !isnan(later->created + earlier->created) && !is_same_time(later->created, earlier->created);
}

static bool could_include(const struct outline *whole, const struct outline *part) {
    struct sample all = whole->sample;
    if (!(part->sample.count > 0))
        return true;
    if (all.count < part->sample.count || whole->max < part->max)
        return false;
    if (all.count == part->sample.count)
        return fabs(all.mean - part->sample.mean) <= fabs(all.mean) * ROUNDING;
    double slack = ROUNDING * all.count * (pow(all.stddev, 2) + 1e-12 * pow(all.mean, 2));
    return !(sample_spread_left(all, part->sample) < -slack);
}

/* What two separate runs would hardly show: the same longest time, or a spread that is mostly the step from one mean to
 * the other. Or else a young daemon has the earlier count among its samples that are older than it is. */
static bool shows_inclusion(const struct snapshots *snapshots, const struct measurement *later,
                            const struct measurement *earlier) {
    struct sample all = later->whole.sample;
    struct sample part = earlier->whole.sample;
    if (!(part.count > 1) || strcmp(later->unit, "s") != 0)
        return false;
    if (snapshots->later->time - snapshots->later->daemon_start < SHORTEST_WINDOW_SECONDS)
        return all.count - later->recent_count >= part.count;
    if (later->whole.max == earlier->whole.max)
        return true;
    double within = pow(part.stddev, 2) * (part.count - 1) + sample_spread_left(all, part);
    return all.count > part.count && within < pow(all.stddev, 2) * (all.count - 1) / 2;
}

struct evidence {
    bool is_possible, is_shown;
};

static struct evidence weigh(const struct snapshots *snapshots, const struct subject *later,
                             const struct subject *earlier) {
    struct evidence evidence = {.is_possible = true};
    for (enum total total = 0; total < TOTAL_FIRST_SPANNED; total++)
        evidence.is_possible &= !(later->totals[total] < earlier->totals[total]);
    json_t *names = measurements_by_name(later);
    ARRAY_EACH(struct measurement, old, earlier->measurements) {
        const struct measurement *new = measurement_find(later, names, old->name);
        if (!snapshots->is_since_start || !new || has_begun_again(new, old))
            continue;
        evidence.is_possible &= could_include(&new->whole, &old->whole);
        evidence.is_shown |= shows_inclusion(snapshots, new, old);
    }
    json_decref(names);
    return evidence;
}

static bool shares_totals(struct snapshots *snapshots, const struct subject *later, const struct subject *earlier) {
    struct evidence evidence = weigh(snapshots, later, earlier);
    if (!evidence.is_possible)
        return false;
    if (!isnan(later->created) && !isnan(earlier->created))
        return is_same_time(later->created, earlier->created);
    if (snapshots->is_one_run)
        return true;
    /* Otherwise one daemon must have followed the other. */
    if (!(snapshots->earlier->time <= snapshots->later->daemon_start + 1))
        return false;
    if (!isnan(later->created))
        return later->created < fmin(snapshots->later->daemon_start, snapshots->earlier->time + 1);
    if (later->kind == SUBJECT_SERIES &&
        json_at(json_array_get(json_at(snapshots->later->root, "models"), 0), "created_unix_seconds"))
        return snapshots->has_kept_state;
    bool is_young = snapshots->later->time - snapshots->later->daemon_start < SHORTEST_WINDOW_SECONDS;
    snapshots->is_unsure |= snapshots->is_since_start && !evidence.is_shown && !is_young && subject_is_active(earlier);
    return evidence.is_shown;
}

static void subtract_measurements(struct subject *later, const struct subject *earlier) {
    json_t *names = measurements_by_name(later);
    ARRAY_EACH(struct measurement, old, earlier->measurements) {
        struct measurement *new = measurement_find(later, names, old->name);
        if (!new || has_begun_again(new, old))
            continue;
        new->removed = old->whole;
        new->sample = sample_without(new->whole.sample, old->whole.sample);
    }
    json_decref(names);
}

static void subtract(const struct snapshots *snapshots, struct subject *later, const struct subject *earlier) {
    enum total end = snapshots->is_since_start ? TOTAL_FIRST_MOMENTARY : TOTAL_FIRST_SPANNED;
    for (enum total total = 0; total < end; total++)
        if (earlier->totals[total] > 0)
            later->totals[total] -= earlier->totals[total];
    if (!snapshots->is_since_start)
        return;
    subtract_measurements(later, earlier);
    /* The later rate's window reaches back before the earlier snapshot. */
    double seconds = snapshots->later->time - snapshots->earlier->time;
    if (snapshots->is_one_run && seconds < WINDOW_SECONDS) {
        later->token_rate = seconds > 0 ? later->totals[TOTAL_TOKENS] / seconds : NAN;
        later->rate_seconds = seconds;
    }
}

/* Models come before series, which go by what the models show. */
static void subtract_all(struct snapshots *snapshots) {
    json_t *titles = subjects_by_title(snapshots->earlier);
    ARRAY_EACH(struct subject, later, snapshots->later->subjects) {
        struct subject *earlier = subject_find(snapshots->earlier, titles, (int)later->kind, later->title);
        if (!earlier || !shares_totals(snapshots, later, earlier))
            continue;
        subtract(snapshots, later, earlier);
        later->shares_totals = true;
        earlier->shares_totals = true;
        snapshots->shares_any = true;
        snapshots->has_kept_state = !snapshots->is_one_run;
    }
    json_decref(titles);
}

static void check_losses(struct comparison *comparison, const struct snapshots *snapshots) {
    struct record_counts *later = &snapshots->later->records;
    struct record_counts earlier = snapshots->earlier->records;
    if ((snapshots->is_one_run || snapshots->has_kept_state) && later->applied >= earlier.applied &&
        later->dropped >= earlier.dropped && later->invalid >= earlier.invalid)
        *later = (struct record_counts){later->applied - earlier.applied, later->dropped - earlier.dropped,
                                        later->invalid - earlier.invalid};
    double invalid[SIDES];
    for (enum side side = 0; side < SIDES; side++) {
        struct record_counts records = comparison->results[side].records;
        double all = records.applied + records.dropped + records.invalid;
        invalid[side] = records.invalid / all;
        if (records.dropped / all > MOST_LOST)
            buffer_printf(&comparison->doubts, "%s of the records %s were dropped\n",
                          figure_percent(records.dropped / all), side == BEFORE ? "before" : "after");
    }
    if (invalid[AFTER] > fmax(invalid[BEFORE], 0) + MOST_LOST)
        buffer_printf(&comparison->doubts, "%s of the records after were invalid\n", figure_percent(invalid[AFTER]));
}

static const char *note(const struct snapshots *snapshots) {
    if (snapshots->is_unsure)
        return "These snapshots do not say whether the later includes the earlier's totals. If the daemon restarted "
               "with --state-dir, use --span last_60s.\n";
    if (!snapshots->shares_any)
        return "";
    if (!snapshots->is_since_start)
        return "A snapshot has outcomes and NaN outputs only since its start, so the later one counts those that came "
               "between the two.\n";
    if (snapshots->is_one_run)
        return "Both snapshots are from one run of the daemon, so the later one counts only the samples taken between "
               "them.\n";
    return "The daemon kept its totals over a restart, so the later snapshot counts only the samples taken between "
           "the two.\n";
}

void compare_separate_totals(struct comparison *comparison) {
    struct results *results = comparison->results;
    enum side later = results[AFTER].time >= results[BEFORE].time ? AFTER : BEFORE;
    struct snapshots snapshots = {.earlier = &results[!later],
                                  .later = &results[later],
                                  .is_one_run = results[BEFORE].daemon_start == results[AFTER].daemon_start,
                                  .is_since_start = comparison->arguments->span == SPAN_SINCE_START};
    double seconds = snapshots.later->time - snapshots.earlier->time;
    if (isnan(seconds) || json_equal(results[BEFORE].root, results[AFTER].root))
        return;
    subtract_all(&snapshots);
    check_losses(comparison, &snapshots);
    buffer_add_text(&comparison->notes, note(&snapshots));
    comparison->shares_totals = snapshots.shares_any;
    if (!snapshots.is_since_start && snapshots.is_one_run && snapshots.shares_any && seconds < SHORTEST_WINDOW_SECONDS)
        buffer_printf(&comparison->doubts, "the snapshots are %s apart, so their last 60 s overlap\n",
                      figure_seconds(seconds));
}
