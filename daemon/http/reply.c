#include "http/reply.h"

#include "base/alloc.h"
#include "export/gzip.h"
#include "http/negotiate.h"

/* An ordinary export is rendered in one go, so its figures are of one moment and its length is known.
 * A huge one is streamed, and so are all when many are being sent, which bounds their memory. */
enum { WHOLE_BYTES = 1 << 20, PIECE_BYTES = 64 << 10, MAX_WHOLE_IN_FLIGHT = 8 };
#define WHOLE_TURN_NS (5 * NS_PER_MS)
#define HEAD_TURN_NS (50 * NS_PER_MS) /* longer, since one of unknown length costs its connection */
#define SHARED_TURN_NS (2 * NS_PER_MS)

struct transfer {
    struct view *view;
    struct body *body; /* NULL once it has all been rendered */
    struct buffer rendered;
    size_t sent;
    uint64_t busy_ns;
};

static size_t in_flight;

/* The last reply's memory, since faulting in fresh pages would take as long as rendering into them. */
static struct buffer spare;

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

/* Renders at least one piece, which may be empty. */
static void render(struct transfer *transfer, size_t enough_bytes, uint64_t enough_ns) {
    uint64_t start_ns = monotonic_ns(), spent_ns = 0;
    bool more = true;
    transfer->rendered.size = transfer->sent = 0;
    while (more && transfer->rendered.size < enough_bytes && spent_ns <= enough_ns) {
        more = transfer->body->next(transfer->body, &transfer->rendered);
        spent_ns = monotonic_ns() - start_ns;
    }
    transfer->busy_ns += spent_ns;
    if (more)
        return;
    transfer->body->destroy(transfer->body);
    transfer->body = NULL;
    view_count_scrape(transfer->view, transfer->busy_ns);
}

/* Streams share a turn, so that many of them keep the loop no longer than one. */
static void render_share(struct transfer *transfer) {
    render(transfer, PIECE_BYTES, SHARED_TURN_NS / in_flight);
}

static ssize_t read_transfer(void *data, uint64_t position, char *out, size_t room) {
    (void)position;
    struct transfer *transfer = data;
    if (transfer->sent == transfer->rendered.size && transfer->body)
        render_share(transfer);
    size_t left = transfer->rendered.size - transfer->sent, size = left < room ? left : room;
    if (!size)
        return transfer->body ? 0 : MHD_CONTENT_READER_END_OF_STREAM; /* after 0, it asks again next round */
    memcpy(out, transfer->rendered.bytes + transfer->sent, size);
    transfer->sent += size;
    return (ssize_t)size;
}

static void free_transfer(void *data) {
    struct transfer *transfer = data;
    if (transfer->body)
        transfer->body->destroy(transfer->body);
    if (!spare.bytes && transfer->rendered.capacity <= (size_t)2 * WHOLE_BYTES)
        spare = transfer->rendered;
    else
        buffer_free(&transfer->rendered);
    free(transfer);
    in_flight--;
}

static bool takes_gzip(struct MHD_Connection *connection) {
    struct buffer header = {0};
    bool gzip = negotiate_gzip(request_header(connection, MHD_HTTP_HEADER_ACCEPT_ENCODING, &header));
    buffer_free(&header);
    return gzip;
}

enum MHD_Result reply_export(const struct http_request *request, struct view *view, body_maker *make, const void *wish,
                             const char *content_type) {
    struct MHD_Connection *connection = request->connection;
    uint64_t start_ns = monotonic_ns();
    view_refresh(view);
    struct transfer *transfer = alloc_zeroed(sizeof *transfer);
    *transfer = (struct transfer){.view = view, .body = make(view, wish), .busy_ns = monotonic_ns() - start_ns};
    transfer->rendered = spare;
    spare = (struct buffer){0};
    bool gzip = takes_gzip(connection);
    if (gzip)
        transfer->body = gzip_body(transfer->body);
    if (++in_flight <= MAX_WHOLE_IN_FLIGHT)
        render(transfer, WHOLE_BYTES, request->is_head ? HEAD_TURN_NS : WHOLE_TURN_NS);
    else
        render_share(transfer);
    struct MHD_Response *response =
        transfer->body
            ? MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, PIECE_BYTES, read_transfer, transfer, free_transfer)
            : MHD_create_response_from_buffer_with_free_callback_cls(transfer->rendered.size, transfer->rendered.bytes,
                                                                     free_transfer, transfer);
    MHD_add_response_header(must(response), MHD_HTTP_HEADER_VARY, "Accept, Accept-Encoding");
    /* libmicrohttpd 0.9.75 sends the last, empty chunk even for HEAD, where it would pass for the start
     * of the next reply. This closes the connection instead. */
    if (request->is_head && transfer->body)
        MHD_set_response_options(response, MHD_RF_HTTP_VERSION_1_0_ONLY, MHD_RO_END);
    if (gzip)
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_ENCODING, "gzip");
    return queue(connection, MHD_HTTP_OK, response, content_type);
}
