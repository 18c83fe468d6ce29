/* /events: the snapshot as server-sent events. */
#pragma once

#include "base/options.h"
#include "http/reply.h"

#include <microhttpd.h>

struct stream_options {
    uint64_t interval_ns;
    bool with_charts; /* `history` in the query and as the event's name, which is older than the history on disk */
    struct snapshot_options snapshot;
};

option_parser streams_parse_interval;

/* `wake` has the server run soon, which it must after a connection is resumed. */
struct streams *streams_start(uv_loop_t *loop, struct replies *replies, void (*wake)(void *), void *wake_data);

/* Resumes every suspended connection, so that the server can stop. It is freed when the loop next runs. */
void streams_stop(struct streams *streams);

enum MHD_Result streams_answer(struct streams *streams, struct MHD_Connection *connection,
                               const struct stream_options *options);
