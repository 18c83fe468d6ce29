#include "http/reply.h"

#include "base/alloc.h"
#include "http/negotiate.h"

/* An ordinary export is rendered in one go, so its figures are of one moment and its length is known.
 * A huge one is streamed, and so are all when many are being sent, which bounds their memory. */
enum { WHOLE_BYTES = 1 << 20, PIECE_BYTES = 64 << 10, MAX_WHOLE_IN_FLIGHT = 8 };
#define WHOLE_TURN_NS (5 * NS_PER_MS)
#define HEAD_TURN_NS (15 * NS_PER_MS) /* longer, since one of unknown length costs its connection */
#define SHARED_TURN_NS (2 * NS_PER_MS)
/* After this, whoever has not had a share waits for the next round, since even one piece each adds up. */
#define ROUND_NS (5 * NS_PER_MS)

struct transfer {
    struct replies *replies;
    struct MHD_Connection *connection;
    const char *content_type;
    bool is_head;
    struct transfer *prev, *next; /* among the waiting */
    struct export export;
    bool is_rendering;
    struct buffer rendered;
    size_t sent;
};

struct header_search {
    const char *name;
    struct buffer *found;
};

static enum MHD_Result on_header(void *data, enum MHD_ValueKind kind, const char *name, const char *value) {
    (void)kind;
    const struct header_search *search = data;
    if (!value || strcasecmp(name, search->name) != 0)
        return MHD_YES;
    if (search->found->size)
        buffer_add_char(search->found, ',');
    buffer_add_text(search->found, value);
    return MHD_YES;
}

const char *request_header(struct MHD_Connection *connection, const char *name, struct buffer *storage) {
    MHD_get_connection_values(connection, MHD_HEADER_KIND, on_header, &(struct header_search){name, storage});
    return buffer_text(storage);
}

static enum MHD_Result queue(struct MHD_Connection *connection, unsigned status, struct MHD_Response *response,
                             const char *content_type) {
    MHD_add_response_header(must(response), MHD_HTTP_HEADER_CONTENT_TYPE, content_type);
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    if (status == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer realm=\"infermeter\"");
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

enum MHD_Result reply_text(struct MHD_Connection *connection, unsigned status, const char *text) {
    return queue(connection, status, MHD_create_response_from_buffer(strlen(text), (char *)text, MHD_RESPMEM_MUST_COPY),
                 "text/plain; charset=utf-8");
}

enum MHD_Result reply_empty(struct MHD_Connection *connection, const char *content_type) {
    return queue(connection, MHD_HTTP_OK, MHD_create_response_from_buffer(0, "", MHD_RESPMEM_PERSISTENT), content_type);
}

void replies_free(struct replies *replies) {
    buffer_free(&replies->spare);
}

static bool is_round_over(const struct replies *replies) {
    return monotonic_ns() - replies->round_began_ns >= ROUND_NS;
}

bool replies_render_share(struct replies *replies, struct export *export, struct buffer *out, size_t enough_bytes) {
    uint64_t share_ns = SHARED_TURN_NS / replies->rendering_count;
    if (is_round_over(replies) || !export_refresh(export, share_ns))
        return true;
    return export_render(export, out, enough_bytes, share_ns);
}

const struct view *replies_quick_view(struct replies *replies) {
    pipeline_refresh(replies->pipeline, pipeline_ask_refresh(replies->pipeline),
                     is_round_over(replies) ? 0 : WHOLE_TURN_NS);
    return &replies->pipeline->view;
}

static void stop_rendering(struct transfer *transfer) {
    transfer->replies->rendering_count--;
    transfer->is_rendering = false;
    export_free(&transfer->export);
}

static bool is_scrape(enum export_kind kind) {
    return kind == EXPORT_TEXT || kind == EXPORT_OPENMETRICS || kind == EXPORT_PROTOBUF || kind == EXPORT_SNAPSHOT;
}

static void finish_rendering(struct transfer *transfer) {
    if (is_scrape(transfer->export.kind))
        pipeline_count_scrape(transfer->replies->pipeline, transfer->export.busy_ns);
    stop_rendering(transfer);
}

static ssize_t read_transfer(void *data, uint64_t position, char *out, size_t room) {
    (void)position;
    struct transfer *transfer = data;
    if (transfer->sent == transfer->rendered.size && transfer->is_rendering) {
        transfer->rendered.size = 0;
        transfer->sent = 0;
        if (!replies_render_share(transfer->replies, &transfer->export, &transfer->rendered, PIECE_BYTES))
            finish_rendering(transfer);
    }
    size_t left = transfer->rendered.size - transfer->sent;
    size_t size = left < room ? left : room;
    if (!size)
        return transfer->is_rendering ? 0 : MHD_CONTENT_READER_END_OF_STREAM; /* after 0, it asks again next round */
    memcpy(out, transfer->rendered.bytes + transfer->sent, size);
    transfer->sent += size;
    return (ssize_t)size;
}

static void free_transfer(void *data) {
    struct transfer *transfer = data;
    struct replies *replies = transfer->replies;
    if (transfer->is_rendering)
        stop_rendering(transfer);
    if (!replies->spare.bytes && transfer->rendered.capacity <= (size_t)2 * WHOLE_BYTES)
        replies->spare = transfer->rendered;
    else
        buffer_free(&transfer->rendered);
    free(transfer);
    replies->in_flight--;
}

static bool takes_gzip(struct MHD_Connection *connection) {
    struct buffer header = {0};
    bool gzip = negotiate_gzip(request_header(connection, MHD_HTTP_HEADER_ACCEPT_ENCODING, &header));
    buffer_free(&header);
    return gzip;
}

static bool is_ready(struct transfer *transfer) {
    if (transfer->replies->is_stopping)
        return export_refresh(&transfer->export, 3600 * NS_PER_SECOND);
    return !is_round_over(transfer->replies) && export_refresh(&transfer->export, WHOLE_TURN_NS);
}

static enum MHD_Result refuse(struct transfer *transfer) {
    unsigned status = transfer->export.is_unavailable ? MHD_HTTP_SERVICE_UNAVAILABLE : MHD_HTTP_NOT_FOUND;
    enum MHD_Result result = reply_text(transfer->connection, status, buffer_text(&transfer->export.refusal));
    export_free(&transfer->export);
    free(transfer);
    return result;
}

/* Takes a transfer whose view is fresh. */
static enum MHD_Result respond(struct transfer *transfer) {
    if (transfer->export.inquiry)
        export_end_inquiry(&transfer->export);
    if (!transfer->export.body)
        return refuse(transfer);
    struct replies *replies = transfer->replies;
    bool gzip = transfer->export.is_compressed;
    transfer->is_rendering = true;
    transfer->rendered = replies->spare;
    transfer->rendered.size = 0;
    replies->spare = (struct buffer){0};
    replies->rendering_count++;
    if (++replies->in_flight <= MAX_WHOLE_IN_FLIGHT &&
        !export_render(&transfer->export, &transfer->rendered, WHOLE_BYTES,
                       transfer->is_head ? HEAD_TURN_NS : WHOLE_TURN_NS))
        finish_rendering(transfer);
    struct MHD_Response *response =
        transfer->is_rendering
            ? MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, PIECE_BYTES, read_transfer, transfer, free_transfer)
            : MHD_create_response_from_buffer_with_free_callback_cls(transfer->rendered.size, transfer->rendered.bytes,
                                                                     free_transfer, transfer);
    MHD_add_response_header(must(response), MHD_HTTP_HEADER_VARY, "Accept, Accept-Encoding");
    /* libmicrohttpd 0.9.75 sends the last, empty chunk even for HEAD, where it would pass for the start
     * of the next reply. This closes the connection instead. */
    if (transfer->is_head && transfer->is_rendering)
        MHD_set_response_options(response, MHD_RF_HTTP_VERSION_1_0_ONLY, MHD_RO_END);
    if (gzip)
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_ENCODING, "gzip");
    return queue(transfer->connection, MHD_HTTP_OK, response, transfer->content_type);
}

static bool must_inquire(const struct transfer *transfer) {
    return transfer->export.inquiry && !transfer->replies->is_stopping;
}

enum MHD_Result reply_export(struct replies *replies, const struct http_request *request, struct export export,
                             const char *content_type) {
    struct transfer *transfer = alloc_zeroed(sizeof *transfer);
    *transfer = (struct transfer){.replies = replies,
                                  .connection = request->connection,
                                  .content_type = content_type,
                                  .is_head = request->is_head,
                                  .export = export};
    transfer->export.is_compressed = takes_gzip(request->connection);
    export_begin(&transfer->export, replies->pipeline);
    bool is_fresh = !replies->waiting && is_ready(transfer);
    if (is_fresh && !must_inquire(transfer))
        return respond(transfer);
    MHD_suspend_connection(request->connection);
    struct transfer **list = is_fresh ? &replies->inquiring : &replies->waiting;
    DL_APPEND(*list, transfer);
    return MHD_YES;
}

static void resume(struct transfer *transfer) {
    struct MHD_Connection *connection = transfer->connection;
    respond(transfer);
    MHD_resume_connection(connection);
}

static void pass_first_waiting(struct replies *replies) {
    struct transfer *transfer = replies->waiting;
    DL_DELETE(replies->waiting, transfer);
    if (must_inquire(transfer))
        DL_APPEND(replies->inquiring, transfer);
    else
        resume(transfer);
}

static void answer_inquiries(struct replies *replies) {
    for (struct transfer *transfer = replies->inquiring, *next; transfer; transfer = next) {
        next = transfer->next;
        if (must_inquire(transfer) && !answers_are_due(transfer->export.inquiry))
            continue;
        DL_DELETE(replies->inquiring, transfer);
        resume(transfer);
    }
}

void replies_begin_round(struct replies *replies) {
    replies->round_began_ns = monotonic_ns();
    while (replies->waiting && is_ready(replies->waiting))
        pass_first_waiting(replies);
    answer_inquiries(replies);
    /* Those under way get their time too, or a run of newcomers would keep them waiting. */
    replies->round_began_ns = monotonic_ns();
}

void replies_stop(struct replies *replies) {
    replies->is_stopping = true;
    replies_begin_round(replies);
}
