#include "ingest/feed.h"

#include "engine/apply.h"
#include "engine/arrivals.h"
#include "engine/engines.h"
#include "engine/explaining.h"
#include "engine/health.h"
#include "engine/incidents.h"
#include "engine/models.h"
#include "engine/producers.h"
#include "engine/request_events.h"
#include "engine/requests.h"
#include "ingest/dispatch.h"
#include "recorder/request_spans.h"

/* A producer whose dictionary keeps us long gets a sixth of the loop at most. */
#define LONG_REPEAT_NS (2 * NS_PER_MS)
enum { REST_PER_REPEAT = 5 };

/* A pass through a long backlog keeps this many closed requests at most, and as many settled ones. The
 * recorder gets this many of the requests that a producer abandons. */
enum { MOST_CLOSED = 4096, SETTLED_AT_ONCE = 512, MOST_ABANDONED = 4096 };

static void note_old_backlog(struct feed *feed, uint64_t now_ns) {
    feed->has_old_backlog = true;
    model_restart_rates(feed->producer.model, now_ns);
}

void feed_start(struct feed *feed, struct reader *reader, struct consumers *consumers) {
    const struct segment_facts *facts = reader_facts(reader);
    struct producer *producer = &feed->producer;
    uint64_t now_ns = monotonic_ns();
    *feed = (struct feed){
        .sink = DISPATCH_SINK,
        .bindings = {.store = consumers->models->store, .recorder = consumers->recorder, .producer = producer},
        .producer = {.pid = facts->pid,
                     .opened_ns = facts->opened_ns,
                     .was_known = facts->was_drained,
                     .ring_bytes = facts->ring_bytes,
                     .level = facts->level,
                     .command = facts->command,
                     .segment_name = facts->file_name,
                     .labels = facts->labels,
                     .reports_progress = facts->reports_progress},
        .timers = {producer, &feed->bindings, {.entry = (entry_id)facts->notes.last_phase_entry}},
        .pass_began_ns = now_ns,
        .reader = reader,
        .consumers = consumers,
    };
    producer_join(producer, consumers->models, facts->model_name, &facts->notes);
    /* What waits in an old segment, or in one that an earlier daemon has been draining, counts since
     * start. It would make a false spike in the last 60 s. */
    if (facts->was_drained || now_ns - facts->opened_ns > WINDOW_NS)
        note_old_backlog(feed, now_ns);
    else
        feed->has_old_backlog = !model_admit_backlog(producer->model, facts->opened_ns);
    feed->log = (struct producer_log){
        .producer = producer, .recorder = consumers->recorder, .rate = (double)consumers->log_rate};
    dispatch_name_producer(feed);
}

static bool may_have_name(const struct feed *feed) {
    return feed->bindings.has_refusals && feed->vacancies != store_vacancies(feed->bindings.store);
}

static bool may_have_room(const struct feed *feed) {
    return feed->releases != store_releases(feed->bindings.store);
}

static bool may_have_model(const struct feed *feed) {
    return feed->producer.lacks_own_model && feed->model_releases != feed->consumers->models->releases;
}

bool feed_can_retry(const struct feed *feed) {
    const struct bindings *bindings = &feed->bindings;
    return may_have_name(feed) || may_have_model(feed) ||
           (may_have_room(feed) && (bindings->has_folded || bindings->has_unserved));
}

/* What was folded while others were live gets its own place once they have ended. */
static void look_for_room(struct feed *feed) {
    bool has_new_model =
        may_have_model(feed) && producer_move_to_own_model(&feed->producer, reader_facts(feed->reader)->model_name);
    if (has_new_model)
        dispatch_name_producer(feed);
    if (has_new_model || (may_have_room(feed) && feed->bindings.has_folded))
        bindings_begin_rebinding(&feed->bindings, has_new_model);
    feed->releases = store_releases(feed->bindings.store);
    feed->model_releases = feed->consumers->models->releases;
}

double feed_begin_pass(struct feed *feed, enum pass pass, bool has_ended) {
    struct bindings *bindings = &feed->bindings;
    unsigned options = pass >= PASS_COMPLETE && !has_ended ? PASS_WITH_GAUGES : 0;
    uint64_t now_ns = monotonic_ns();
    if (pass >= PASS_HEALTH || has_ended)
        options |= PASS_WITH_TIMERS;
    if (pass >= PASS_HEALTH && !has_ended)
        look_for_room(feed);
    if (now_ns - feed->pass_began_ns > WINDOW_NS) /* the daemon has been suspended */
        note_old_backlog(feed, now_ns);
    feed->producer.verdicts.may_have_lost |= has_ended;
    if (may_have_name(feed))
        options |= PASS_WITH_RETRIES;
    feed->vacancies = store_vacancies(bindings->store);
    feed->pass = pass;
    feed->pass_began_ns = now_ns;
    feed->producer.has_ended = has_ended;
    feed->producer.has_been_seen_live |= !has_ended;
    bindings->last_old_id = store_last_id(bindings->store);
    bindings->may_evict = pass == PASS_EVICTING;
    if (pass >= PASS_COMPLETE) {
        bindings->wants_to_evict = false;
        bindings->has_unserved = false;
    }
    return reader_begin_pass(feed->reader, options);
}

static uint64_t calls_made(const struct producer *producer) {
    return producer->applied + producer->dropped + producer->invalid;
}

/* A client of protocol 1.0 has nothing but its own series to show progress with. */
static void note_calls(struct producer *producer, uint64_t calls, uint64_t request_calls) {
    if (calls || !producer->is_recording)
        producer->active_ns = producer->now_ns;
    if (request_calls)
        producer->arrival_ns = producer->now_ns;
    if (calls > request_calls && !producer->reports_progress)
        health_note_progress(producer);
}

static bool read_some(struct feed *feed, uint64_t now_ns) {
    struct producer *producer = &feed->producer;
    uint64_t applied = producer->applied;
    uint64_t calls = calls_made(producer);
    producer->now_ns = now_ns;
    producer->epoch = feed->has_old_backlog ? EPOCH_LONG_AGO : epoch_at(now_ns);
    feed->request_calls = 0;
    /* Its rank may have come free, as when it was found before its predecessor had been let go. */
    bool may_join = feed->pass >= PASS_HEALTH || !producer->looked_ns;
    if (may_join && engines_try_again(producer))
        dispatch_name_producer(feed);
    bool finished = reader_step(feed->reader, &feed->sink);
    counter_add(feed->consumers->records, (double)(producer->applied - applied));
    note_calls(producer, calls_made(producer) - calls, feed->request_calls);
    return finished;
}

static void record_spans(struct feed *feed, struct buffer *spans) {
    struct recorder *recorder = feed->consumers->recorder;
    uint64_t span_count = recorder->span_count;
    recorder_add_spans(recorder, (const struct timed_span *)(void *)spans->bytes,
                       spans->size / sizeof(struct timed_span));
    recorder_end_batch(recorder, feed->name, span_count);
    buffer_free(spans);
}

/* Gives the recorder some of the requests that have closed. Returns whether no more than `most` are left. */
static bool settle_some(struct feed *feed, size_t most) {
    struct producer *producer = &feed->producer;
    const struct request_table *table = &producer->requests;
    if (table->counts[REQUEST_CLOSED] <= most)
        return true;
    struct buffer spans = {0};
    for (int settled = 0; settled != SETTLED_AT_ONCE && table->counts[REQUEST_CLOSED] > most; settled++) {
        struct request *request = requests_settle_next(producer);
        request_event_settled(producer, request);
        request_spans_add(&spans, producer, request);
    }
    record_spans(feed, &spans);
    requests_trim(producer, MOST_CLOSED);
    return table->counts[REQUEST_CLOSED] <= most;
}

/* Returns false if there was no need. */
static bool catch_up_explanations(struct feed *feed) {
    struct engine *engine = feed->producer.engine;
    if (!explaining_is_behind(engine))
        return false;
    for (struct stage *stage = engine->stages; stage && !engine->gathering; stage = stage->next)
        arrivals_assess(engine, stage, feed->producer.now_ns);
    explaining_catch_up(engine);
    return true;
}

/* While its entries are still bound, and so have names. */
static void record_what_was_open(struct feed *feed) {
    struct buffer spans = {0};
    requests_survey(&feed->producer, feed->producer.now_ns);
    request_spans_add_open(&spans, &feed->producer, feed->producer.now_ns, true, MOST_ABANDONED);
    record_spans(feed, &spans);
    timers_keep_open_names(&feed->timers);
}

static void finish_pass(struct feed *feed, uint64_t now_ns) {
    struct producer *producer = &feed->producer;
    uint64_t repeat_ns = reader_repeat_ns(feed->reader);
    feed->rest_until_ns = repeat_ns > LONG_REPEAT_NS ? now_ns + REST_PER_REPEAT * repeat_ns : 0;
    if (feed->pass >= PASS_HEALTH) {
        requests_survey(producer, now_ns);
        if (health_note_look(producer, feed->pass_began_ns))
            consumers_judge(feed->consumers, producer->engine);
    }
    struct notes notes = health_notes(producer);
    notes.last_phase_entry = feed->timers.last_phase.entry;
    reader_leave_notes(feed->reader, &notes);
    feed->has_old_backlog = false;
    feed->pass = PASS_NONE;
}

enum feed_progress feed_step(struct feed *feed, uint64_t now_ns) {
    if (catch_up_explanations(feed))
        return FEED_BUSY;
    if (!feed->is_closing) {
        if (!bindings_rebind_some(&feed->bindings, feed->reader) || !settle_some(feed, MOST_CLOSED) ||
            !read_some(feed, now_ns) || !settle_some(feed, 0) || !requests_sweep(&feed->producer))
            return FEED_BUSY;
        feed->is_closing = feed->producer.has_ended || reader_damage(feed->reader);
        if (feed->is_closing && !reader_damage(feed->reader))
            record_what_was_open(feed);
    }
    if (feed->is_closing && !reader_damage(feed->reader) &&
        !explaining_abandon_some(&feed->producer, &feed->abandoning))
        return FEED_BUSY;
    if (feed->is_closing)
        return bindings_close_some(&feed->bindings) ? FEED_FINISHED : FEED_BUSY;
    finish_pass(feed, now_ns);
    return FEED_PASS_FINISHED;
}

/* An idle worker that ends with _exit is no incident, and its dump could evict that of a real one. */
static bool was_busy(const struct producer *producer) {
    const struct activity *activity = &producer->activity;
    return producer->open_requests || activity->step_since_ns || activity->phase.name || activity->pause.name ||
           health_has_work(producer->engine);
}

enum producer_exit feed_conclude(struct feed *feed) {
    struct producer *producer = &feed->producer;
    if (reader_damage(feed->reader))
        return EXIT_SET_ASIDE;
    if (producer->open_requests)
        producer_apply(producer, &(struct event){.kind = EVENT_OUTCOMES,
                                                 .outcomes = {OUTCOME_ABANDONED, producer->open_requests}});
    producer->has_died = !reader_was_closed(feed->reader);
    bool died_at_work = producer->has_died && was_busy(producer);
    incidents_note_end(producer, died_at_work);
    if (died_at_work)
        consumers_report(feed->consumers, producer, "died");
    return producer->has_died ? EXIT_DIED : EXIT_CLOSED;
}

void feed_stop(struct feed *feed) {
    while (!bindings_close_some(&feed->bindings))
        continue;
    recorder_retire_name(feed->consumers->recorder, feed->name);
    producer_leave(&feed->producer);
}
