#include "format/trace.h"

#include "base/array.h"
#include "base/text.h"
#include "format/trace_cuts.h"
#include "format/trace_requests.h"
#include "recorder/request_spans.h"

#include <inttypes.h>

enum { PIECE_BYTES = 16384, PIECE_STEPS = 2048, MOST_OPEN_REQUESTS = 10000 };

/* A request's trace reaches a little past its ends. */
#define LEAST_MARGIN_NS (50 * NS_PER_MS)

/* A place in the recorder, which goes from the newest to the oldest: a size limit then cuts the least
 * useful end, and a slow reader finds its next span overwritten only when all older ones are too. */
struct place {
    uint64_t span_numbers[QUEUE_COUNT], event_number;
    const struct logged_event *event; /* good while the recorder has that number */
};

/* It takes two passes. The first gathers the requests, and finds the earliest time, from which timestamps
 * count, or a viewer's doubles would lose the nanoseconds. */
struct trace {
    struct body body;
    const struct recorder *recorder;
    uint64_t since_ns, zero_ns, bytes_left;
    struct explained *subject; /* the request that it is about, or NULL */
    uint64_t until_ns;         /* if there is one */
    bool is_brief, is_writing, is_full, with_ids;
    struct place newest, place;
    /* What was open at the start, as spans that are numbered on from each queue's. */
    struct buffer open_spans[QUEUE_COUNT];
    uint64_t recorded_counts[QUEUE_COUNT], open_requests_left_out;
    struct traced_requests requests;
    struct tracks tracks;
    struct cuts cuts;
    char *note;
};

static bool is_time_wanted(const struct trace *trace, uint64_t start_ns, uint64_t end_ns) {
    return !time_is_before(end_ns, trace->since_ns) && !(trace->subject && time_is_before(trace->until_ns, start_ns));
}

static bool is_span_wanted(const struct trace *trace, const struct timed_span *span) {
    const struct explained *subject = trace->subject;
    if (!is_time_wanted(trace, span->start_ns, span->end_ns))
        return false;
    if (!trace->is_brief)
        return true;
    bool is_own = span->producer_id == subject->producer_id;
    if (span->kind >= SPAN_QUEUE)
        return is_own && span->request_id == subject->recorded_id;
    return is_own || span->producer_id == subject->steps_producer_id;
}

static void note_forgotten(struct trace *trace, int kind, uint64_t until_ns) {
    if (until_ns && !time_is_before(until_ns, trace->since_ns))
        cuts_note(&trace->cuts, kind, until_ns, LIMIT_RECORDER_MEMORY);
}

/* NULL if it has been forgotten. */
static const struct timed_span *span_at(const struct trace *trace, enum queue_kind queue, uint64_t number) {
    if (number <= trace->recorded_counts[queue])
        return span_pool_find(&trace->recorder->spans, queue, number);
    return ARRAY_ITEMS(struct timed_span, trace->open_spans[queue]) + (number - trace->recorded_counts[queue] - 1);
}

/* NULL once the queue has no more. */
static const struct timed_span *peek_span(struct trace *trace, enum queue_kind queue) {
    uint64_t *number = &trace->place.span_numbers[queue];
    const struct timed_span *span = span_at(trace, queue, *number);
    if (!span && *number) {
        note_forgotten(trace, queue, trace->recorder->spans.queues[queue].forgotten_until_ns);
        *number = 0;
    }
    return span;
}

static const struct logged_event *peek_event(struct trace *trace) {
    const struct logged_event *oldest = trace->recorder->events;
    struct place *place = &trace->place;
    if (oldest && place->event_number >= oldest->number)
        return place->event;
    if (place->event_number)
        note_forgotten(trace, CUT_LOGS, trace->recorder->events_forgotten_until_ns);
    place->event_number = 0;
    return NULL;
}

static void pass_event(struct place *place) {
    place->event = place->event->prev;
    place->event_number--;
}

/* Appends the text of one kind that lies at `number` and before, and moves on past it. */
static void add_id(const struct trace *trace, struct buffer *out, const char *before, enum span_kind kind,
                   uint64_t *number) {
    struct buffer text = {0};
    const struct timed_span *span;
    for (; (span = span_at(trace, QUEUE_REQUESTS, *number)) && span->kind == kind; --*number)
        buffer_add(&text, span->text, strnlen(span->text, sizeof span->text));
    /* If the recorder has come round to it, the rest may be gone. */
    if (text.size && (span || !*number)) {
        buffer_add_text(out, before);
        text_add_quoted(out, buffer_text(&text));
    }
    buffer_free(&text);
}

/* The place has just moved past the span. */
static void gather(struct trace *trace, const struct timed_span *span) {
    struct buffer ids = {0};
    if (span->kind == SPAN_REQUEST && trace->with_ids) {
        uint64_t number = trace->place.span_numbers[QUEUE_REQUESTS];
        add_id(trace, &ids, ",\"trace_id\":", SPAN_TRACE_ID_TEXT, &number);
        add_id(trace, &ids, ",\"id\":", SPAN_NAME_TEXT, &number);
    }
    traced_requests_add(&trace->requests, span, ids.size ? buffer_text(&ids) : NULL);
    buffer_free(&ids);
}

/* These two return false if there was none left. A request that is wanted has all its parts, however old. */
static bool survey_span(struct trace *trace, enum queue_kind queue) {
    const struct timed_span *span = peek_span(trace, queue);
    if (!span)
        return false;
    trace->place.span_numbers[queue]--;
    if (span_is_text(span))
        return true;
    bool is_part = span->kind >= SPAN_QUEUE && span->kind < SPAN_REQUEST;
    if (!is_span_wanted(trace, span) && !(is_part && traced_requests_have(&trace->requests, span)))
        return true;
    trace->zero_ns = time_earlier(trace->zero_ns, span->start_ns);
    if (queue == QUEUE_REQUESTS)
        gather(trace, span);
    return true;
}

static bool survey_event(struct trace *trace) {
    const struct logged_event *event = peek_event(trace);
    if (!event)
        return false;
    pass_event(&trace->place);
    if (is_time_wanted(trace, event->time_ns, event->time_ns))
        trace->zero_ns = time_earlier(trace->zero_ns, event->time_ns);
    return true;
}

static void add_arguments(struct buffer *out, const struct timed_span *span) {
    if (span->flags & SPAN_IS_OPEN) {
        buffer_add_text(out, ",\"args\":{\"open\":true}");
    } else if (span->kind == SPAN_STEP) {
        trace_add_integer(out, ",\"args\":{\"sequence_length\":", span->sequence_length);
        if (span->flags & SPAN_HAS_BATCH)
            buffer_printf(out, ",\"prefill_tokens\":%u,\"decode_requests\":%u", span->prefill_tokens,
                          span->decode_requests);
        buffer_add_char(out, '}');
    }
}

static struct track_name track_of(const struct recorded_name *producer, const struct timed_span *span) {
    if (span->kind == SPAN_LANE)
        return (struct track_name){producer, TRACK_LANE, span->name_id};
    if (span->kind == SPAN_PAUSE)
        return (struct track_name){producer, TRACK_PAUSES, 0};
    /* Nothing says which thread has it open. */
    if (span->flags & SPAN_IS_OPEN)
        return (struct track_name){producer, TRACK_OPEN, 0};
    return (struct track_name){producer, TRACK_THREAD, span->thread_id};
}

/* NULL if it has been forgotten. */
static const char *span_name(const struct trace *trace, const struct timed_span *span) {
    if (span->kind == SPAN_STEP)
        return "step";
    const struct recorded_name *name = recorder_find_name(trace->recorder, span->name_id);
    return name ? name->text : NULL;
}

/* Takes back what was written after `before`, if it is too much. Then nothing more is written. */
static void keep_if_it_fits(struct trace *trace, struct buffer *out, size_t before, int kind, uint64_t end_ns) {
    trace->is_full |= out->size - before > trace->bytes_left;
    if (trace->is_full) {
        out->size = before;
        cuts_note(&trace->cuts, kind, end_ns, LIMIT_DUMP_SIZE);
    }
    trace->bytes_left -= out->size - before;
}

static void write_span(struct trace *trace, struct buffer *out, const struct timed_span *span) {
    static const char *const CATEGORIES[] = {[SPAN_STEP] = ",\"cat\":\"step\"",
                                             [SPAN_PHASE] = ",\"cat\":\"phase\"",
                                             [SPAN_LANE] = ",\"cat\":\"lane\"",
                                             [SPAN_PAUSE] = ",\"cat\":\"pause\""};
    enum queue_kind queue = queue_of(span->kind);
    trace->place.span_numbers[queue]--;
    if (!is_span_wanted(trace, span))
        return;
    const struct recorded_name *producer = recorder_find_name(trace->recorder, span->producer_id);
    const char *name = span_name(trace, span);
    if (!producer || !name) {
        note_forgotten(trace, queue, span->end_ns);
        return;
    }
    size_t before = out->size;
    if (!trace->is_full) {
        struct extent extent = {span->start_ns - trace->zero_ns, span->end_ns - trace->zero_ns};
        tracks_open_span(&trace->tracks, out, track_of(producer, span), name, extent);
        buffer_add_text(out, CATEGORIES[span->kind]);
        add_arguments(out, span);
        buffer_add_char(out, '}');
    }
    keep_if_it_fits(trace, out, before, queue, span->end_ns);
}

static void write_request(struct trace *trace, struct buffer *out) {
    const struct traced_request *request = trace->requests.list;
    const struct recorded_name *producer = recorder_find_name(trace->recorder, request->key.producer_id);
    size_t before = out->size;
    if (producer && !trace->is_full)
        traced_requests_write_first(&trace->requests, &trace->tracks, out, producer, trace->zero_ns);
    if (producer)
        keep_if_it_fits(trace, out, before, QUEUE_REQUESTS, request->end_ns);
    else
        note_forgotten(trace, QUEUE_REQUESTS, request->end_ns);
    traced_requests_drop_first(&trace->requests);
}

static void write_event(struct trace *trace, struct buffer *out, const struct logged_event *event) {
    pass_event(&trace->place);
    if (!is_time_wanted(trace, event->time_ns, event->time_ns))
        return;
    size_t before = out->size;
    tracks_open_event(&trace->tracks, out, (struct track_name){event->producer, TRACK_THREAD, event->thread_id},
                      event->message);
    trace_add_microseconds(out, ",\"cat\":\"log\",\"ph\":\"i\",\"s\":\"t\",\"ts\":", event->time_ns - trace->zero_ns);
    buffer_printf(out, ",\"args\":%s}", event->fields);
    keep_if_it_fits(trace, out, before, CUT_LOGS, event->time_ns);
}

/* Of a step and a phase that end together the step is first, so that a viewer shows it on top. */
static const struct timed_span *peek_newest_span(struct trace *trace) {
    const struct timed_span *step = peek_span(trace, QUEUE_STEPS);
    const struct timed_span *phase = peek_span(trace, QUEUE_PHASES);
    return !step || (phase && time_is_before(step->end_ns, phase->end_ns)) ? phase : step;
}

/* Returns false if there was nothing left. */
static bool write_newest(struct trace *trace, struct buffer *out) {
    const struct timed_span *span = peek_newest_span(trace);
    const struct logged_event *event = peek_event(trace);
    const struct traced_request *request = trace->requests.list;
    if (span && request && time_is_before(span->end_ns, request->end_ns))
        span = NULL;
    if (span && (!event || time_is_before(event->time_ns, span->end_ns)))
        write_span(trace, out, span);
    else if (request && (!event || time_is_before(event->time_ns, request->end_ns)))
        write_request(trace, out);
    else if (event)
        write_event(trace, out, event);
    else
        return false;
    return true;
}

/* Only at the end is it known what was cut. */
static void write_ending(const struct trace *trace, const struct cuts *cuts, struct buffer *out) {
    cuts_add_events(cuts, out, trace->zero_ns);
    buffer_printf(out,
                  "\n],\"otherData\":{\"zero_unix_seconds\":%.6f,\"dump\":%s,\"open_requests_left_out\":%" PRIu64
                  ",\"cuts\":",
                  unix_seconds_at(trace->zero_ns), trace->note, trace->open_requests_left_out);
    cuts_add_list(cuts, out);
    buffer_add_text(out, "}}\n");
}

static size_t most_ending_bytes(const struct trace *trace) {
    struct buffer text = {0};
    write_ending(trace, &(struct cuts){0}, &text);
    size_t bytes = text.size + cuts_most_bytes();
    buffer_free(&text);
    return bytes;
}

static void begin_writing(struct trace *trace, struct buffer *out) {
    size_t before = out->size;
    /* The first element also lets every event start with a comma. */
    buffer_printf(out,
                  "{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n"
                  "{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%d,\"tid\":%d,\"args\":{\"name\":\"infermeterd\"}}",
                  DAEMON_TRACK_NUMBER, DAEMON_TRACK_NUMBER);
    size_t frame_bytes = out->size - before + most_ending_bytes(trace);
    trace->bytes_left = trace->bytes_left > frame_bytes ? trace->bytes_left - frame_bytes : 0;
    buffer_free(&trace->open_spans[QUEUE_REQUESTS]);
    trace->place = trace->newest;
    trace->is_writing = true;
}

static void survey_some(struct trace *trace, struct buffer *out) {
    for (int step = 0; step < PIECE_STEPS; step++) {
        if (survey_span(trace, QUEUE_REQUESTS) || survey_span(trace, QUEUE_PHASES) || survey_span(trace, QUEUE_STEPS) ||
            survey_event(trace))
            continue;
        begin_writing(trace, out);
        return;
    }
}

static bool write_some(struct trace *trace, struct buffer *out) {
    size_t enough = out->size + PIECE_BYTES;
    for (int step = 0; step < PIECE_STEPS && out->size < enough; step++) {
        if (write_newest(trace, out))
            continue;
        write_ending(trace, &trace->cuts, out);
        return false;
    }
    return true;
}

static bool next(struct body *body, struct buffer *out) {
    struct trace *trace = (struct trace *)body;
    if (trace->is_writing)
        return write_some(trace, out);
    survey_some(trace, out);
    return true;
}

static void destroy(struct body *body) {
    struct trace *trace = (struct trace *)body;
    tracks_free(&trace->tracks);
    traced_requests_free(&trace->requests);
    for (int queue = 0; queue < QUEUE_COUNT; queue++)
        buffer_free(&trace->open_spans[queue]);
    explained_drop(trace->subject);
    free(trace->note);
    free(trace);
}

/* It is copied at once, so that a request which ends meanwhile is neither missed nor shown twice. */
static void copy_what_is_open(struct trace *trace, const struct models *models, uint64_t now_ns) {
    size_t room = MOST_OPEN_REQUESTS;
    struct buffer spans = {0};
    for (const struct producer *producer = models->producers; producer; producer = producer->hh.next) {
        size_t added = request_spans_add_open(&spans, producer, now_ns, false, room);
        room -= added;
        trace->open_requests_left_out += producer->open_requests - added;
    }
    ARRAY_EACH(struct timed_span, span, spans) {
        *ARRAY_APPEND(struct timed_span, trace->open_spans[queue_of(span->kind)]) = *span;
    }
    buffer_free(&spans);
}

static struct trace *start(const struct view *view, uint64_t span_ns, uint64_t max_bytes, const char *note) {
    const struct recorder *recorder = view->recorder;
    uint64_t now_ns = monotonic_ns();
    struct trace *trace = alloc_zeroed(sizeof *trace);
    *trace = (struct trace){.body = {next, destroy},
                            .recorder = recorder,
                            .since_ns = now_ns - span_ns,
                            .zero_ns = now_ns,
                            .bytes_left = max_bytes,
                            .with_ids = true,
                            .newest.event_number = recorder->event_count,
                            .newest.event = recorder->events ? recorder->events->prev : NULL,
                            .note = copy_text(note)};
    copy_what_is_open(trace, view->models, now_ns);
    for (int queue = 0; queue < QUEUE_COUNT; queue++) {
        trace->recorded_counts[queue] = recorder->spans.queues[queue].count;
        trace->newest.span_numbers[queue] =
            trace->recorded_counts[queue] + ARRAY_COUNT(struct timed_span, trace->open_spans[queue]);
    }
    trace->place = trace->newest;
    return trace;
}

struct body *trace_body(const struct view *view, uint64_t span_ns, bool with_ids) {
    struct trace *trace = start(view, span_ns, UINT64_MAX, "null");
    trace->with_ids = with_ids;
    return &trace->body;
}

struct body *trace_request_body(const struct view *view, struct explained *request, bool is_brief) {
    uint64_t margin_ns = LEAST_MARGIN_NS + explained_duration_ns(request) / 20;
    struct trace *trace = start(view, 0, UINT64_MAX, "null");
    trace->subject = request;
    trace->since_ns = request->milestones.begin_ns - margin_ns;
    trace->until_ns = request->milestones.end_ns + margin_ns;
    trace->is_brief = is_brief;
    if (is_brief) {
        trace->newest.span_numbers[QUEUE_PHASES] = 0;
        trace->newest.event_number = 0;
        trace->place = trace->newest;
    }
    return &trace->body;
}

struct body *trace_dump_body(const struct view *view, uint64_t max_bytes, const char *note) {
    return &start(view, INT64_MAX / 2, max_bytes, note)->body;
}
