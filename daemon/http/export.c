#include "http/export.h"

#include "base/text.h"
#include "format/charts.h"
#include "format/gzip.h"
#include "format/protobuf.h"
#include "format/requests.h"
#include "format/text.h"
#include "format/trace.h"

static struct body *start_request_trace(struct export *export, const struct view *view) {
    struct explained *request = request_search_for_id(view, export->requests.id);
    if (request)
        return trace_request_body(view, request, export->is_brief);
    buffer_add_text(&export->not_found, "No request has the id ");
    text_add_quoted(&export->not_found, export->requests.id);
    buffer_add_text(&export->not_found, ". ");
    requests_describe_memory(view, &export->not_found);
    buffer_add_char(&export->not_found, '\n');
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
        return requests_body(view, &export->requests);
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

bool export_refresh(struct export *export, uint64_t work_ns) {
    if (export->body)
        return true;
    uint64_t start_ns = monotonic_ns();
    bool is_fresh = pipeline_refresh(export->pipeline, export->ticket, work_ns);
    if (is_fresh)
        export->body = start_body(export);
    if (export->body && export->is_compressed)
        export->body = gzip_body(export->body);
    export->busy_ns += monotonic_ns() - start_ns;
    return is_fresh;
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
    buffer_free(&export->not_found);
    *export = (struct export){0};
}
