/* Nothing is queued for a reader. An update is rendered, a piece at a time, only when the library asks
 * for bytes, which it does only when the socket has room. So a slow reader's next update is simply a
 * later one. Between updates the connection is suspended, and a timer resumes it. */
#include "http/streams.h"

#include "base/alloc.h"
#include "base/containers.h"

#include <netinet/tcp.h>

/* Streams last, so they may not take every connection: a scrape needs one too. */
enum { MAX_STREAMS = 64, PIECE_BYTES = 16 << 10, STALLED_READER_SECONDS = 600 };
#define MIN_INTERVAL_NS (100 * NS_PER_MS)
#define MAX_INTERVAL_NS (3600 * NS_PER_SECOND)

/* A comment this often keeps proxies from closing a quiet stream, and finds readers that have left. */
#define HEARTBEAT_NS (5 * NS_PER_SECOND)

/* However short the interval and large the snapshot, a stream takes at most a fifth of the loop's time,
 * and all of them together half. */
enum { REST_PER_WORK = 4 };

struct streams {
    uv_loop_t *loop;
    struct replies *replies;
    void (*wake)(void *);
    void *wake_data;
    struct stream *all;
    size_t count;
    bool stopping;
    uv_idle_t closer; /* never started: closing it frees us at the right time */
};

struct stream {
    struct streams *streams;
    struct MHD_Connection *connection;
    uv_timer_t timer;
    struct stream_options options;
    uint64_t due_ns, heartbeat_ns, busy_ns;
    bool suspended;
    uint64_t next_sample;
    bool is_rendering;
    struct export export; /* of the event that is being sent */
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

/* An update is the charts' new samples, if they are wanted and there are any, and then a snapshot. */
static void begin_event(struct stream *stream, bool may_be_charts) {
    struct replies *replies = stream->streams->replies;
    uint64_t samples = replies->pipeline->view.charts->end;
    bool is_charts = may_be_charts && stream->options.with_charts && stream->next_sample < samples;
    stream->export = (struct export){is_charts ? EXPORT_CHARTS : EXPORT_SNAPSHOT,
                                     .snapshot = snapshot_options_copy(&stream->options.snapshot),
                                     .first_sample = stream->next_sample};
    export_begin(&stream->export, replies->pipeline);
    if (is_charts)
        stream->next_sample = samples;
    buffer_add_text(&stream->piece, is_charts ? "event: history\ndata: " : "data: ");
    stream->is_rendering = true;
    replies->rendering_count++;
}

static void stop_rendering(struct stream *stream) {
    export_free(&stream->export);
    stream->is_rendering = false;
    stream->streams->replies->rendering_count--;
}

/* Updates keep to their beat, and those that a reader was too slow for are never made up. */
static void end_update(struct stream *stream, uint64_t now_ns) {
    uint64_t interval_ns = stream->options.interval_ns;
    uint64_t shared_rest = 2 * stream->streams->count - 1;
    uint64_t rested_ns = now_ns + stream->busy_ns * (shared_rest > REST_PER_WORK ? shared_rest : REST_PER_WORK);
    stream->due_ns += ((now_ns - stream->due_ns) / interval_ns + 1) * interval_ns;
    if (stream->due_ns < rested_ns)
        stream->due_ns = rested_ns;
    stream->busy_ns = 0;
}

/* Renders the next piece of the update that is under way or due, which may be empty. */
static void render(struct stream *stream) {
    uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    if (!stream->is_rendering)
        begin_event(stream, true);
    size_t from = stream->piece.size;
    bool more = replies_render_share(stream->streams->replies, &stream->export, &stream->piece, PIECE_BYTES);
    if (stream->piece.size > from)
        join_lines(&stream->piece, from);
    stream->busy_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
    if (more)
        return;
    bool was_charts = stream->export.kind == EXPORT_CHARTS;
    stop_rendering(stream);
    buffer_add_text(&stream->piece, "\n\n");
    if (was_charts)
        begin_event(stream, false);
    else
        end_update(stream, monotonic_ns());
}

static void resume(struct stream *stream) {
    if (!stream->suspended)
        return;
    stream->suspended = false;
    MHD_resume_connection(stream->connection);
    stream->streams->wake(stream->streams->wake_data);
}

static void on_timer(uv_timer_t *timer) {
    resume(timer->data);
}

static void suspend(struct stream *stream, uint64_t now_ns) {
    uint64_t until_ns = stream->due_ns < stream->heartbeat_ns ? stream->due_ns : stream->heartbeat_ns;
    buffer_free(&stream->piece);
    stream->suspended = true;
    MHD_suspend_connection(stream->connection);
    uv_update_time(stream->streams->loop);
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
    if (stream->streams->stopping)
        return MHD_CONTENT_READER_END_OF_STREAM;
    if (!position)
        allow_for_slow_reader(stream->connection);
    if (stream->sent == stream->piece.size) {
        uint64_t now_ns = monotonic_ns();
        stream->piece.size = 0;
        stream->sent = 0;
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
    size_t left = stream->piece.size - stream->sent;
    size_t size = left < room ? left : room;
    if (size)
        memcpy(out, stream->piece.bytes + stream->sent, size);
    stream->sent += size;
    return (ssize_t)size; /* after 0, it asks again next round */
}

static void on_stream_closed(uv_handle_t *timer) {
    free(timer->data);
}

static void close_stream(void *data) {
    struct stream *stream = data;
    if (stream->is_rendering)
        stop_rendering(stream);
    buffer_free(&stream->piece);
    snapshot_options_free(&stream->options.snapshot);
    DL_DELETE(stream->streams->all, stream);
    stream->streams->count--;
    uv_close((uv_handle_t *)&stream->timer, on_stream_closed);
}

enum MHD_Result streams_answer(struct streams *streams, struct MHD_Connection *connection,
                               const struct stream_options *options) {
    if (streams->count == MAX_STREAMS) {
        loss_count(LOSS_HTTP_STREAMS, 1, NULL, NULL);
        return reply_text(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "too many event streams are open; close one\n");
    }
    struct stream *stream = alloc_zeroed(sizeof *stream);
    *stream =
        (struct stream){.streams = streams, .connection = connection, .options = *options, .due_ns = monotonic_ns()};
    stream->options.snapshot = snapshot_options_copy(&options->snapshot);
    uv_timer_init(streams->loop, &stream->timer);
    stream->timer.data = stream;
    DL_APPEND(streams->all, stream);
    streams->count++;
    struct MHD_Response *response =
        must(MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, PIECE_BYTES, read_stream, stream, close_stream));
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, "text/event-stream");
    MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    MHD_add_response_header(response, "X-Accel-Buffering", "no"); /* or nginx would hold updates back */
    enum MHD_Result result = MHD_queue_response(connection, MHD_HTTP_OK, response);
    MHD_destroy_response(response);
    return result;
}

const char *streams_parse_interval(const struct option_spec *spec, const char *text, void *field) {
    const uint64_t *ns = field;
    bool good = !option_duration(spec, text, field) && *ns >= MIN_INTERVAL_NS && *ns <= MAX_INTERVAL_NS;
    return good ? NULL : "a duration from 100ms to 1h";
}

struct streams *streams_start(uv_loop_t *loop, struct replies *replies, void (*wake)(void *), void *wake_data) {
    struct streams *streams = alloc_zeroed(sizeof *streams);
    *streams = (struct streams){.loop = loop, .replies = replies, .wake = wake, .wake_data = wake_data};
    return streams;
}

static void on_closed(uv_handle_t *handle) {
    free(handle->data);
}

void streams_stop(struct streams *streams) {
    streams->stopping = true;
    for (struct stream *stream = streams->all; stream; stream = stream->next)
        resume(stream);
    /* A few rounds let the readers that keep up see an end, and not a broken connection. */
    for (int round = 0; round < 3 && streams->all; round++)
        MHD_run(MHD_get_connection_info(streams->all->connection, MHD_CONNECTION_INFO_DAEMON)->daemon);
    /* The streams that are left still point here until the server has stopped. */
    uv_idle_init(streams->loop, &streams->closer);
    streams->closer.data = streams;
    uv_close((uv_handle_t *)&streams->closer, on_closed);
}
