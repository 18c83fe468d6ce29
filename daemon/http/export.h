/* One use of a format: it waits for the view to be fresh, and then renders for as long as it is allowed. */
#pragma once

#include "format/exposition.h"
#include "format/request_search.h"
#include "format/snapshot.h"
#include "history/answers.h"
#include "service/pipeline.h"

enum export_kind {
    EXPORT_TEXT,
    EXPORT_OPENMETRICS,
    EXPORT_PROTOBUF,
    EXPORT_SNAPSHOT,
    EXPORT_TRACE,
    EXPORT_REQUESTS,
    EXPORT_HISTORY,
    EXPORT_CHARTS
};

struct export {
    /* What is asked for. It owns the filters. */
    enum export_kind kind;
    struct exposition_options exposition;
    struct snapshot_options snapshot; /* its models narrow the charts too */
    uint64_t span_ns;                 /* of a trace */
    bool with_ids, is_brief;          /* likewise */
    struct request_query requests;    /* its id chooses a trace too */
    struct span_query span;
    uint64_t first_sample; /* of the charts */
    bool is_compressed;

    struct pipeline *pipeline;
    uint64_t ticket;
    struct inquiry *inquiry; /* while the history is being asked */
    struct body *body;       /* NULL until the view is fresh, and the history has answered */
    struct buffer refusal;   /* what to say instead of a body */
    bool is_unavailable;     /* for now, as opposed to lacking what was asked for */
    uint64_t busy_ns;
};

/* The export will hold all that was recorded before this call. It must not move afterwards. */
void export_begin(struct export *export, struct pipeline *pipeline);

/* Works on the refresh for about `work_ns`, and returns whether that is over. The export then has a body, a
 * refusal or an inquiry. */
bool export_refresh(struct export *export, uint64_t work_ns);

/* Turns its inquiry into a body or a refusal. One that is not done yet is given up. */
void export_end_inquiry(struct export *export);

/* Appends at least one piece, and goes on until `out` has `enough_bytes` or `work_ns` have gone.
 * Returns whether there is more. */
bool export_render(struct export *export, struct buffer *out, size_t enough_bytes, uint64_t work_ns);

void export_free(struct export *export);
