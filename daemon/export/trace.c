#include "export/trace.h"

#include "base/alloc.h"
#include "base/number.h"
#include "base/text.h"
#include "recorder/recorder.h"

#include <inttypes.h>

enum { PIECE_BYTES = 16384, CLOSING_BYTES = 4 };

/* A process (`within` is 0), or one of its rows: a thread, a lane or a request. Viewers get numbers
 * of our own making, since real pids and thread ids repeat across containers and restarts. */
struct track {
    struct track_key {
        uint64_t serial, kind, within;
    } key;
    uint64_t number;
    UT_hash_handle hh;
};

enum { TRACK_PROCESS, TRACK_THREAD, TRACK_LANE, TRACK_REQUEST };

/* It goes from the newest to the oldest: a size limit then cuts the least useful end, and a slow
 * reader finds its next span overwritten only when all older ones are too. */
struct trace {
    struct body body;
    const struct recorder *recorder;
    uint64_t since_ns, zero_ns, next_span, next_event;
    uint64_t bytes_left;
    struct track *tracks;
    struct buffer opening;
};

static const char *span_name(const struct timed_span *span) {
    static const char *const NAMES[] = {[SPAN_STEP] = "step",
                                        [SPAN_QUEUE] = "queue",
                                        [SPAN_PREFILL] = "prefill",
                                        [SPAN_DECODE] = "decode",
                                        [SPAN_REQUEST] = "request"};
    if (NAMES[span->kind])
        return NAMES[span->kind];
    const char *name = labels_find(span->series->labels, span->kind == SPAN_PHASE ? "phase" : "lane");
    return name ? name : "overflow";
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
static void open_event(struct trace *trace, struct buffer *out, const struct origin *origin, struct track_key key,
                       const char *lane, const char *name) {
    struct buffer title = {0};
    uint64_t process, row;
    if (find_track(trace, (struct track_key){origin->serial, TRACK_PROCESS, 0}, &process)) {
        buffer_printf(&title, "%s (pid %u)", origin->model->name ? origin->model->name : "producer", origin->pid);
        name_track(out, "process", process, process, &title);
    }
    if (find_track(trace, key, &row)) {
        if (key.kind == TRACK_LANE)
            buffer_printf(&title, "GPU lane %s", lane);
        else if (key.kind == TRACK_REQUEST)
            buffer_add_text(&title, "requests");
        else
            buffer_printf(&title, key.within ? "thread %u" : "other threads", origin->thread_id);
        name_track(out, "thread", process, row, &title);
    }
    buffer_add_text(out, ",\n{\"name\":");
    text_add_quoted(out, name);
    add_integer(out, ",\"pid\":", process);
    add_integer(out, ",\"tid\":", row);
}

/* Requests overlap freely, so each is an async slice, within which its parts nest. */
static void add_request_span(struct trace *trace, struct buffer *out, const struct origin *origin,
                             const struct timed_span *span) {
    for (int end = 0; end < 2; end++) {
        open_event(trace, out, origin, (struct track_key){origin->serial, TRACK_REQUEST, 0}, NULL, span_name(span));
        buffer_add_text(out, end ? ",\"cat\":\"request\",\"ph\":\"e\"" : ",\"cat\":\"request\",\"ph\":\"b\"");
        add_integer(out, ",\"id2\":{\"local\":\"", span->request_id);
        add_microseconds(out, "\"},\"ts\":", (end ? span->end_ns : span->start_ns) - trace->zero_ns);
        if (!end)
            add_integer(out, ",\"args\":{\"request\":", span->request_id);
        if (!end && span->kind == SPAN_REQUEST)
            buffer_printf(out, ",\"outcome\":\"%s\",\"prompt_tokens\":%u,\"output_tokens\":%u",
                          OUTCOME_NAMES[span->outcome], span->prompt_tokens, span->output_tokens);
        buffer_add_text(out, end ? "}" : "}}");
    }
}

static void add_span(struct trace *trace, struct buffer *out, const struct timed_span *span) {
    static const char *const CATEGORIES[] = {
        [SPAN_STEP] = ",\"cat\":\"step\"", [SPAN_PHASE] = ",\"cat\":\"phase\"", [SPAN_LANE] = ",\"cat\":\"lane\""};
    struct origin origin = {span->model, span->serial, span->pid, span->thread_id};
    if (span->kind > SPAN_LANE) {
        add_request_span(trace, out, &origin, span);
        return;
    }
    const char *name = span_name(span);
    struct track_key key = {span->serial, TRACK_THREAD, span->thread_id};
    if (span->kind == SPAN_LANE)
        key = (struct track_key){span->serial, TRACK_LANE, span->series->id};
    open_event(trace, out, &origin, key, name, name);
    buffer_add_text(out, CATEGORIES[span->kind]);
    add_microseconds(out, ",\"ph\":\"X\",\"ts\":", span->start_ns - trace->zero_ns);
    add_microseconds(out, ",\"dur\":", span->end_ns - span->start_ns);
    if (span->kind == SPAN_STEP)
        add_integer(out, ",\"args\":{\"sequence_length\":", span->sequence_length);
    buffer_add_text(out, span->kind == SPAN_STEP ? "}}" : "}");
}

static void add_event(struct trace *trace, struct buffer *out, const struct logged_event *event) {
    open_event(trace, out, &event->origin,
               (struct track_key){event->origin.serial, TRACK_THREAD, event->origin.thread_id}, NULL, event->message);
    add_microseconds(out, ",\"cat\":\"log\",\"ph\":\"i\",\"s\":\"t\",\"ts\":", event->time_ns - trace->zero_ns);
    buffer_printf(out, ",\"args\":%s}", event->fields);
}

/* Times from another time namespace may lie before our clock's zero, so they compare by difference. */
static bool is_before(uint64_t a_ns, uint64_t b_ns) {
    return (int64_t)(a_ns - b_ns) < 0;
}

static bool next(struct body *body, struct buffer *out) {
    struct trace *trace = (struct trace *)body;
    const struct logged_event *oldest = trace->recorder->events, *event = oldest ? oldest->prev : NULL;
    buffer_add(out, trace->opening.bytes, trace->opening.size);
    trace->opening.size = 0;
    while (event && event->number > trace->next_event)
        event = event == oldest ? NULL : event->prev;

    for (size_t enough = out->size + PIECE_BYTES, before; (before = out->size) < enough;) {
        const struct timed_span *span = recorder_span(trace->recorder, trace->next_span);
        if (span && (!event || is_before(event->time_ns, span->end_ns))) {
            if (!is_before(span->end_ns, trace->since_ns))
                add_span(trace, out, span);
            trace->next_span--;
        } else if (event) {
            if (!is_before(event->time_ns, trace->since_ns))
                add_event(trace, out, event);
            trace->next_event = event->number - 1;
            event = event == oldest ? NULL : event->prev;
        }
        if ((!span && !event && out->size == before) || out->size - before > trace->bytes_left) {
            out->size = before;
            buffer_add_text(out, "\n]}\n");
            return false;
        }
        trace->bytes_left -= out->size - before;
    }
    return true;
}

static void destroy(struct body *body) {
    struct trace *trace = (struct trace *)body;
    struct track *track = trace->tracks;
    HASH_CLEAR(hh, trace->tracks);
    for (struct track *following; track; track = following) {
        following = track->hh.next;
        free(track);
    }
    buffer_free(&trace->opening);
    free(trace);
}

/* Timestamps count from the earliest, or a viewer's doubles would lose the nanoseconds. */
static uint64_t earliest_ns(const struct trace *trace, uint64_t now_ns) {
    const struct timed_span *span;
    uint64_t earliest = now_ns;
    for (uint64_t number = trace->next_span; (span = recorder_span(trace->recorder, number)); number--)
        if (!is_before(span->end_ns, trace->since_ns) && is_before(span->start_ns, earliest))
            earliest = span->start_ns;
    for (const struct logged_event *event = trace->recorder->events; event; event = event->next)
        if (!is_before(event->time_ns, trace->since_ns) && is_before(event->time_ns, earliest))
            earliest = event->time_ns;
    return earliest;
}

static struct body *start(struct view *view, uint64_t span_ns, uint64_t max_bytes, const char *note) {
    const struct recorder *recorder = view->ingest->recorder;
    uint64_t now_ns = monotonic_ns();
    struct trace *trace = alloc_zeroed(sizeof *trace);
    *trace = (struct trace){.body = {next, destroy},
                            .recorder = recorder,
                            .since_ns = now_ns - span_ns,
                            .next_span = recorder->span_count,
                            .next_event = recorder->event_count};
    trace->zero_ns = earliest_ns(trace, now_ns);
    /* The first element is there so that every event can start with a comma. */
    buffer_printf(
        &trace->opening,
        "{\"displayTimeUnit\":\"ms\",\"otherData\":{\"zero_unix_seconds\":%.6f,\"dump\":%s},\"traceEvents\":[\n"
        "{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":0,\"tid\":0,\"args\":{\"name\":\"infermeterd\"}}",
        unix_seconds() - ns_to_seconds(monotonic_ns() - trace->zero_ns), note);
    trace->bytes_left =
        max_bytes > trace->opening.size + CLOSING_BYTES ? max_bytes - trace->opening.size - CLOSING_BYTES : 0;
    return &trace->body;
}

struct body *trace_body(struct view *view, uint64_t span_ns) {
    return start(view, span_ns, UINT64_MAX, "null");
}

struct body *trace_dump_body(struct view *view, uint64_t max_bytes, const char *note) {
    return start(view, INT64_MAX / 2, max_bytes, note);
}
