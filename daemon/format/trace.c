#include "format/trace.h"

#include "base/alloc.h"
#include "base/number.h"
#include "base/text.h"
#include "recorder/request_spans.h"

#include <inttypes.h>

enum { PIECE_BYTES = 16384, PIECE_STEPS = 16384, CLOSING_BYTES = 4, MOST_OPEN_REQUESTS = 10000 };

/* A request's trace reaches a little past its ends. */
#define LEAST_MARGIN_NS (50 * NS_PER_MS)

/* A process (`within` is 0), or one of its rows: a thread, a lane or a request. Viewers get numbers
 * of our own making, since real pids and thread ids repeat across containers and restarts. */
struct track {
    struct track_key {
        uint64_t producer, kind, within;
    } key;
    uint64_t number;
    UT_hash_handle hh;
};

enum { TRACK_PROCESS, TRACK_THREAD, TRACK_LANE, TRACK_REQUEST, TRACK_PAUSE, TRACK_OPEN };

/* A place in the recorder, which goes from the newest to the oldest: a size limit then cuts the least
 * useful end, and a slow reader finds its next span overwritten only when all older ones are too. */
struct place {
    uint64_t span_number, event_number;
    const struct logged_event *event; /* good while the recorder has that number */
};

/* It takes two passes. The first finds the earliest time, from which timestamps count, or a viewer's
 * doubles would lose the nanoseconds. */
struct trace {
    struct body body;
    const struct recorder *recorder;
    uint64_t since_ns, zero_ns, bytes_left;
    struct explained *subject; /* the request that it is about, or NULL */
    uint64_t until_ns;         /* if there is one */
    bool is_brief;
    struct place newest, place;
    bool is_writing, with_ids;
    /* What was open at the start, as spans that are numbered on from the recorder's. */
    struct buffer open_spans;
    uint64_t recorded_count, open_requests_left_out;
    struct track *tracks;
    char *note;
};

/* NULL if it has been forgotten. */
static const struct timed_span *span_at(const struct trace *trace, uint64_t number) {
    if (number <= trace->recorded_count)
        return recorder_span(trace->recorder, number);
    return (const struct timed_span *)(const void *)trace->open_spans.bytes + (number - trace->recorded_count - 1);
}

/* NULL if it has been forgotten. */
static const char *span_name(const struct trace *trace, const struct timed_span *span) {
    static const char *const NAMES[] = {
        [SPAN_STEP] = "step",      [SPAN_QUEUE] = "queue",         [SPAN_PREFILL] = "prefill",
        [SPAN_DECODE] = "decode",  [SPAN_PREEMPTED] = "preempted", [SPAN_TRANSFER] = "transfer",
        [SPAN_REQUEST] = "request"};
    if (NAMES[span->kind])
        return NAMES[span->kind];
    const struct recorded_name *name = recorder_find_name(trace->recorder, span->name_id);
    return name ? name->text : NULL;
}

/* Returns the track's number, and whether it is new and so needs a name. */
static bool find_track(struct trace *trace, struct track_key key, uint64_t *number) {
    struct track *track;
    HASH_FIND(hh, trace->tracks, &key, sizeof key, track);
    bool is_new = !track;
    if (is_new) {
        track = alloc_zeroed(sizeof *track);
        *track = (struct track){.key = key, .number = HASH_COUNT(trace->tracks) + 1};
        HASH_ADD(hh, trace->tracks, key, sizeof key, track);
    }
    *number = track->number;
    return is_new;
}

static void name_track(struct buffer *out, const char *kind, uint64_t process, uint64_t row, struct buffer *name) {
    buffer_printf(
        out, ",\n{\"ph\":\"M\",\"name\":\"%s_name\",\"pid\":%" PRIu64 ",\"tid\":%" PRIu64 ",\"args\":{\"name\":", kind,
        process, row);
    text_add_quoted(out, buffer_text(name));
    buffer_add_text(out, "}}");
    buffer_free(name);
}

static void add_integer(struct buffer *out, const char *before, uint64_t value) {
    buffer_add_text(out, before);
    buffer_commit(out, number_unsigned(buffer_reserve(out, NUMBER_MAX_BYTES), value));
}

static void add_microseconds(struct buffer *out, const char *before, uint64_t ns) {
    add_integer(out, before, ns / 1000);
    buffer_add(out, (char[]){'.', (char)('0' + ns / 100 % 10), (char)('0' + ns / 10 % 10), (char)('0' + ns % 10)}, 4);
}

/* Starts an event on a track, and leaves its object open. `lane` names a lane's track. */
static void open_event(struct trace *trace, struct buffer *out, const struct recorded_name *producer,
                       struct track_key key, const char *lane, const char *name) {
    struct buffer title = {0};
    uint64_t process, row;
    if (find_track(trace, (struct track_key){producer->id, TRACK_PROCESS, 0}, &process)) {
        buffer_printf(&title, "%s (pid %u)", producer->text, producer->pid);
        name_track(out, "process", process, process, &title);
    }
    if (find_track(trace, key, &row)) {
        if (key.kind == TRACK_LANE)
            buffer_printf(&title, "GPU lane %s", lane);
        else if (key.kind == TRACK_REQUEST)
            buffer_add_text(&title, "requests");
        else if (key.kind == TRACK_PAUSE)
            buffer_add_text(&title, "pauses");
        else if (key.kind == TRACK_OPEN)
            buffer_add_text(&title, "unfinished");
        else
            buffer_printf(&title, key.within ? "thread %u" : "other threads", (unsigned)key.within);
        name_track(out, "thread", process, row, &title);
    }
    buffer_add_text(out, ",\n{\"name\":");
    text_add_quoted(out, name);
    add_integer(out, ",\"pid\":", process);
    add_integer(out, ",\"tid\":", row);
}

/* Appends the text of one kind that lies before the place, and moves on past it. */
static void add_id(const struct trace *trace, struct buffer *out, const char *before, enum span_kind kind,
                   uint64_t *number) {
    struct buffer text = {0};
    const struct timed_span *span;
    for (; (span = span_at(trace, *number)) && span->kind == kind; --*number)
        buffer_add(&text, span->text, strnlen(span->text, sizeof span->text));
    /* If the recorder has come round to it, the rest may be gone. */
    if (text.size && (span || !*number)) {
        buffer_add_text(out, before);
        text_add_quoted(out, buffer_text(&text));
    }
    buffer_free(&text);
}

static const char *outcome_name(const struct timed_span *span) {
    if (span->flags & SPAN_WAS_SENT)
        return "sent";
    return span->flags & SPAN_IS_OPEN && span->outcome != OUTCOME_ABANDONED ? "open" : OUTCOME_NAMES[span->outcome];
}

/* The place has just moved past the span. */
static void add_request_facts(const struct trace *trace, struct buffer *out, const struct timed_span *span) {
    buffer_printf(out, ",\"outcome\":\"%s\"", outcome_name(span));
    /* Only its end says how many tokens it has had, and a proxy's may not. */
    if (span->prompt_tokens || !(span->flags & (SPAN_IS_OPEN | SPAN_IS_PROXIED)))
        add_integer(out, ",\"prompt_tokens\":", span->prompt_tokens);
    if (span->output_tokens || !(span->flags & (SPAN_IS_OPEN | SPAN_HAS_ESTIMATES)))
        add_integer(out, ",\"output_tokens\":", span->output_tokens);
    if (span->cached_tokens)
        add_integer(out, ",\"cached_tokens\":", span->cached_tokens);
    if (span->preemptions)
        add_integer(out, ",\"preemptions\":", span->preemptions);
    if (!trace->with_ids)
        return;
    uint64_t number = trace->place.span_number;
    add_id(trace, out, ",\"trace_id\":", SPAN_TRACE_ID_TEXT, &number);
    add_id(trace, out, ",\"id\":", SPAN_NAME_TEXT, &number);
}

/* Requests overlap freely, so each is an async slice, within which its parts nest. */
static void add_request_span(struct trace *trace, struct buffer *out, const struct recorded_name *producer,
                             const struct timed_span *span) {
    for (int end = 0; end < 2; end++) {
        open_event(trace, out, producer, (struct track_key){producer->id, TRACK_REQUEST, 0}, NULL,
                   span_name(trace, span));
        buffer_add_text(out, end ? ",\"cat\":\"request\",\"ph\":\"e\"" : ",\"cat\":\"request\",\"ph\":\"b\"");
        add_integer(out, ",\"id2\":{\"local\":\"", span->request_id);
        add_microseconds(out, "\"},\"ts\":", (end ? span->end_ns : span->start_ns) - trace->zero_ns);
        if (!end)
            add_integer(out, ",\"args\":{\"request\":", span->request_id);
        if (!end && span->kind == SPAN_REQUEST)
            add_request_facts(trace, out, span);
        buffer_add_text(out, end ? "}" : "}}");
    }
}

static void add_arguments(struct buffer *out, const struct timed_span *span) {
    if (span->flags & SPAN_IS_OPEN) {
        buffer_add_text(out, ",\"args\":{\"open\":true}");
    } else if (span->kind == SPAN_STEP) {
        add_integer(out, ",\"args\":{\"sequence_length\":", span->sequence_length);
        if (span->flags & SPAN_HAS_BATCH)
            buffer_printf(out, ",\"prefill_tokens\":%u,\"decode_requests\":%u", span->prefill_tokens,
                          span->decode_requests);
        buffer_add_char(out, '}');
    }
}

static struct track_key track_of(const struct timed_span *span) {
    if (span->kind == SPAN_LANE)
        return (struct track_key){span->producer_id, TRACK_LANE, span->name_id};
    if (span->kind == SPAN_PAUSE)
        return (struct track_key){span->producer_id, TRACK_PAUSE, 0};
    /* Nothing says which thread has it open. */
    if (span->flags & SPAN_IS_OPEN)
        return (struct track_key){span->producer_id, TRACK_OPEN, 0};
    return (struct track_key){span->producer_id, TRACK_THREAD, span->thread_id};
}

static void add_span(struct trace *trace, struct buffer *out, const struct timed_span *span) {
    static const char *const CATEGORIES[] = {[SPAN_STEP] = ",\"cat\":\"step\"",
                                             [SPAN_PHASE] = ",\"cat\":\"phase\"",
                                             [SPAN_LANE] = ",\"cat\":\"lane\"",
                                             [SPAN_PAUSE] = ",\"cat\":\"pause\""};
    const struct recorded_name *producer = recorder_find_name(trace->recorder, span->producer_id);
    const char *name = span_name(trace, span);
    if (!producer || !name)
        return;
    if (span->kind >= SPAN_QUEUE) {
        add_request_span(trace, out, producer, span);
        return;
    }
    open_event(trace, out, producer, track_of(span), name, name);
    buffer_add_text(out, CATEGORIES[span->kind]);
    add_microseconds(out, ",\"ph\":\"X\",\"ts\":", span->start_ns - trace->zero_ns);
    add_microseconds(out, ",\"dur\":", span->end_ns - span->start_ns);
    add_arguments(out, span);
    buffer_add_char(out, '}');
}

static void add_event(struct trace *trace, struct buffer *out, const struct logged_event *event) {
    open_event(trace, out, event->producer, (struct track_key){event->producer->id, TRACK_THREAD, event->thread_id},
               NULL, event->message);
    add_microseconds(out, ",\"cat\":\"log\",\"ph\":\"i\",\"s\":\"t\",\"ts\":", event->time_ns - trace->zero_ns);
    buffer_printf(out, ",\"args\":%s}", event->fields);
}

/* Takes the newer of the next span and the next event, and sets the other to NULL. */
static void step_back(struct trace *trace, const struct timed_span **span, const struct logged_event **event) {
    const struct logged_event *oldest = trace->recorder->events;
    struct place *place = &trace->place;
    *span = span_at(trace, place->span_number);
    while (*span && span_is_text(*span)) {
        place->span_number--;
        *span = span_at(trace, place->span_number);
    }
    *event = oldest && place->event_number >= oldest->number ? place->event : NULL;
    if (*span && (!*event || time_is_before((*event)->time_ns, (*span)->end_ns))) {
        *event = NULL;
        place->span_number--;
    } else if (*event) {
        *span = NULL;
        place->event = (*event)->prev;
        place->event_number--;
    }
}

static void begin_writing(struct trace *trace, struct buffer *out) {
    size_t before = out->size;
    /* The first element is there so that every event can start with a comma. */
    buffer_printf(out,
                  "{\"displayTimeUnit\":\"ms\",\"otherData\":{\"zero_unix_seconds\":%.6f,\"dump\":%s,"
                  "\"open_requests_left_out\":%" PRIu64 "},\"traceEvents\":[\n"
                  "{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":0,\"tid\":0,\"args\":{\"name\":\"infermeterd\"}}",
                  unix_seconds_at(trace->zero_ns), trace->note, trace->open_requests_left_out);
    size_t frame_bytes = out->size - before + CLOSING_BYTES;
    trace->bytes_left = trace->bytes_left > frame_bytes ? trace->bytes_left - frame_bytes : 0;
    trace->place = trace->newest;
    trace->is_writing = true;
}

static bool is_time_wanted(const struct trace *trace, uint64_t start_ns, uint64_t end_ns) {
    return !time_is_before(end_ns, trace->since_ns) && !(trace->subject && time_is_before(trace->until_ns, start_ns));
}

static bool is_span_wanted(const struct trace *trace, const struct timed_span *span) {
    const struct explained *subject = trace->subject;
    if (!span || !is_time_wanted(trace, span->start_ns, span->end_ns))
        return false;
    if (!trace->is_brief)
        return true;
    bool is_own = span->producer_id == subject->producer_id;
    if (span->kind >= SPAN_QUEUE)
        return is_own && span->request_id == subject->recorded_id;
    return (span->kind == SPAN_STEP || span->kind == SPAN_PAUSE) &&
           (is_own || span->producer_id == subject->steps_producer_id);
}

static bool is_event_wanted(const struct trace *trace, const struct logged_event *event) {
    return event && !trace->is_brief && is_time_wanted(trace, event->time_ns, event->time_ns);
}

static void seek_earliest(struct trace *trace, struct buffer *out) {
    for (int step = 0; step < PIECE_STEPS; step++) {
        const struct timed_span *span;
        const struct logged_event *event;
        step_back(trace, &span, &event);
        if (!span && !event) {
            begin_writing(trace, out);
            return;
        }
        if (is_span_wanted(trace, span))
            trace->zero_ns = time_earlier(trace->zero_ns, span->start_ns);
        if (is_event_wanted(trace, event))
            trace->zero_ns = time_earlier(trace->zero_ns, event->time_ns);
    }
}

static bool write_some(struct trace *trace, struct buffer *out) {
    size_t enough = out->size + PIECE_BYTES;
    for (int step = 0; step < PIECE_STEPS && out->size < enough; step++) {
        const struct timed_span *span;
        const struct logged_event *event;
        size_t before = out->size;
        step_back(trace, &span, &event);
        if (is_span_wanted(trace, span))
            add_span(trace, out, span);
        if (is_event_wanted(trace, event))
            add_event(trace, out, event);
        if ((!span && !event) || out->size - before > trace->bytes_left) {
            out->size = before;
            buffer_add_text(out, "\n]}\n");
            return false;
        }
        trace->bytes_left -= out->size - before;
    }
    return true;
}

static bool next(struct body *body, struct buffer *out) {
    struct trace *trace = (struct trace *)body;
    if (trace->is_writing)
        return write_some(trace, out);
    seek_earliest(trace, out);
    return true;
}

static void destroy(struct body *body) {
    struct trace *trace = (struct trace *)body;
    HASH_FREE_ALL(struct track, trace->tracks, free);
    buffer_free(&trace->open_spans);
    explained_drop(trace->subject);
    free(trace->note);
    free(trace);
}

/* It is copied at once, so that a request which ends meanwhile is neither missed nor shown twice. */
static void copy_what_is_open(struct trace *trace, const struct models *models, uint64_t now_ns) {
    size_t room = MOST_OPEN_REQUESTS;
    for (const struct producer *producer = models->producers; producer; producer = producer->hh.next) {
        size_t added = request_spans_add_open(&trace->open_spans, producer, now_ns, false, room);
        room -= added;
        trace->open_requests_left_out += producer->open_requests - added;
    }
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
                            .recorded_count = recorder->span_count,
                            .note = copy_text(note)};
    copy_what_is_open(trace, view->models, now_ns);
    trace->newest = (struct place){recorder->span_count + trace->open_spans.size / sizeof(struct timed_span),
                                   recorder->event_count, recorder->events ? recorder->events->prev : NULL};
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
    return &trace->body;
}

struct body *trace_dump_body(const struct view *view, uint64_t max_bytes, const char *note) {
    return &start(view, INT64_MAX / 2, max_bytes, note)->body;
}
