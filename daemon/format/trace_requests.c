#include "format/trace_requests.h"

#include "explain/endings.h"

/* A request is written in one piece, so its preemptions are limited. The rest is room for its other parts. */
enum { MOST_PREEMPTIONS = 500, MOST_PARTS = MOST_PREEMPTIONS + 12, DEEPEST = 8 };

struct traced_part {
    uint64_t start_ns, end_ns;
    enum span_kind kind;
};

struct writer {
    const struct traced_request *request;
    struct tracks *tracks;
    struct buffer *out;
    const struct recorded_name *producer;
    uint64_t zero_ns;
};

static struct traced_request *find(const struct traced_requests *requests, const struct timed_span *span) {
    struct request_key key = {span->producer_id, span->request_id};
    struct traced_request *request;
    /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): the key has no padding */
    HASH_FIND(hh, requests->by_key, &key, sizeof key, request);
    return request;
}

bool traced_requests_have(const struct traced_requests *requests, const struct timed_span *span) {
    return find(requests, span) != NULL;
}

static struct traced_request *get(struct traced_requests *requests, const struct timed_span *span) {
    struct traced_request *request = find(requests, span);
    /* A record that came very late can have made a second request of one id. */
    bool is_another = request && request->has_whole && span->kind == SPAN_REQUEST;
    if (request && !is_another)
        return request;
    if (is_another)
        HASH_DEL(requests->by_key, request);
    request = alloc_zeroed(sizeof *request);
    request->key = (struct request_key){span->producer_id, span->request_id};
    HASH_ADD(hh, requests->by_key, key, sizeof request->key, request);
    DL_APPEND(requests->list, request);
    return request;
}

void traced_requests_add(struct traced_requests *requests, const struct timed_span *span, const char *ids) {
    struct traced_request *request = get(requests, span);
    keep_latest(&request->end_ns, span->end_ns);
    if (span->kind == SPAN_REQUEST) {
        request->has_whole = true;
        request->whole = *span;
        request->ids = copy_text_if_any(ids);
    } else if (request->part_count - request->has_whole >=
               (span->kind == SPAN_PREEMPTED ? MOST_PREEMPTIONS : MOST_PARTS)) {
        request->parts_left_out++;
        return;
    }
    request->parts = alloc_resized(request->parts, (request->part_count + 1) * sizeof *request->parts);
    request->parts[request->part_count] = (struct traced_part){span->start_ns, span->end_ns, span->kind};
    request->part_count++;
}

void traced_requests_drop_first(struct traced_requests *requests) {
    struct traced_request *first = requests->list;
    HASH_CLEAR(hh, requests->by_key);
    DL_DELETE(requests->list, first);
    free(first->parts);
    free(first->ids);
    free(first);
}

void traced_requests_free(struct traced_requests *requests) {
    while (requests->list)
        traced_requests_drop_first(requests);
}

static const char *outcome_name(const struct timed_span *span) {
    if (span->flags & SPAN_WAS_SENT)
        return "sent";
    return span->flags & SPAN_IS_OPEN && span->outcome != OUTCOME_ABANDONED ? "open" : OUTCOME_NAMES[span->outcome];
}

static void add_facts(struct buffer *out, const struct traced_request *request) {
    const struct timed_span *span = &request->whole;
    buffer_printf(out, ",\"outcome\":\"%s\"", outcome_name(span));
    /* Only its end says how many tokens it has had, and a proxy's may not. */
    if (span->prompt_tokens || !(span->flags & (SPAN_IS_OPEN | SPAN_IS_PROXIED)))
        trace_add_integer(out, ",\"prompt_tokens\":", span->prompt_tokens);
    if (span->output_tokens || !(span->flags & (SPAN_IS_OPEN | SPAN_HAS_ESTIMATES)))
        trace_add_integer(out, ",\"output_tokens\":", span->output_tokens);
    if (span->cached_tokens)
        trace_add_integer(out, ",\"cached_tokens\":", span->cached_tokens);
    if (span->preemptions)
        trace_add_integer(out, ",\"preemptions\":", span->preemptions);
    if (request->parts_left_out)
        trace_add_integer(out, ",\"parts_left_out\":", request->parts_left_out);
    if (request->ids)
        buffer_add_text(out, request->ids);
}

/* Leaves the event's object open. */
static void open_edge(const struct writer *writer, const struct traced_part *part, uint64_t slice_id, bool is_end) {
    static const char *const NAMES[] = {
        [SPAN_QUEUE] = "queue",         [SPAN_PREFILL] = "prefill",   [SPAN_DECODE] = "decode",
        [SPAN_PREEMPTED] = "preempted", [SPAN_TRANSFER] = "transfer", [SPAN_REQUEST] = "request"};
    struct buffer *out = writer->out;
    tracks_open_event(writer->tracks, out, (struct track_name){writer->producer, TRACK_REQUESTS, 0}, NAMES[part->kind]);
    buffer_add_text(out, is_end ? ",\"cat\":\"request\",\"ph\":\"e\"" : ",\"cat\":\"request\",\"ph\":\"b\"");
    trace_add_integer(out, ",\"id2\":{\"local\":\"", slice_id);
    trace_add_microseconds(out, "\"},\"ts\":", (is_end ? part->end_ns : part->start_ns) - writer->zero_ns);
}

static void add_begin(const struct writer *writer, const struct traced_part *part, uint64_t slice_id) {
    open_edge(writer, part, slice_id, false);
    trace_add_integer(writer->out, ",\"args\":{\"request\":", writer->request->key.request_id);
    if (part->kind == SPAN_REQUEST)
        add_facts(writer->out, writer->request);
    buffer_add_text(writer->out, "}}");
}

static void add_end(const struct writer *writer, const struct traced_part *part, uint64_t slice_id) {
    open_edge(writer, part, slice_id, true);
    buffer_add_char(writer->out, '}');
}

/* Of those that start together: the whole, then the empty ones, and then each before those that it holds. */
static int compare_parts(const void *first, const void *second) {
    const struct traced_part *a = first;
    const struct traced_part *b = second;
    if (a->start_ns != b->start_ns)
        return time_is_before(a->start_ns, b->start_ns) ? -1 : 1;
    if ((a->kind == SPAN_REQUEST) != (b->kind == SPAN_REQUEST))
        return a->kind == SPAN_REQUEST ? -1 : 1;
    if (a->end_ns == b->end_ns)
        return (int)a->kind - (int)b->kind;
    if (a->end_ns == a->start_ns || b->end_ns == b->start_ns)
        return a->end_ns == a->start_ns ? -1 : 1;
    return time_is_before(b->end_ns, a->end_ns) ? -1 : 1;
}

/* An empty part at the very end of a request still belongs in it. */
static bool is_over_before(const struct traced_part *open, const struct traced_part *next) {
    if (open->kind == SPAN_REQUEST && open->end_ns == next->end_ns)
        return false;
    return !time_is_before(next->start_ns, open->end_ns);
}

void traced_requests_write_first(struct traced_requests *requests, struct tracks *tracks, struct buffer *out,
                                 const struct recorded_name *producer, uint64_t zero_ns) {
    struct traced_request *request = requests->list;
    const struct writer writer = {request, tracks, out, producer, zero_ns};
    const struct traced_part *open[DEEPEST];
    size_t depth = 0;
    uint64_t slice_id = ++requests->slice_ids_given;
    qsort(request->parts, request->part_count, sizeof *request->parts, compare_parts);
    for (const struct traced_part *part = request->parts; part < request->parts + request->part_count; part++) {
        for (; depth && is_over_before(open[depth - 1], part); depth--)
            add_end(&writer, open[depth - 1], slice_id);
        bool nests = !depth || (depth < DEEPEST && !time_is_before(open[depth - 1]->end_ns, part->end_ns));
        if (nests) {
            add_begin(&writer, part, slice_id);
            open[depth] = part;
            depth++;
        } else {
            uint64_t own_id = ++requests->slice_ids_given;
            add_begin(&writer, part, own_id);
            add_end(&writer, part, own_id);
        }
    }
    for (; depth; depth--)
        add_end(&writer, open[depth - 1], slice_id);
}
