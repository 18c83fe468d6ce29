#include "recorder/recorder.h"

#include <inttypes.h>

/* Logged events have an eighth of the memory, so that the flow of spans does not wash them out. The
 * names of producers that have ended have as much. */
enum { SHARE = 8 };

struct recorder *recorder_new(const struct recorder_settings *settings, struct buffer *error) {
    size_t share_bytes = settings->memory_bytes / SHARE;
    struct span_pool spans;
    if (!span_pool_init(&spans, settings->memory_bytes - 2 * share_bytes)) {
        buffer_printf(error, "--recorder-memory: %" PRIu64 " MiB is more memory than the daemon can have here",
                      settings->memory_bytes >> 20);
        return NULL;
    }
    struct recorder *recorder = alloc_zeroed(sizeof *recorder);
    *recorder = (struct recorder){.spans = spans, .max_event_bytes = share_bytes, .max_retired_bytes = share_bytes};
    recorder->overflow_name = recorder_add_name(recorder, "overflow", 0);
    return recorder;
}

static size_t name_bytes(const struct recorded_name *name) {
    return sizeof *name + strlen(name->text) + 1;
}

static void free_name(struct recorder *recorder, struct recorded_name *name) {
    assert(recorder->names);
    HASH_DEL(recorder->names, name);
    free(name);
}

static void forget_name(struct recorder *recorder, struct recorded_name *retired) {
    DL_DELETE(recorder->retired, retired);
    recorder->retired_bytes -= name_bytes(retired);
    free_name(recorder, retired);
}

static void forget_oldest_event(struct recorder *recorder) {
    struct logged_event *oldest = recorder->events;
    DL_DELETE(recorder->events, oldest);
    recorder->event_bytes -= oldest->bytes;
    keep_latest(&recorder->events_forgotten_until_ns, oldest->time_ns);
    free(oldest->producer);
    free(oldest);
}

void recorder_free(struct recorder *recorder) {
    while (recorder->events)
        forget_oldest_event(recorder);
    while (recorder->retired)
        forget_name(recorder, recorder->retired);
    free_name(recorder, recorder->overflow_name);
    span_pool_free(&recorder->spans);
    free(recorder);
}

struct recorded_name *recorder_add_name(struct recorder *recorder, const char *text, uint32_t pid) {
    struct recorded_name *name = alloc_zeroed(sizeof *name + strlen(text) + 1);
    name->id = ++recorder->last_name_id;
    name->pid = pid;
    memcpy(name->text, text, strlen(text) + 1);
    HASH_ADD(hh, recorder->names, id, sizeof name->id, name);
    return name;
}

const struct recorded_name *recorder_find_name(const struct recorder *recorder, uint64_t id) {
    const struct recorded_name *name;
    HASH_FIND(hh, recorder->names, &id, sizeof id, name);
    return name;
}

void recorder_keep_name(struct recorder *recorder, uint64_t id) {
    struct recorded_name *name;
    HASH_FIND(hh, recorder->names, &id, sizeof id, name);
    if (!name)
        return;
    name->last_spans[QUEUE_STEPS] = recorder->spans.queues[QUEUE_STEPS].count;
    name->last_spans[QUEUE_PHASES] = recorder->spans.queues[QUEUE_PHASES].count;
}

static bool is_in_use(const struct recorder *recorder, const struct recorded_name *name) {
    for (int queue = 0; queue < QUEUE_COUNT; queue++)
        if (name->last_spans[queue] > recorder->spans.queues[queue].forgotten_count)
            return true;
    return false;
}

/* Queues move at different speeds, so a name that is in use can lie before many that are not. It frees
 * more than it must, to make this walk rare. */
static void make_room_for_names(struct recorder *recorder) {
    struct recorded_name *name;
    struct recorded_name *following;
    DL_FOREACH_SAFE(recorder->retired, name, following) {
        if (!is_in_use(recorder, name))
            forget_name(recorder, name);
    }
    size_t wanted_bytes = recorder->max_retired_bytes - recorder->max_retired_bytes / 16;
    while (recorder->retired && recorder->retired_bytes > wanted_bytes)
        forget_name(recorder, recorder->retired);
}

void recorder_retire_name(struct recorder *recorder, struct recorded_name *name) {
    if (!is_in_use(recorder, name)) {
        free_name(recorder, name);
        return;
    }
    DL_APPEND(recorder->retired, name);
    recorder->retired_bytes += name_bytes(name);
    while (recorder->retired && !is_in_use(recorder, recorder->retired))
        forget_name(recorder, recorder->retired);
    if (recorder->retired_bytes > recorder->max_retired_bytes)
        make_room_for_names(recorder);
}

void recorder_add_spans(struct recorder *recorder, const struct timed_span *spans, size_t count) {
    for (size_t i = 0; i < count; i++)
        *recorder_take_place(recorder, spans[i].kind) = spans[i];
}

void recorder_add_step(struct recorder *recorder, struct recorded_name *producer, const struct event *event,
                       const struct batch *batch) {
    struct timed_span *span =
        recorder_add_span(recorder, producer, event->thread_id, SPAN_STEP, event->step.start_ns, event->step.end_ns);
    span->sequence_length = event->step.sequence_length;
    if (!batch)
        return;
    span->flags = SPAN_HAS_BATCH;
    span->prefill_tokens = batch->prefill_tokens;
    span->decode_requests = batch->decode_requests;
}

static void add_part(struct recorder *recorder, struct recorded_name *producer, uint64_t id, enum span_kind kind,
                     uint64_t start_ns, uint64_t end_ns) {
    recorder_add_span(recorder, producer, 0, kind, start_ns, end_ns)->request_id = id;
}

/* A proxy knows what came before the first output only if the server says. NOT_STATED fits in no request. */
static void add_stated_parts(struct recorder *recorder, struct recorded_name *producer,
                             const struct request_event *end) {
    const struct proxied *stated = end->proxied;
    if (stated->queue_ns > end->scheduled_ns - end->begin_ns || stated->prefill_ns > end->end_ns - end->scheduled_ns)
        return;
    add_part(recorder, producer, end->id, SPAN_QUEUE, end->scheduled_ns - stated->queue_ns, end->scheduled_ns);
    add_part(recorder, producer, end->id, SPAN_PREFILL, end->scheduled_ns, end->scheduled_ns + stated->prefill_ns);
}

void recorder_add_request_part(struct recorder *recorder, struct recorded_name *producer, const struct event *event) {
    const struct request_event *request = &event->request;
    if (event->kind == EVENT_REQUEST_SCHEDULED)
        add_part(recorder, producer, request->id, SPAN_QUEUE, request->begin_ns, request->scheduled_ns);
    else if (event->kind == EVENT_REQUEST_FIRST)
        add_part(recorder, producer, request->id, SPAN_PREFILL, request->scheduled_ns, request->first_ns);
    else if (event->kind == EVENT_REQUEST_RECEIVED && request->sent_ns)
        add_part(recorder, producer, request->id, SPAN_TRANSFER, request->sent_ns, request->end_ns);
    else if (event->kind == EVENT_REQUEST_END)
        add_stated_parts(recorder, producer, request);
    else if (event->kind == EVENT_REQUEST_RESUMED)
        add_part(recorder, producer, event->preemption.id, SPAN_PREEMPTED, event->preemption.preempted_ns,
                 event->preemption.resumed_ns);
}

void recorder_add_log(struct recorder *recorder, const struct recorded_name *producer, uint32_t thread_id,
                      uint64_t time_ns, const struct log_event *line) {
    struct buffer text = {0};
    buffer_add(&text, line->message, strlen(line->message) + 1);
    size_t fields_at = text.size;
    log_fields_as_json(&text, line);
    buffer_add_char(&text, '\0');

    struct logged_event *event = alloc_zeroed(sizeof *event + text.size);
    *event = (struct logged_event){.number = ++recorder->event_count,
                                   .time_ns = time_ns,
                                   .producer = copy_bytes(producer, name_bytes(producer)),
                                   .thread_id = thread_id,
                                   .bytes = sizeof *event + text.size + name_bytes(producer)};
    event->fields = (char *)memcpy(event->message, text.bytes, text.size) + fields_at;
    buffer_free(&text);
    DL_APPEND(recorder->events, event);
    recorder->event_bytes += event->bytes;
    while (recorder->events && recorder->event_bytes > recorder->max_event_bytes)
        forget_oldest_event(recorder);
}
