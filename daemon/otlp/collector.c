#include "otlp/collector.h"

#include "base/least.h"
#include "engine/genai.h"
#include "store/store.h"

/* After this, a reader takes a gauge for stale by itself. */
#define STALE_AFTER_NS (300 * NS_PER_SECOND)

/* It has a reference to its series. */
struct reported {
    const struct series *series;
    uint64_t round, unix_ns;
    uint64_t gone_since_ns; /* of a gauge whose going has been reported, and may not have arrived */
    struct amounts totals;  /* of one that goes as deltas */
    UT_hash_handle hh;
};

static bool goes_as_deltas(const struct collector *collector, const struct series *series) {
    enum metric_type type = series->family->spec.type;
    return otlp_sends_deltas(collector->settings) && (type == TYPE_COUNTER || type == TYPE_HISTOGRAM);
}

static enum point_kind kind_of(const struct collector *collector, const struct point *point) {
    static const enum point_kind KINDS[] = {
        [TYPE_COUNTER] = POINT_SUM, [TYPE_GAUGE] = POINT_GAUGE, [TYPE_SUMMARY] = POINT_SUMMARY};
    const struct family_spec *spec = &point->series->family->spec;
    if (spec->type != TYPE_HISTOGRAM)
        return KINDS[spec->type];
    int wanted = collector->settings->aggregation;
    if (wanted == AGGREGATION_UNSET)
        wanted = genai_has_name(spec->name) ? AGGREGATION_EXPLICIT : AGGREGATION_EXPONENTIAL;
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
    reported->gone_since_ns = 0;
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

/* A start that moves says that the total was reset, so after the clock is set back it moves only once. */
static uint64_t start_unix_ns(struct collector *collector, const struct series *series, uint64_t now_unix_ns) {
    uint64_t start_ns = created_unix_ns(series);
    if (series->id <= collector->set_back_last_id)
        start_ns = least(start_ns, collector->set_back_unix_ns);
    if (start_ns < now_unix_ns)
        return start_ns;
    collector->set_back_unix_ns = now_unix_ns - 1;
    collector->set_back_last_id = store_last_id(collector->store);
    return collector->set_back_unix_ns;
}

/* The caller frees its amounts. */
static struct point take_point(struct collector *collector, const struct series *series) {
    struct point point = {.series = series, .unix_ns = clock_ns(CLOCK_REALTIME), .amounts = amounts_of(series)};
    point.kind = kind_of(collector, &point);
    point.start_unix_ns = start_unix_ns(collector, series, point.unix_ns);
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

/* It says so in each round until one has arrived. Returns false once it need say so no more. */
static bool report_gone_gauge(const struct collector *collector, struct reported *reported, point_taker *take,
                              void *data) {
    uint64_t since_ns = reported->gone_since_ns;
    bool is_known = since_ns && (collector->has_last_round_arrived || monotonic_ns() - since_ns > STALE_AFTER_NS);
    if (is_known || find_successor(collector, reported->series))
        return false;
    take(data, &(struct point){reported->series, POINT_GAUGE, .unix_ns = clock_ns(CLOCK_REALTIME), .is_gone = true});
    reported->gone_since_ns = since_ns ? since_ns : monotonic_ns();
    return true;
}

static void report_last_delta(struct collector *collector, const struct series *series, point_taker *take, void *data) {
    struct point point = take_point(collector, series);
    /* So that its time does not overlap that of the next. */
    const struct series *successor = find_successor(collector, series);
    uint64_t replaced_ns = successor ? created_unix_ns(successor) : 0;
    if (replaced_ns > point.start_unix_ns)
        point.unix_ns = least(point.unix_ns, replaced_ns);
    /* What was folded is reported by the overflow series. */
    if (!series->was_folded && (point.amounts.value || point.amounts.samples.moments.count))
        take(data, &point);
    amounts_free(&point.amounts);
}

static void check_next(struct collector *collector, point_taker *take, void *data) {
    struct reported *reported = collector->unchecked;
    collector->unchecked = reported->hh.next;
    if (reported->round == collector->round)
        return;
    if (reported->series->family->spec.type != TYPE_GAUGE)
        report_last_delta(collector, reported->series, take, data);
    else if (report_gone_gauge(collector, reported, take, data))
        return;
    assert(collector->reported);
    HASH_DEL(collector->reported, reported);
    free_reported(reported);
}

void collector_step(struct collector *collector, point_taker *take, void *data) {
    if (!collector->cursor.store) {
        check_next(collector, take, data);
        return;
    }
    const struct series *series = cursor_next_series(&collector->cursor);
    if (series) {
        struct point point = take_point(collector, series);
        take(data, &point);
        amounts_free(&point.amounts);
    } else if (!cursor_next_family(&collector->cursor)) {
        cursor_close(&collector->cursor);
        collector->unchecked = collector->reported;
    }
}

void collector_begin_round(struct collector *collector, bool has_last_round_arrived) {
    collector->has_last_round_arrived = has_last_round_arrived;
    collector->round++;
    cursor_open(&collector->cursor, collector->store);
}

static void ignore(void *data, const struct point *point) {
    (void)data;
    (void)point;
}

void collector_start(struct collector *collector, const struct otlp_settings *settings, const struct store *store) {
    *collector = (struct collector){.settings = settings, .store = store};
    if (!otlp_sends_deltas(settings))
        return;
    collector_begin_round(collector, true);
    while (collector_has_more(collector))
        collector_step(collector, ignore, NULL);
}

void collector_stop(struct collector *collector) {
    if (collector->cursor.store)
        cursor_close(&collector->cursor);
    HASH_FREE_ALL(struct reported, collector->reported, free_reported);
}
