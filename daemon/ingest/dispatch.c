#include "ingest/dispatch.h"

#include "engine/apply.h"
#include "engine/explaining.h"
#include "engine/health.h"
#include "engine/vllm.h"
#include "store/exemplars.h"
#include "store/histogram_bulk.h"

void dispatch_name_producer(struct feed *feed) {
    struct producer *producer = &feed->producer;
    struct recorder *recorder = feed->consumers->recorder;
    struct buffer text = {0};
    buffer_add_text(&text, producer->model->name ? producer->model->name : "producer");
    if (producer->labels && *producer->labels) {
        buffer_add_char(&text, '{');
        labels_render(producer->labels, &text);
        buffer_add_char(&text, '}');
    }
    if (producer->rank)
        buffer_printf(&text, " rank %u of %s", producer->rank->number, producer->engine->group);
    else if (producer->engine->group)
        buffer_printf(&text, " front end of %s", producer->engine->group);
    if (feed->name)
        recorder_retire_name(recorder, feed->name);
    feed->name = recorder_add_name(recorder, buffer_text(&text), producer->pid);
    feed->log.name = feed->name;
    producer->name_id = feed->name->id;
    buffer_free(&text);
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
    const char *subject = producer->model->name ? producer->model->name : producer->command;
    if (binding) {
        subject = (binding->kind == ENTRY_GAUGE ? binding->family : binding->series->family)->spec.name;
        binding->logged_loss = (uint8_t)loss;
    } else {
        feed->logged[loss] = true;
    }
    loss_count(loss, count, subject, producer->segment_name);
}

static void count_calls(struct feed *feed, enum loss loss, uint64_t calls) {
    if (loss)
        count_loss(feed, loss, calls, 0);
    else
        feed->producer.applied += calls;
}

static void apply_samples(struct feed *feed, const struct plain_sample *items, size_t count) {
    const struct binding *by_entry = feed->bindings.by_entry;
    uint64_t epoch = feed->producer.epoch;
    for (const struct plain_sample *item = items; item < items + count; item++) {
        if (item->is_increment)
            counter_add(by_entry[item->entry].series, item->value);
        else
            histogram_observe(by_entry[item->entry].histogram, item->value, 1, epoch);
    }
    feed->producer.applied += count;
}

static void apply_values(struct feed *feed, const struct event *event) {
    struct histogram *histogram = feed->bindings.by_entry[event->run.entry].histogram;
    histogram_observe_all(histogram, event->run.values, event->run.count, feed->producer.epoch);
    feed->producer.applied += event->run.count;
}

static void observe(struct feed *feed, const struct event *event) {
    if (event->sample.weight)
        histogram_observe(feed->bindings.by_entry[event->sample.entry].histogram, event->sample.value,
                          event->sample.weight, feed->producer.epoch);
    feed->producer.applied++;
}

static void add(struct feed *feed, const struct event *event) {
    counter_add(feed->bindings.by_entry[event->sample.entry].series, event->sample.value);
}

static void apply_exemplar(struct feed *feed, const struct exemplar_event *exemplar) {
    struct series *series = feed->bindings.by_entry[exemplar->entry].series;
    if (!series->holds || series == series->family->overflow || series->family->spec.type == TYPE_SUMMARY) {
        count_loss(feed, LOSS_EXEMPLAR_PLACE, 1, exemplar->entry);
        return;
    }
    struct exemplar_labels *labels = exemplar_labels_new(exemplar->labels);
    series_set_exemplar(series,
                        (struct exemplar){.value = exemplar->value, .unix_ns = exemplar->unix_ns, .labels = labels});
    exemplar_labels_drop(labels);
    if (exemplar->has_repaired_name)
        count_loss(feed, LOSS_REPAIRED_NAME, 1, exemplar->entry);
    if (exemplar->has_repaired_utf8)
        count_loss(feed, LOSS_REPAIRED_UTF8, 1, exemplar->entry);
}

static void apply_call(struct feed *feed, const struct event *event) {
    count_calls(feed, producer_apply(&feed->producer, event), 1);
}

static void apply_lost(struct feed *feed, const struct event *event) {
    count_loss(feed, event->loss, event->lost.count, event->lost.entry);
    health_note_loss(&feed->producer, event->loss);
    feed->producer.verdicts.may_have_lost |= LOSSES[event->loss].metric == METRIC_RECORDS_DROPPED;
    if (event->loss == LOSS_RING_FULL || event->loss == LOSS_RING_BUSY || event->loss == LOSS_NO_RING)
        explaining_note_drops(&feed->producer);
}

static void dispatch(struct feed *feed, const struct event *event) {
    struct producer *producer = &feed->producer;
    switch (event->kind) {
    case EVENT_ADD:
        add(feed, event);
        feed->producer.applied++;
        break;
    case EVENT_SAMPLE_RUN:
        apply_samples(feed, event->run.samples, event->run.count);
        break;
    case EVENT_VALUES:
        apply_values(feed, event);
        break;
    case EVENT_SPAN_RUN:
        timers_apply_spans(&feed->timers, feed->name, event->run.spans, event->run.count, event->thread_id);
        break;
    case EVENT_OBSERVE:
        observe(feed, event);
        break;
    case EVENT_EXEMPLAR:
        apply_exemplar(feed, &event->exemplar);
        break;
    case EVENT_SPAN:
        timers_apply_spans(&feed->timers, feed->name, &event->span, 1, event->thread_id);
        break;
    case EVENT_STEP:
        recorder_add_step(feed->bindings.recorder, feed->name, event, producer_batch(producer, event->step.start_ns));
        apply_call(feed, event);
        break;
    case EVENT_REQUEST_SCHEDULED:
    case EVENT_REQUEST_FIRST:
    case EVENT_REQUEST_RESUMED:
    case EVENT_REQUEST_RECEIVED:
        if (!event->loss && !producer->is_proxy)
            recorder_add_request_part(feed->bindings.recorder, feed->name, event);
        apply_call(feed, event);
        break;
    case EVENT_REQUEST_BEGIN:
    case EVENT_REQUEST_END:
        if (!event->loss && event->request.proxied)
            recorder_add_request_part(feed->bindings.recorder, feed->name, event);
        feed->request_calls++;
        apply_call(feed, event);
        break;
    case EVENT_REQUEST_OUTPUT:
        count_calls(feed, producer_apply(producer, event), event->output.calls);
        break;
    case EVENT_VERIFY:
        count_calls(feed, producer_apply(producer, event), event->verify.calls);
        break;
    case EVENT_TOKENS:
    case EVENT_DRAFT:
    case EVENT_TICK:
    case EVENT_PREFIX_LOOKUP:
    case EVENT_REQUEST_NAME:
    case EVENT_REQUEST_PROMPT:
    case EVENT_REQUEST_PREEMPTED:
    case EVENT_REQUEST_SENT:
    case EVENT_BATCH:
    case EVENT_ARRIVAL:
    case EVENT_CPU_WAIT:
    case EVENT_NAN_OUTPUTS:
        apply_call(feed, event);
        break;
    case EVENT_LOG:
        count_calls(feed, producer_log_write(&feed->log, event), 1);
        break;
    case EVENT_LOST:
        apply_lost(feed, event);
        break;
    case EVENT_SPILLED:
        feed->producer.applied += event->count;
        break;
    case EVENT_OPEN_TIMERS:
        timers_apply_open(&feed->timers, event);
        break;
    case EVENT_MEMBERSHIP:
        producer_apply(producer, event);
        dispatch_name_producer(feed);
        break;
    case EVENT_STATUS:
    case EVENT_UNJUDGED:
    case EVENT_TOTAL:
    case EVENT_OUTCOMES:
    case EVENT_OPEN_REQUESTS:
    case EVENT_DEVICE:
        producer_apply(producer, event);
        break;
    case EVENT_DUMP_REQUESTED:
        consumers_report(feed->consumers, producer, "requested");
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
    struct feed *feed = CONTAINER_OF(sink, struct feed, sink);
    vllm_note_metric(feed->producer.model, &definition->spec);
    return bindings_define(&feed->bindings, entry, definition, offer);
}

const struct event_sink DISPATCH_SINK = {handle, define};
