#include "http/export.h"

#include "format/charts.h"
#include "format/gzip.h"
#include "format/protobuf.h"
#include "format/text.h"
#include "format/trace.h"

static struct body *start_body(const struct export *export) {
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
        return trace_body(view, export->span_ns, export->with_ids);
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
    if (pipeline_refresh(export->pipeline, export->ticket, work_ns))
        export->body = export->is_compressed ? gzip_body(start_body(export)) : start_body(export);
    export->busy_ns += monotonic_ns() - start_ns;
    return export->body != NULL;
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
    *export = (struct export){0};
}
