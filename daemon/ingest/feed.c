#include "ingest/feed.h"

#include "engine/engine.h"
#include "engine/producer.h"

/* A producer whose dictionary keeps us long gets a sixth of the loop at most. */
#define LONG_REPEAT_NS (2 * NS_PER_MS)
enum { REST_PER_REPEAT = 5 };

static void report(const struct feed *feed, const char *reason) {
    const struct consumers *consumers = feed->consumers;
    if (consumers->on_incident)
        consumers->on_incident(consumers->incident_data, &feed->producer, reason);
}

/* `entry` is 0 for calls that name no series. */
__attribute__((cold)) static void count_loss(struct feed *feed, enum loss loss, uint64_t count, entry_id entry) {
    struct producer *producer = &feed->producer;
    struct binding *binding = entry ? &feed->bindings.by_entry[entry] : NULL;
    if (LOSSES[loss].metric == METRIC_RECORDS_DROPPED)
        producer->dropped += count;
    if (LOSSES[loss].metric == METRIC_RECORDS_INVALID)
        producer->invalid += count;
    /* Asking the log whether a subject is new costs far more than a record does. */
    if (binding ? binding->logged_loss == loss : feed->logged[loss]) {
        loss_count_again(loss, count);
        return;
    }
    const char *subject = producer->engine.model->name ? producer->engine.model->name : producer->command;
    if (binding) {
        subject = (binding->kind == ENTRY_GAUGE ? binding->family : binding->series->family)->spec.name;
        binding->logged_loss = (uint8_t)loss;
    } else {
        feed->logged[loss] = true;
    }
    loss_count(loss, count, subject, producer->segment_name);
}

static void count_call(struct feed *feed, enum loss loss) {
    if (loss)
        count_loss(feed, loss, 1, 0);
    else
        feed->producer.applied++;
}

static void apply_samples(struct feed *feed, const struct plain_sample *items, size_t count) {
    const struct binding *by_entry = feed->bindings.by_entry;
    uint64_t epoch = feed->producer.engine.epoch;
    for (const struct plain_sample *item = items; item < items + count; item++) {
        if (item->is_increment)
            counter_add(by_entry[item->entry].series, item->value);
        else
            histogram_observe(by_entry[item->entry].histogram, item->value, 1, epoch);
    }
    feed->producer.applied += count;
}

static void observe(struct feed *feed, const struct event *event) {
    if (event->sample.weight)
        histogram_observe(feed->bindings.by_entry[event->sample.entry].histogram, event->sample.value,
                          event->sample.weight, feed->producer.engine.epoch);
    feed->producer.applied++;
}

static void apply_spans(struct feed *feed, const struct plain_span *items, size_t count, uint32_t thread_id) {
    struct recorder *recorder = feed->bindings.recorder;
    uint64_t epoch = feed->producer.engine.epoch;
    for (const struct plain_span *item = items; item < items + count; item++) {
        struct binding *binding = &feed->bindings.by_entry[item->entry];
        histogram_observe(binding->series->histogram, ns_to_seconds(item->end_ns - item->start_ns), 1, epoch);
        struct recorded_name *name = binding->name ? binding->name : bindings_name_span(&feed->bindings, binding);
        enum span_kind kind = binding->kind == ENTRY_PHASE ? SPAN_PHASE : SPAN_LANE;
        recorder_add_named_span(recorder, feed->name, thread_id, kind, item->start_ns, item->end_ns, name);
    }
    feed->producer.applied += count;
}

static void add(struct feed *feed, const struct event *event) {
    counter_add(feed->bindings.by_entry[event->sample.entry].series, event->sample.value);
}

static void note_status(struct feed *feed, const struct event *event) {
    feed->producer.level = event->status.level;
    feed->producer.ring_count = event->status.ring_count;
    feed->is_recording = event->status.is_recording;
    engine_apply(&feed->producer.engine, event);
}

static void dispatch(struct feed *feed, const struct event *event) {
    struct engine *engine = &feed->producer.engine;
    switch (event->kind) {
    case EVENT_ADD:
        add(feed, event);
        feed->producer.applied++;
        break;
    case EVENT_SAMPLE_RUN:
        apply_samples(feed, event->run.samples, event->run.count);
        break;
    case EVENT_SPAN_RUN:
        apply_spans(feed, event->run.spans, event->run.count, event->thread_id);
        break;
    case EVENT_OBSERVE:
        observe(feed, event);
        break;
    case EVENT_SPAN:
        apply_spans(feed, &event->span, 1, event->thread_id);
        break;
    case EVENT_STEP:
    case EVENT_REQUEST_SCHEDULED:
    case EVENT_REQUEST_FIRST:
    case EVENT_REQUEST_END:
        if (!event->loss)
            recorder_apply(feed->bindings.recorder, feed->name, event);
        /* fall through */
    case EVENT_TOKENS:
    case EVENT_VERIFY:
    case EVENT_DRAFT:
    case EVENT_TICK:
    case EVENT_PREFIX_LOOKUP:
    case EVENT_REQUEST_BEGIN:
    case EVENT_REQUEST_OUTPUT:
        count_call(feed, event->loss);
        engine_apply(engine, event);
        break;
    case EVENT_LOG:
        count_call(feed, producer_log_write(&feed->log, event));
        break;
    case EVENT_LOST:
        count_loss(feed, event->loss, event->lost.count, event->lost.entry);
        break;
    case EVENT_SPILLED:
        feed->producer.applied += event->count;
        break;
    case EVENT_STATUS:
        note_status(feed, event);
        break;
    case EVENT_TOTAL:
    case EVENT_OUTCOMES:
    case EVENT_OPEN_REQUESTS:
    case EVENT_DEVICE:
        engine_apply(engine, event);
        break;
    case EVENT_DUMP_REQUESTED:
        report(feed, "requested");
        break;
    case EVENT_COUNTER_CELL:
        add(feed, event);
        break;
    case EVENT_GAUGES:
        bindings_set_gauges(&feed->bindings, event->run.gauges, event->run.count, feed->reader);
        break;
    case EVENT_ENTRY_REMOVED:
        bindings_remove(&feed->bindings, event->entry);
        break;
    case EVENT_ENTRY_CLOSED:
        bindings_close(&feed->bindings, event->entry);
        break;
    }
}

static void handle(struct event_sink *sink, const struct event *events, size_t count) {
    struct feed *feed = CONTAINER_OF(sink, struct feed, sink);
    uint64_t span_count = feed->bindings.recorder->span_count;
    for (const struct event *event = events; event < events + count; event++)
        dispatch(feed, event);
    recorder_end_batch(feed->bindings.recorder, feed->name, span_count);
}

static enum loss define(struct event_sink *sink, entry_id entry, struct definition *definition, enum offer offer) {
    return bindings_define(&CONTAINER_OF(sink, struct feed, sink)->bindings, entry, definition, offer);
}

static void take_name(struct feed *feed) {
    const char *model_name = feed->producer.engine.model->name;
    feed->name = recorder_add_name(feed->consumers->recorder, model_name ? model_name : "producer", feed->producer.pid);
    feed->log.name = feed->name;
}

void feed_start(struct feed *feed, struct reader *reader, struct consumers *consumers) {
    const struct segment_facts *facts = reader_facts(reader);
    struct producer *producer = &feed->producer;
    uint64_t now_ns = monotonic_ns();
    *feed = (struct feed){
        .sink = {handle, define},
        .bindings = {.store = consumers->models->store, .recorder = consumers->recorder, .producer = producer},
        .producer = {.pid = facts->pid,
                     .ring_bytes = facts->ring_bytes,
                     .level = facts->level,
                     .command = facts->command,
                     .segment_name = facts->file_name,
                     .labels = facts->labels},
        .reader = reader,
        .consumers = consumers,
        /* What waits in an old segment, or in one that an earlier daemon has been draining, counts since
         * start. It would make a false spike in the last 60 s. */
        .has_old_backlog = facts->was_drained || now_ns - facts->opened_ns > WINDOW_NS,
    };
    producer_join(producer, consumers->models, facts->model_name, feed->has_old_backlog ? now_ns : facts->opened_ns);
    feed->log = (struct producer_log){
        .producer = producer, .recorder = consumers->recorder, .rate = (double)consumers->log_rate};
    take_name(feed);
}

static bool may_have_name(const struct feed *feed) {
    return feed->bindings.has_refusals && feed->vacancies != store_vacancies(feed->bindings.store);
}

static bool may_have_room(const struct feed *feed) {
    return feed->releases != store_releases(feed->bindings.store);
}

static bool may_have_model(const struct feed *feed) {
    return feed->producer.engine.lacks_own_model && feed->model_releases != feed->consumers->models->releases;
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
    if (has_new_model) {
        recorder_retire_name(feed->consumers->recorder, feed->name);
        take_name(feed);
    }
    if (has_new_model || (may_have_room(feed) && feed->bindings.has_folded))
        bindings_begin_rebinding(&feed->bindings, has_new_model);
    feed->releases = store_releases(feed->bindings.store);
    feed->model_releases = feed->consumers->models->releases;
}

double feed_begin_pass(struct feed *feed, enum pass pass, bool has_ended) {
    struct bindings *bindings = &feed->bindings;
    unsigned options = pass >= PASS_COMPLETE && !has_ended ? PASS_WITH_GAUGES : 0;
    if (pass >= PASS_HEALTH && !has_ended)
        look_for_room(feed);
    if (may_have_name(feed))
        options |= PASS_WITH_RETRIES;
    feed->vacancies = store_vacancies(bindings->store);
    feed->pass = pass;
    feed->pass_began_ns = monotonic_ns();
    feed->is_last_pass = has_ended;
    bindings->last_old_id = store_last_id(bindings->store);
    bindings->may_evict = pass == PASS_EVICTING;
    if (pass >= PASS_COMPLETE) {
        bindings->wants_to_evict = false;
        bindings->has_unserved = false;
    }
    return reader_begin_pass(feed->reader, options);
}

static bool read_some(struct feed *feed, uint64_t now_ns) {
    struct producer *producer = &feed->producer;
    uint64_t applied = producer->applied;
    uint64_t lost = producer->dropped + producer->invalid;
    producer->engine.now_ns = now_ns;
    producer->engine.epoch = feed->has_old_backlog ? EPOCH_LONG_AGO : epoch_at(now_ns);
    bool finished = reader_step(feed->reader, &feed->sink);
    counter_add(feed->consumers->records, (double)(producer->applied - applied));
    if (!feed->is_recording || producer->applied != applied || producer->dropped + producer->invalid != lost)
        producer->active_ns = now_ns;
    return finished;
}

enum feed_progress feed_step(struct feed *feed, uint64_t now_ns) {
    if (!feed->is_closing) {
        if (!bindings_rebind_some(&feed->bindings, feed->reader) || !read_some(feed, now_ns))
            return FEED_BUSY;
        feed->is_closing = feed->is_last_pass || reader_damage(feed->reader);
    }
    if (feed->is_closing)
        return bindings_close_some(&feed->bindings) ? FEED_FINISHED : FEED_BUSY;

    uint64_t repeat_ns = reader_repeat_ns(feed->reader);
    feed->rest_until_ns = repeat_ns > LONG_REPEAT_NS ? now_ns + REST_PER_REPEAT * repeat_ns : 0;
    /* As of when it looked, or a daemon that was itself paused since would take the producer for stalled. */
    if (feed->pass >= PASS_HEALTH && producer_check_stall(&feed->producer, feed->pass_began_ns))
        report(feed, "stalled");
    feed->has_old_backlog = false;
    feed->pass = PASS_NONE;
    return FEED_PASS_FINISHED;
}

enum producer_exit feed_conclude(struct feed *feed) {
    struct engine *engine = &feed->producer.engine;
    if (reader_damage(feed->reader))
        return EXIT_SET_ASIDE;
    if (engine->open_requests)
        engine_apply(engine,
                     &(struct event){.kind = EVENT_OUTCOMES, .outcomes = {OUTCOME_ABANDONED, engine->open_requests}});
    if (reader_was_closed(feed->reader))
        return EXIT_CLOSED;
    report(feed, "died");
    return EXIT_DIED;
}

void feed_stop(struct feed *feed) {
    while (!bindings_close_some(&feed->bindings))
        continue;
    recorder_retire_name(feed->consumers->recorder, feed->name);
    producer_leave(&feed->producer);
}
