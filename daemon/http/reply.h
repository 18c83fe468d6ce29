/* Turning text and exports into HTTP responses. */
#pragma once

#include "http/export.h"

#include <microhttpd.h>

/* A GET or a HEAD that has arrived whole. */
struct http_request {
    struct MHD_Connection *connection;
    const char *path;
    const char *query; /* what followed the '?', still encoded */
    bool is_head;
};

/* Every line of a request's header that is a list, joined in `storage`, which the caller frees. */
const char *request_header(struct MHD_Connection *connection, const char *name, struct buffer *storage);

enum MHD_Result reply_text(struct MHD_Connection *connection, unsigned status, const char *text);
enum MHD_Result reply_empty(struct MHD_Connection *connection, const char *content_type);

/* All the exports that are being rendered, streams included, share the time of each of the server's rounds. */
struct replies {
    struct pipeline *pipeline;
    struct transfer *waiting;   /* for a refresh or for their turn, with their connections suspended */
    struct transfer *inquiring; /* likewise for the history, and in nobody's way */
    size_t rendering_count;
    size_t in_flight; /* replies that are being rendered or sent */
    uint64_t round_began_ns;
    bool is_stopping;
    struct buffer spare; /* the last reply's memory, since faulting in fresh pages would take as long as rendering */
};

/* Call before each of the server's rounds, and have another soon while any reply is waiting. */
void replies_begin_round(struct replies *replies);

/* Answers those that are waiting, and lets no more wait, so that the server can stop. */
void replies_stop(struct replies *replies);

void replies_free(struct replies *replies);

/* Appends an export's share of this round, up to about `enough_bytes` in `out`. That may be nothing.
 * Returns whether there is more. */
bool replies_render_share(struct replies *replies, struct export *export, struct buffer *out, size_t enough_bytes);

/* The view, as fresh as a few milliseconds can make it. For an answer that must not wait. */
const struct view *replies_quick_view(struct replies *replies);

/* Takes over an export and sends it, compressed if the client takes gzip. */
enum MHD_Result reply_export(struct replies *replies, const struct http_request *request, struct export export,
                             const char *content_type);
