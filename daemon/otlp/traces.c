#include "otlp/traces.h"

#include "base/least.h"
#include "otlp/spans.h"

/* A batch is encoded in one turn of the loop. */
enum { BATCH_BYTES = 256 << 10, LEGS_CHECK_MS = 1000 };

struct queued {
    struct kept_request item;
    size_t span_count;
    struct queued *prev, *next;
};

static const struct otlp_settings *settings_of(const struct trace_export *export) {
    return export->sampling.settings;
}

static struct queued **queue_for(struct trace_export *export, enum keep_reason reason) {
    return reason < KEPT_BY_CALLER ? &export->notable : &export->ordinary;
}

static struct queued **first_queue(struct trace_export *export) {
    return export->notable ? &export->notable : &export->ordinary;
}

static void dequeue(struct trace_export *export, struct queued *queued) {
    struct queued **queue = queue_for(export, queued->item.reason);
    assert(*queue);
    DL_DELETE(*queue, queued);
    export->queued_spans -= queued->span_count;
    explained_drop(queued->item.request);
    free(queued);
}

static void send_batch(struct trace_export *export) {
    const struct otlp_settings *settings = settings_of(export);
    struct buffer items = {0};
    uint64_t count = 0;
    struct queued **queue = first_queue(export);
    for (; *queue && items.size < BATCH_BYTES; dequeue(export, *queue)) {
        const struct queued *queued = *queue;
        size_t more = spans_count(queued->item.request);
        if (count && count + more > settings->max_batch_spans)
            break;
        spans_write(&items, queued->item.request, queued->item.reason, export->models->settings);
        count += more;
    }
    export->is_due &= export->queued_spans != 0;
    uint64_t allowed_ns = settings->routes[SIGNAL_TRACES].export_ms * NS_PER_MS;
    /* They go first, so with a deadline an outage would lose just the requests that matter most. */
    courier_send(&export->courier, &items, count,
                 queue == &export->notable ? NO_DEADLINE : monotonic_ns() + allowed_ns);
}

static bool has_batch(const struct trace_export *export) {
    const struct otlp_settings *settings = settings_of(export);
    /* A queue that waited to be full would have no room for the next request. */
    uint64_t enough = least(settings->max_batch_spans, settings->max_queued_spans / 2);
    return export->queued_spans && (export->is_due || export->queued_spans >= enough);
}

static void on_batch(uv_idle_t *batcher) {
    struct trace_export *export = batcher->data;
    uv_idle_stop(batcher);
    if (courier_is_ready(&export->courier) && has_batch(export))
        send_batch(export);
}

static void consider_batch(struct trace_export *export) {
    if (courier_is_ready(&export->courier) && has_batch(export))
        uv_idle_start(&export->batcher, on_batch);
}

static void on_ready(struct courier *courier) {
    consider_batch(CONTAINER_OF(courier, struct trace_export, courier));
}

static void on_batch_timer(uv_timer_t *timer) {
    struct trace_export *export = timer->data;
    export->is_due = export->queued_spans != 0;
    consider_batch(export);
}

static bool make_room(struct trace_export *export, enum keep_reason reason, size_t span_count) {
    uint64_t most = settings_of(export)->max_queued_spans;
    while (export->queued_spans + span_count > most && reason < KEPT_BY_CALLER && export->ordinary) {
        loss_count(LOSS_OTLP_SPANS_QUEUE, export->ordinary->span_count, NULL, NULL);
        dequeue(export, export->ordinary);
    }
    return export->queued_spans + span_count <= most;
}

static void enqueue(struct trace_export *export, struct kept_request item) {
    if (item.reason == NOT_KEPT)
        return;
    size_t span_count = spans_count(item.request);
    if (!make_room(export, item.reason, span_count)) {
        loss_count(LOSS_OTLP_SPANS_QUEUE, span_count, NULL, NULL);
        return;
    }
    spans_give_ids(item.request);
    struct queued *queued = alloc_zeroed(sizeof *queued);
    struct queued **queue = queue_for(export, item.reason);
    *queued = (struct queued){.item = {explained_keep(item.request), item.reason}, .span_count = span_count};
    DL_APPEND(*queue, queued);
    export->queued_spans += span_count;
    if (!uv_is_active((uv_handle_t *)&export->batch_timer))
        uv_timer_start(&export->batch_timer, on_batch_timer, settings_of(export)->routes[SIGNAL_TRACES].period_ms, 0);
    consider_batch(export);
}

static void on_legs_timer(uv_timer_t *timer);

static void enqueue_due_legs(struct trace_export *export, uint64_t now_ns) {
    struct kept_request item;
    while (legs_take_unreceived(&export->legs, now_ns, &item)) {
        enqueue(export, item);
        explained_drop(item.request);
    }
    while (legs_take_joined(&export->legs, now_ns, &item)) {
        item.reason = sampling_judge_again(&export->sampling, item.request, item.reason);
        enqueue(export, item);
        explained_drop(item.request);
    }
    if (legs_are_waiting(&export->legs) && !uv_is_active((uv_handle_t *)&export->legs_timer))
        uv_timer_start(&export->legs_timer, on_legs_timer, LEGS_CHECK_MS, 0);
}

static void on_legs_timer(uv_timer_t *timer) {
    enqueue_due_legs(timer->data, monotonic_ns());
}

static void on_explained(struct request_watcher *watcher, const struct model *model, struct explained *request) {
    struct trace_export *export = CONTAINER_OF(watcher, struct trace_export, watcher);
    struct kept_request item = {request, sampling_judge(&export->sampling, model, request)};
    if (request->ending == ENDING_SENT)
        legs_add_sent(&export->legs, item);
    else if (request->milestones.sent_ns)
        legs_add_unjoined(&export->legs, item);
    else
        enqueue(export, item);
    if (legs_are_waiting(&export->legs))
        enqueue_due_legs(export, monotonic_ns());
}

static void on_received(struct request_watcher *watcher, uint64_t begin_ns, uint64_t sent_ns) {
    struct trace_export *export = CONTAINER_OF(watcher, struct trace_export, watcher);
    legs_add_receipt(&export->legs, begin_ns, sent_ns);
    enqueue_due_legs(export, monotonic_ns());
}

void trace_export_start(struct trace_export *export, struct otlp_context *context, struct models *models) {
    uv_loop_t *loop = context->transfers.timer.loop;
    *export = (struct trace_export){
        .watcher = {on_explained, on_received}, .models = models, .sampling.settings = context->settings};
    courier_start(&export->courier, context, SIGNAL_TRACES, on_ready);
    uv_timer_init(loop, &export->batch_timer);
    uv_timer_init(loop, &export->legs_timer);
    uv_idle_init(loop, &export->batcher);
    export->batch_timer.data = export;
    export->legs_timer.data = export;
    export->batcher.data = export;
    models->watcher = &export->watcher;
}

void trace_export_hurry(struct trace_export *export) {
    export->models->watcher = NULL;
    enqueue_due_legs(export, UINT64_MAX);
    courier_hurry(&export->courier);
    on_batch_timer(&export->batch_timer);
}

bool trace_export_is_done(const struct trace_export *export) {
    return !export->queued_spans && !export->courier.item_count;
}

void trace_export_stop(struct trace_export *export) {
    courier_count_late(&export->courier, export->queued_spans);
    while (*first_queue(export))
        dequeue(export, *first_queue(export));
    courier_stop(&export->courier);
    sampling_free(&export->sampling);
    uv_close((uv_handle_t *)&export->batch_timer, NULL);
    uv_close((uv_handle_t *)&export->legs_timer, NULL);
    uv_close((uv_handle_t *)&export->batcher, NULL);
}
