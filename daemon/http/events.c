/* Nothing is queued for a reader. An update is rendered, a piece at a time, only when the library asks
 * for bytes, which it does only when the socket has room. So a slow reader's next update is simply a
 * later one. Between updates the connection is suspended, and a timer resumes it. */
#include "http/events.h"

#include "base/alloc.h"
#include "export/history.h"
#include "http/reply.h"

#include <netinet/tcp.h>
#include <utlist.h>

/* Streams last, so they may not take every connection: a scrape needs one too. */
enum { MAX_STREAMS = 64, PIECE_BYTES = 16 << 10, STALLED_READER_SECONDS = 600 };
#define MIN_INTERVAL_NS (100 * NS_PER_MS)
#define MAX_INTERVAL_NS (3600 * NS_PER_SECOND)

/* A comment this often keeps proxies from closing a quiet stream, and finds readers that have left. */
#define HEARTBEAT_NS (5 * NS_PER_SECOND)

/* However short the interval and large the snapshot, a stream takes at most a fifth of the loop's time. */
enum { REST_PER_WORK = 4 };

struct events {
    uv_loop_t *loop;
    struct view *view;
    struct history *history;
    void (*wake)(void *);
    void *wake_data;
    struct stream *streams;
    size_t stream_count;
    bool stopping;
    uv_idle_t closer; /* never started: closing it frees us at the right time */
};

struct stream {
    struct events *events;
    struct MHD_Connection *connection;
    uv_timer_t timer;
    struct events_options options;
    uint64_t due_ns, heartbeat_ns, busy_ns;
    bool suspended;
    uint64_t next_sample;
    enum { BETWEEN_UPDATES, IN_HISTORY, IN_SNAPSHOT } place;
    struct body *body; /* of the event that is being sent */
    struct buffer piece;
    size_t sent;
    struct stream *prev, *next;
};

/* An event's data is one line. JSON escapes the newlines in its strings, so the rest are only layout. */
static void join_lines(struct buffer *piece, size_t from) {
    char *out = piece->bytes + from;
    bool in_margin = false;
    for (const char *in = out; in < piece->bytes + piece->size; in++) {
        in_margin = *in == '\n' || (in_margin && *in == ' ');
        if (!in_margin)
            *out++ = *in;
    }
    buffer_commit(piece, out);
}

static void begin_history(struct stream *stream) {
    stream->place = IN_HISTORY;
    stream->body = history_body(stream->events->history, stream->next_sample, &stream->options.snapshot.models);
    stream->next_sample = history_end(stream->events->history);
    buffer_add_text(&stream->piece, "event: history\ndata: ");
}

static void begin_snapshot(struct stream *stream) {
    view_refresh(stream->events->view);
    stream->place = IN_SNAPSHOT;
    stream->body = snapshot_body_with(stream->events->view, &stream->options.snapshot);
    buffer_add_text(&stream->piece, "data: ");
}

/* Updates keep to their beat, and those that a reader was too slow for are never made up. */
static void end_update(struct stream *stream, uint64_t now_ns) {
    uint64_t interval_ns = stream->options.interval_ns;
    stream->due_ns += ((now_ns - stream->due_ns) / interval_ns + 1) * interval_ns;
    uint64_t rested_ns = now_ns + stream->busy_ns * REST_PER_WORK;
    if (stream->due_ns < rested_ns)
        stream->due_ns = rested_ns;
    stream->busy_ns = 0;
    stream->place = BETWEEN_UPDATES;
}

/* Renders the next piece of the update that is under way or due. */
static void render(struct stream *stream) {
    uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    if (stream->place == BETWEEN_UPDATES && stream->options.with_history &&
        stream->next_sample < history_end(stream->events->history))
        begin_history(stream);
    else if (!stream->body)
        begin_snapshot(stream);
    size_t from = stream->piece.size;
    bool more = true;
    while (more && stream->piece.size < PIECE_BYTES)
        more = stream->body->next(stream->body, &stream->piece);
    join_lines(&stream->piece, from);
    stream->busy_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
    if (more)
        return;
    stream->body->destroy(stream->body);
    stream->body = NULL;
    buffer_add_text(&stream->piece, "\n\n");
    if (stream->place == IN_SNAPSHOT)
        end_update(stream, monotonic_ns());
}

static void resume(struct stream *stream) {
    if (!stream->suspended)
        return;
    stream->suspended = false;
    MHD_resume_connection(stream->connection);
    stream->events->wake(stream->events->wake_data);
}

static void on_timer(uv_timer_t *timer) {
    resume(timer->data);
}

static void suspend(struct stream *stream, uint64_t now_ns) {
    uint64_t until_ns = stream->due_ns < stream->heartbeat_ns ? stream->due_ns : stream->heartbeat_ns;
    buffer_free(&stream->piece);
    stream->suspended = true;
    MHD_suspend_connection(stream->connection);
    uv_update_time(stream->events->loop);
    uv_timer_start(&stream->timer, on_timer, (until_ns - now_ns) / NS_PER_MS + 1, 0);
}

/* Left to itself, the kernel would hold megabytes of stale updates for a slow reader, and the library
 * would take that reader for idle. */
static void allow_for_slow_reader(struct MHD_Connection *connection) {
    int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){PIECE_BYTES}, sizeof(int));
    MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, (unsigned)STALLED_READER_SECONDS);
}

static ssize_t read_stream(void *data, uint64_t position, char *out, size_t room) {
    struct stream *stream = data;
    if (stream->events->stopping)
        return MHD_CONTENT_READER_END_OF_STREAM;
    if (!position)
        allow_for_slow_reader(stream->connection); /* only now, as a HEAD request never gets here */
    if (stream->sent == stream->piece.size) {
        uint64_t now_ns = monotonic_ns();
        stream->piece.size = stream->sent = 0;
        if (now_ns >= stream->due_ns) {
            render(stream);
        } else if (now_ns >= stream->heartbeat_ns) {
            buffer_add_text(&stream->piece, ":\n\n");
        } else {
            suspend(stream, now_ns);
            return 0;
        }
        stream->heartbeat_ns = now_ns + HEARTBEAT_NS;
    }
    size_t left = stream->piece.size - stream->sent, size = left < room ? left : room;
    memcpy(out, stream->piece.bytes + stream->sent, size);
    stream->sent += size;
    return (ssize_t)size;
}

static void on_stream_closed(uv_handle_t *timer) {
    free(timer->data);
}

static void close_stream(void *data) {
    struct stream *stream = data;
    if (stream->body)
        stream->body->destroy(stream->body);
    buffer_free(&stream->piece);
    snapshot_options_free(&stream->options.snapshot);
    DL_DELETE(stream->events->streams, stream);
    stream->events->stream_count--;
    uv_close((uv_handle_t *)&stream->timer, on_stream_closed);
}

enum MHD_Result events_answer(struct events *events, struct MHD_Connection *connection,
                              const struct events_options *options) {
    if (events->stream_count == MAX_STREAMS) {
        if (log_is_first("events", NULL))
            LOG(LOG_LEVEL_WARN, "too many event streams", LOG_INTEGER("limit", MAX_STREAMS));
        return reply_text(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "too many event streams are open; close one\n");
    }
    struct stream *stream = alloc_zeroed(sizeof *stream);
    *stream =
        (struct stream){.events = events, .connection = connection, .options = *options, .due_ns = monotonic_ns()};
    stream->options.snapshot = snapshot_options_copy(&options->snapshot);
    uv_timer_init(events->loop, &stream->timer);
    stream->timer.data = stream;
    DL_APPEND(events->streams, stream);
    events->stream_count++;
    struct MHD_Response *response =
        must(MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, PIECE_BYTES, read_stream, stream, close_stream));
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, "text/event-stream");
    MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    MHD_add_response_header(response, "X-Accel-Buffering", "no"); /* or nginx would hold updates back */
    enum MHD_Result result = MHD_queue_response(connection, MHD_HTTP_OK, response);
    MHD_destroy_response(response);
    return result;
}

const char *events_parse_interval(const struct option_spec *spec, const char *text, void *field) {
    const uint64_t *ns = field;
    bool good = !option_duration(spec, text, field) && *ns >= MIN_INTERVAL_NS && *ns <= MAX_INTERVAL_NS;
    return good ? NULL : "a duration from 100ms to 1h";
}

struct events *events_start(uv_loop_t *loop, struct view *view, void (*wake)(void *), void *wake_data) {
    struct events *events = alloc_zeroed(sizeof *events);
    *events = (struct events){
        .loop = loop, .view = view, .history = history_start(loop, view), .wake = wake, .wake_data = wake_data};
    return events;
}

static void on_closed(uv_handle_t *handle) {
    free(handle->data);
}

void events_stop(struct events *events) {
    events->stopping = true;
    for (struct stream *stream = events->streams; stream; stream = stream->next)
        resume(stream);
    /* A few rounds let the readers that keep up see an end, and not a broken connection. */
    for (int round = 0; round < 3 && events->streams; round++)
        MHD_run(MHD_get_connection_info(events->streams->connection, MHD_CONNECTION_INFO_DAEMON)->daemon);
    history_stop(events->history);
    /* The streams that are left still point here until the server has stopped. */
    uv_idle_init(events->loop, &events->closer);
    events->closer.data = events;
    uv_close((uv_handle_t *)&events->closer, on_closed);
}
