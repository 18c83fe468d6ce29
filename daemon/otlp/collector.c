#include "otlp/collector.h"

#include "base/least.h"
#include "engine/genai.h"

/* It has a reference to its series. */
struct reported {
    const struct series *series;
    uint64_t round, unix_ns;
    struct amounts totals; /* of one that goes as deltas */
    UT_hash_handle hh;
};

static bool goes_as_deltas(const struct collector *collector, const struct series *series) {
    enum metric_type type = series->family->spec.type;
    return collector->settings->temporality != TEMPORALITY_CUMULATIVE &&
           (type == TYPE_COUNTER || type == TYPE_HISTOGRAM);
}

static enum point_kind kind_of(const struct collector *collector, const struct point *point) {
    static const enum point_kind KINDS[] = {
        [TYPE_COUNTER] = POINT_SUM, [TYPE_GAUGE] = POINT_GAUGE, [TYPE_SUMMARY] = POINT_SUMMARY};
    const struct family_spec *spec = &point->series->family->spec;
    if (spec->type != TYPE_HISTOGRAM)
        return KINDS[spec->type];
    int wanted = collector->settings->aggregation;
    if (wanted == AGGREGATION_UNSET)
        wanted = genai_metric_in_otlp(spec->name) ? AGGREGATION_EXPLICIT : AGGREGATION_EXPONENTIAL;
    bool is_exponential = wanted == AGGREGATION_EXPONENTIAL && distribution_is_complete(&point->amounts.samples);
    return is_exponential ? POINT_EXPONENTIAL : POINT_EXPLICIT;
}

static struct reported *find_or_add(struct collector *collector, const struct series *series) {
    struct reported *reported;
    HASH_FIND_PTR(collector->reported, &series, reported);
    if (!reported) {
        reported = alloc_zeroed(sizeof *reported);
        reported->series = series;
        series_reference(series);
        HASH_ADD_PTR(collector->reported, series, reported);
    }
    reported->round = collector->round;
    return reported;
}

static void free_reported(struct reported *reported) {
    series_unreference(reported->series);
    amounts_free(&reported->totals);
    free(reported);
}

/* Each delta starts where the one before it ended. If the clock has been set back, it starts anew. */
static void make_delta(struct reported *reported, struct point *point) {
    struct amounts totals = point->amounts;
    uint64_t since_ns = reported->unix_ns ? reported->unix_ns : point->start_unix_ns;
    point->is_delta = true;
    point->start_unix_ns = least(since_ns, point->unix_ns - 1);
    point->amounts = amounts_between(point->series, &reported->totals, &totals);
    amounts_free(&reported->totals);
    reported->totals = totals;
    reported->unix_ns = point->unix_ns;
}

static uint64_t created_unix_ns(const struct series *series) {
    return (uint64_t)(series->created_unix_seconds * 1e9);
}

/* The caller frees its amounts. */
static struct point take_point(struct collector *collector, const struct series *series) {
    struct point point = {.series = series, .unix_ns = clock_ns(CLOCK_REALTIME), .amounts = amounts_of(series)};
    point.kind = kind_of(collector, &point);
    point.start_unix_ns = least(created_unix_ns(series), point.unix_ns - 1);
    if (goes_as_deltas(collector, series))
        make_delta(find_or_add(collector, series), &point);
    else if (point.kind == POINT_GAUGE)
        find_or_add(collector, series);
    return point;
}

/* The series that now shows under its name and labels, or NULL. */
static const struct series *find_successor(const struct collector *collector, const struct series *series) {
    const struct family *family = store_find_family(collector->store, series->family->spec.name);
    const struct series *other = family ? family_find_series(family, series->labels) : NULL;
    return other && series_is_present(other) ? other : NULL;
}

/* Of a series that has gone. Returns false if there is nothing more to say of it. */
static bool take_last_point(struct collector *collector, const struct series *series, struct point *point) {
    if (series->family->spec.type == TYPE_GAUGE) {
        *point = (struct point){series, POINT_GAUGE, .unix_ns = clock_ns(CLOCK_REALTIME), .is_gone = true};
        return !find_successor(collector, series);
    }
    *point = take_point(collector, series);
    /* So that its time does not overlap that of the next. */
    const struct series *successor = find_successor(collector, series);
    uint64_t replaced_ns = successor ? created_unix_ns(successor) : 0;
    if (replaced_ns > point->start_unix_ns)
        point->unix_ns = least(point->unix_ns, replaced_ns);
    /* What was folded is reported by the overflow series. */
    return !series->was_folded && (point->amounts.value || point->amounts.samples.moments.count);
}

static void check_next(struct collector *collector, void (*on_point)(void *data, const struct point *point),
                       void *data) {
    struct reported *reported = collector->unchecked;
    collector->unchecked = reported->hh.next;
    if (reported->round == collector->round)
        return;
    struct point point;
    if (take_last_point(collector, reported->series, &point))
        on_point(data, &point);
    amounts_free(&point.amounts);
    assert(collector->reported);
    HASH_DEL(collector->reported, reported);
    free_reported(reported);
}

void collector_step(struct collector *collector, void (*on_point)(void *data, const struct point *point), void *data) {
    if (!collector->cursor.store) {
        check_next(collector, on_point, data);
        return;
    }
    const struct series *series = cursor_next_series(&collector->cursor);
    if (series) {
        struct point point = take_point(collector, series);
        on_point(data, &point);
        amounts_free(&point.amounts);
    } else if (!cursor_next_family(&collector->cursor)) {
        cursor_close(&collector->cursor);
        collector->unchecked = collector->reported;
    }
}

void collector_begin_round(struct collector *collector) {
    collector->round++;
    cursor_open(&collector->cursor, collector->store);
}

static void ignore(void *data, const struct point *point) {
    (void)data;
    (void)point;
}

void collector_start(struct collector *collector, const struct otlp_settings *settings, const struct store *store) {
    *collector = (struct collector){.settings = settings, .store = store};
    if (settings->temporality == TEMPORALITY_CUMULATIVE)
        return;
    collector_begin_round(collector);
    while (collector_has_more(collector))
        collector_step(collector, ignore, NULL);
}

void collector_stop(struct collector *collector) {
    if (collector->cursor.store)
        cursor_close(&collector->cursor);
    HASH_FREE_ALL(struct reported, collector->reported, free_reported);
}
