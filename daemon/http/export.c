#include "http/export.h"

#include "base/text.h"
#include "format/charts.h"
#include "format/gzip.h"
#include "format/protobuf.h"
#include "format/remembered.h"
#include "format/requests.h"
#include "format/text.h"
#include "format/trace.h"

#define HISTORY_IS_BUSY "Too many queries wait for the history: try again."

static struct body *start_request_trace(struct export *export, const struct view *view) {
    struct explained *request = request_search_for_id(view, export->requests.id);
    if (request)
        return trace_request_body(view, request, export->is_brief);
    buffer_add_text(&export->refusal, "No request has the id ");
    text_add_quoted(&export->refusal, export->requests.id);
    buffer_add_text(&export->refusal, ". ");
    remembered_describe_memory(view, &export->refusal);
    buffer_add_char(&export->refusal, '\n');
    return NULL;
}

static bool may_ask(struct export *export) {
    export->is_unavailable = history_is_busy(export->pipeline->history);
    loss_count(LOSS_HTTP_HISTORY, export->is_unavailable, NULL, NULL);
    return !export->is_unavailable;
}

static struct body *start_requests(struct export *export, const struct view *view) {
    struct history *history = export->pipeline->history;
    if (!answers_need_history(history, view, &export->requests))
        return requests_body(view, &export->requests, NULL);
    if (!may_ask(export))
        return requests_body(view, &export->requests, HISTORY_IS_BUSY);
    export->inquiry = answers_ask_requests(history, view, &export->requests);
    return NULL;
}

static struct body *start_history(struct export *export) {
    struct history *history = export->pipeline->history;
    if (!history)
        buffer_add_text(&export->refusal, "History is off: start the daemon with --state-dir DIR --history-size 1G.\n");
    else if (!may_ask(export))
        buffer_add_text(&export->refusal, HISTORY_IS_BUSY "\n");
    else
        export->inquiry = answers_ask_span(history, &export->span);
    return NULL;
}

static struct body *start_body(struct export *export) {
    const struct view *view = &export->pipeline->view;
    switch (export->kind) {
    case EXPORT_TEXT:
        return text_body(view, &export->exposition);
    case EXPORT_OPENMETRICS:
        return openmetrics_body(view, &export->exposition);
    case EXPORT_PROTOBUF:
        return protobuf_body(view, &export->exposition);
    case EXPORT_SNAPSHOT:
        return snapshot_body(view, &export->snapshot);
    case EXPORT_TRACE:
        return export->requests.id ? start_request_trace(export, view)
                                   : trace_body(view, export->span_ns, export->with_ids);
    case EXPORT_REQUESTS:
        return start_requests(export, view);
    case EXPORT_HISTORY:
        return start_history(export);
    default:
        return charts_body(view, export->first_sample, &export->snapshot.models);
    }
}

void export_begin(struct export *export, struct pipeline *pipeline) {
    export->pipeline = pipeline;
    if (export->kind == EXPORT_CHARTS)
        export->body = start_body(export); /* a refresh adds nothing to them */
    else
        export->ticket = pipeline_ask_refresh(pipeline);
}

static void take_body(struct export *export, struct body *body) {
    export->body = body && export->is_compressed ? gzip_body(body) : body;
}

bool export_refresh(struct export *export, uint64_t work_ns) {
    if (export->body)
        return true;
    uint64_t start_ns = monotonic_ns();
    bool is_fresh = pipeline_refresh(export->pipeline, export->ticket, work_ns);
    if (is_fresh)
        take_body(export, start_body(export));
    export->busy_ns += monotonic_ns() - start_ns;
    return is_fresh;
}

void export_end_inquiry(struct export *export) {
    struct view *view = &export->pipeline->view;
    view->history = history_status(export->pipeline->history);
    if (export->kind == EXPORT_REQUESTS)
        take_body(export, answers_requests_body(export->inquiry, view, &export->requests));
    else
        take_body(export, answers_span_body(export->inquiry, view, &export->refusal));
    export->is_unavailable = !export->body;
    inquiry_drop(export->inquiry);
    export->inquiry = NULL;
}

bool export_render(struct export *export, struct buffer *out, size_t enough_bytes, uint64_t work_ns) {
    uint64_t start_ns = monotonic_ns();
    uint64_t spent_ns;
    bool more;
    do {
        more = export->body->next(export->body, out);
        spent_ns = monotonic_ns() - start_ns;
    } while (more && out->size < enough_bytes && spent_ns <= work_ns);
    export->busy_ns += spent_ns;
    return more;
}

void export_free(struct export *export) {
    if (export->body)
        export->body->destroy(export->body);
    filter_free(&export->exposition.names);
    snapshot_options_free(&export->snapshot);
    request_query_free(&export->requests);
    filter_free(&export->span.models);
    buffer_free(&export->refusal);
    *export = (struct export){0};
}
