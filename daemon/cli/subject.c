#include "cli/subject.h"

#include "base/alloc.h"
#include "cli/equal_batches.h"
#include "cli/styled.h"
#include "cli/tail_ranks.h"

#include <math.h>

void subject_clear_figures(struct subject *subject) {
    for (enum total total = 0; total < TOTAL_COUNT; total++)
        subject->totals[total] = NAN;
    subject->token_rate = NAN;
    subject->rate_seconds = NAN;
    subject->oldest_open_seconds = NAN;
    subject->kv_usage_peak = NAN;
    subject->created = NAN;
}

static const char *title_key(int kind, const char *title) {
    return textf("%d%s", kind, title);
}

json_t *subjects_by_title(const struct results *results) {
    json_t *titles = json_object();
    json_int_t place = 0;
    ARRAY_EACH(struct subject, subject, results->subjects)
        json_object_set_new_nocheck(titles, title_key((int)subject->kind, subject->title), json_integer(place++));
    return titles;
}

struct subject *subject_find(const struct results *results, const json_t *titles, int kind, const char *title) {
    const json_t *place = json_object_get(titles, title_key(kind, title));
    return place ? ARRAY_ITEMS(struct subject, results->subjects) + json_integer_value(place) : NULL;
}

json_t *measurements_by_name(const struct subject *subject) {
    json_t *names = json_object();
    json_t *repeats = json_object();
    json_int_t place = 0;
    ARRAY_EACH(struct measurement, measurement, subject->measurements) {
        const char *name = measurement->name;
        json_int_t repeat = json_integer_value(json_object_get(repeats, name));
        do {
            repeat++;
            name = repeat > 1 ? textf("%s (%" JSON_INTEGER_FORMAT ")", measurement->name, repeat) : name;
        } while (json_object_get(names, name));
        json_object_set_new_nocheck(repeats, measurement->name, json_integer(repeat));
        json_object_set_new_nocheck(names, name, json_integer(place++));
    }
    json_decref(repeats);
    return names;
}

struct measurement *measurement_find(const struct subject *subject, const json_t *names, const char *name) {
    const json_t *place = json_object_get(names, name);
    return place ? ARRAY_ITEMS(struct measurement, subject->measurements) + json_integer_value(place) : NULL;
}

const struct measurement *subject_measurement(const struct subject *subject, const char *name) {
    ARRAY_EACH(struct measurement, measurement, subject->measurements)
        if (strcmp(measurement->name, name) == 0)
            return measurement;
    return NULL;
}

struct sample subject_sample(const struct subject *subject, const char *name) {
    const struct measurement *measurement = subject_measurement(subject, name);
    return measurement ? measurement->sample : (struct sample){0, NAN, NAN};
}

bool subject_is_active(const struct subject *subject) {
    static const enum total SIGNS[] = {TOTAL_ENDED, TOTAL_TOKENS, TOTAL_DRAFTED, TOTAL_OPEN, TOTAL_STALLS};
    for (size_t i = 0; i < COUNT_OF(SIGNS); i++)
        if (subject->totals[SIGNS[i]] > 0)
            return true;
    ARRAY_EACH(struct measurement, measurement, subject->measurements)
        if (measurement->sample.count > 0 && measurement->goal != GOAL_NONE)
            return true;
    return subject->kind != SUBJECT_MODEL && subject->measurements.size &&
           (subject->kind == SUBJECT_BENCHMARKS ||
            ARRAY_ITEMS(struct measurement, subject->measurements)->sample.count > 0);
}

static double sum_of_known(double a, double b) {
    return isnan(a) || isnan(b) ? fmax(a, b) : a + b;
}

/* Quantiles do not add up, so the outline keeps only the largest sample. */
static void pool_measurement(struct measurement *pool, const struct measurement *member) {
    pool->sample = sample_with(pool->sample, member->sample);
    pool->whole = (struct outline){pool->sample, NAN, NAN, NAN, fmax(pool->whole.max, member->whole.max), 0};
    pool->removed = (struct outline){0};
    buffer_add(&pool->bins, member->bins.bytes, member->bins.size);
    bins_sort(&pool->bins);
}

static void pool_measurements(struct subject *pool, const struct subject *member) {
    json_t *names = measurements_by_name(pool);
    ARRAY_EACH(struct measurement, measurement, member->measurements) {
        struct measurement *same = measurement_find(pool, names, measurement->name);
        if (same) {
            pool_measurement(same, measurement);
            continue;
        }
        struct measurement *copy = ARRAY_APPEND(struct measurement, pool->measurements);
        *copy = *measurement;
        copy->bins = (struct buffer){0};
        buffer_add(&copy->bins, measurement->bins.bytes, measurement->bins.size);
    }
    json_decref(names);
}

/* A snapshot's rates are of one moment, and add up. History's may follow one another, so theirs is a replica's. */
static void pool_figures(struct subject *pool, const struct subject *member) {
    for (enum total total = 0; total < TOTAL_COUNT; total++)
        pool->totals[total] = sum_of_known(pool->totals[total], member->totals[total]);
    if (isnan(pool->totals[TOTAL_LIVE_SECONDS]))
        pool->token_rate = sum_of_known(pool->token_rate, member->token_rate);
    else
        pool->token_rate = pool->totals[TOTAL_TOKENS] / pool->totals[TOTAL_LIVE_SECONDS];
    pool->rate_seconds = fmax(pool->rate_seconds, member->rate_seconds);
    pool->oldest_open_seconds = fmax(pool->oldest_open_seconds, member->oldest_open_seconds);
    pool->kv_usage_peak = fmax(pool->kv_usage_peak, member->kv_usage_peak);
    pool->is_live |= member->is_live;
    pool->is_recent |= member->is_recent;
}

void subject_pool(struct subject *pool, const struct subject *member) {
    if (pool->title) {
        pool_figures(pool, member);
    } else {
        *pool = *member;
        pool->measurements = (struct buffer){0};
        pool->batches = (struct buffer){0};
    }
    pool_measurements(pool, member);
    batches_pool(&pool->batches, &member->batches);
}

void subject_free(struct subject *subject) {
    ARRAY_EACH(struct measurement, measurement, subject->measurements)
        buffer_free(&measurement->bins);
    buffer_free(&subject->measurements);
    buffer_free(&subject->batches);
}
