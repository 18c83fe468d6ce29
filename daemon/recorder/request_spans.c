#include "recorder/request_spans.h"

#include "base/array.h"
#include "base/least.h"
#include "explain/times.h"

static struct timed_span *add(struct buffer *spans, struct timed_span span) {
    struct timed_span *added = ARRAY_APPEND(struct timed_span, *spans);
    *added = span;
    return added;
}

/* A time may be up to a second ahead of ours. */
static struct timed_span *add_timed(struct buffer *spans, const struct producer *producer, enum span_kind kind,
                                    uint64_t id, uint64_t start_ns, uint64_t end_ns) {
    return add(spans, (struct timed_span){.start_ns = start_ns,
                                          .end_ns = time_later(start_ns, end_ns),
                                          .request_id = id,
                                          .producer_id = producer->name_id,
                                          .kind = (uint8_t)kind});
}

static void add_text(struct buffer *spans, enum span_kind kind, const char *text) {
    enum { PIECE = sizeof((struct timed_span *)0)->text };
    size_t length = text ? strlen(text) : 0;
    for (size_t pieces = (length + PIECE - 1) / PIECE; pieces; pieces--) {
        size_t from = (pieces - 1) * PIECE;
        memcpy(add(spans, (struct timed_span){.kind = (uint8_t)kind})->text, text + from, least(length - from, PIECE));
    }
}

static struct timed_span *add_whole(struct buffer *spans, const struct producer *producer,
                                    const struct request *request, uint64_t end_ns) {
    add_text(spans, SPAN_NAME_TEXT, request->identity->name);
    add_text(spans, SPAN_TRACE_ID_TEXT, request->identity->trace_id);
    struct timed_span *span = add_timed(spans, producer, SPAN_REQUEST, request->id, request->begin_ns, end_ns);
    span->prompt_tokens = request->prompt_tokens;
    span->cached_tokens = request->cached_tokens;
    span->output_tokens = request->output_tokens;
    span->preemptions = (uint16_t)least(request->preemptions, UINT16_MAX);
    return span;
}

void request_spans_add(struct buffer *spans, const struct producer *producer, const struct request *request) {
    if (!request->end_ns)
        return;
    if (request->output_tokens && request->first_ns)
        add_timed(spans, producer, SPAN_DECODE, request->id, request->first_ns, request->last_ns);
    if (request_ended_preempted(request))
        add_timed(spans, producer, SPAN_PREEMPTED, request->id, request->preempted_ns, request->end_ns);
    struct timed_span *span = add_whole(spans, producer, request, request->end_ns);
    span->outcome = request->outcome;
    span->flags = request->was_sent ? SPAN_WAS_SENT : 0;
    span->flags |= producer->is_proxy ? SPAN_IS_PROXIED : 0;
    span->flags |= request->has_estimates ? SPAN_HAS_ESTIMATES : 0;
}

static void add_open_request(struct buffer *spans, const struct producer *producer, const struct request *request,
                             uint64_t now_ns, bool has_ended) {
    if (request->first_ns)
        add_timed(spans, producer, SPAN_DECODE, request->id, request->first_ns, now_ns);
    else if (request->scheduled_ns)
        add_timed(spans, producer, SPAN_PREFILL, request->id, request->scheduled_ns, now_ns);
    else if (producer->reports_scheduling)
        add_timed(spans, producer, SPAN_QUEUE, request->id, request->begin_ns, now_ns);
    if (request_is_preempted(request))
        add_timed(spans, producer, SPAN_PREEMPTED, request->id, request->preempted_ns, now_ns);
    struct timed_span *span = add_whole(spans, producer, request, now_ns);
    span->outcome = has_ended ? OUTCOME_ABANDONED : 0;
    span->flags = SPAN_IS_OPEN;
}

static void add_open_timer(struct buffer *spans, const struct producer *producer, enum span_kind kind,
                           const struct open_span *open, uint64_t now_ns) {
    if (open->name)
        add_timed(spans, producer, kind, open->name_id, open->since_ns, now_ns)->flags = SPAN_IS_OPEN;
}

size_t request_spans_add_open(struct buffer *spans, const struct producer *producer, uint64_t now_ns, bool has_ended,
                              size_t most) {
    const struct activity *activity = &producer->activity;
    size_t count = 0;
    for (const struct request *request = producer->requests.lists[REQUEST_OPEN];
         request && count < most && count < producer->open_requests; request = request->next) {
        if (!request->begin_ns)
            continue;
        add_open_request(spans, producer, request, now_ns, has_ended);
        count++;
    }
    if (activity->step_since_ns)
        add_timed(spans, producer, SPAN_STEP, 0, activity->step_since_ns, now_ns)->flags = SPAN_IS_OPEN;
    add_open_timer(spans, producer, SPAN_PHASE, &activity->phase, now_ns);
    add_open_timer(spans, producer, SPAN_PAUSE, &activity->pause, now_ns);
    return count;
}
