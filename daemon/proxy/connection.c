#include "proxy/connection.h"

#include "base/alloc.h"
#include "base/clock.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

/* Nothing here times out while both peers are there, so the kernel must notice one that has vanished. */
enum { KEEPALIVE_IDLE_SECONDS = 60, KEEPALIVE_GAP_SECONDS = 15, KEEPALIVE_PROBES = 8 };

/* How long a client that was turned away has to read why. */
#define TURNED_AWAY_NS (5 * NS_PER_SECOND)
#define ROOM_PATIENCE_NS (30 * NS_PER_SECOND)

struct backlog {
    uv_write_t write;
    size_t size;
    char bytes[];
};

struct side {
    uv_tcp_t socket; /* it works for a Unix socket too */
    int fd;          /* -1 until it is connected */
    struct side *peer;
    struct backlog *backlog; /* for it to take, or NULL */
    bool has_ended;          /* it will send no more */
    bool is_shut;            /* and has been told that its peer will not */
    bool has_failed;         /* it takes no more */
};

enum stage {
    DIALING,
    AWAITING_REQUEST, /* the server was down, but may be up by the time that the client speaks */
    AWAITING_ROOM,    /* in the queue of a Unix socket, which unlike a port does not make us wait */
    RELAYING,
    UNREACHABLE, /* the request is being read, to be answered here */
    TURNED_AWAY,
    CLOSED
};

struct connection {
    struct connections *connections;
    struct side client, server;
    enum stage stage;
    struct dial *dial;
    int dial_error;
    uint64_t first_busy_ns, turned_away_ns;
    int open_handles;
    struct conversation conversation;
    struct connection *prev, *next;
};

static void advance(struct connection *connection);
static void start_reading(struct side *side);

static struct connection *connection_of(const struct side *side) {
    return side->socket.data;
}

/* Up to date with all that has been relayed. */
static struct conversation *conversation_of(struct connection *connection) {
    pieces_read(&connection->connections->pieces);
    return &connection->conversation;
}

static uv_stream_t *stream_of(struct side *side) {
    return (uv_stream_t *)&side->socket;
}

static bool is_client(const struct side *side) {
    return side == &connection_of(side)->client;
}

/* Sockets */

static void set_option(const struct side *side, int level, int option, int value) {
    setsockopt(side->fd, level, option, &value, sizeof value);
}

/* A peer that is cut off must not take what it has got for the whole, even if this process is killed. So a
 * close resets the connection, unless it is known to be in order. */
static void set_close_resets(const struct side *side, bool resets) {
    setsockopt(side->fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = resets}, sizeof(struct linger));
}

static void adopt_socket(struct side *side) {
    uv_fileno((uv_handle_t *)&side->socket, &side->fd);
    set_close_resets(side, true);
    set_option(side, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(side, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(side, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_SECONDS);
    set_option(side, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_GAP_SECONDS);
    set_option(side, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
    start_reading(side);
}

static int take_error(const struct side *side) {
    int error = 0;
    getsockopt(side->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    return error;
}

static bool has_got_everything(const struct side *side) {
    int unacknowledged = 0;
    return !side->backlog && (ioctl(side->fd, SIOCOUTQ, &unacknowledged) != 0 || !unacknowledged);
}

/* Closing */

static void on_closed(uv_handle_t *handle) {
    struct connection *connection = handle->data;
    if (--connection->open_handles)
        return;
    free(connection->server.backlog); /* one that never had a socket to go to */
    free(connection);
}

static void cut_off(struct connection *connection, enum parting parting) {
    connection->stage = CLOSED;
    DL_DELETE(connection->connections->all, connection);
    upstream_hang_up(&connection->dial);
    uv_close((uv_handle_t *)&connection->client.socket, on_closed);
    uv_close((uv_handle_t *)&connection->server.socket, on_closed);
    conversation_end(conversation_of(connection), parting, monotonic_ns());
}

static void close_in_order(struct connection *connection, enum parting parting) {
    set_close_resets(&connection->client, false);
    set_close_resets(&connection->server, false);
    cut_off(connection, parting);
}

/* Writing */

static void drop_backlog(struct side *side) {
    struct connection *connection = connection_of(side);
    free(side->backlog);
    side->backlog = NULL;
    if (connection->stage == CLOSED)
        return;
    start_reading(side->peer);
    if (is_client(side))
        conversation_set_held_up(conversation_of(connection), false, monotonic_ns());
}

static void on_written(uv_write_t *write, int status) {
    struct side *side = write->data;
    side->has_failed |= status != 0;
    drop_backlog(side);
    advance(connection_of(side));
}

static void write_backlog(struct side *side) {
    uv_buf_t piece = {side->backlog->bytes, side->backlog->size};
    side->backlog->write.data = side;
    if (uv_write(&side->backlog->write, stream_of(side), &piece, 1, on_written) == 0)
        return;
    side->has_failed = true;
    drop_backlog(side);
}

static void keep_for_later(struct side *side, const char *bytes, size_t size) {
    side->backlog = alloc_zeroed(sizeof *side->backlog + size);
    side->backlog->size = size;
    memcpy(side->backlog->bytes, bytes, size);
    uv_read_stop(stream_of(side->peer));
    if (is_client(side))
        conversation_set_held_up(conversation_of(connection_of(side)), true, monotonic_ns());
    if (side->fd >= 0)
        write_backlog(side);
}

static void send_to(struct side *side, char *bytes, size_t size) {
    if (side->has_failed)
        return;
    int sent = side->fd >= 0 ? uv_try_write(stream_of(side), &(uv_buf_t){bytes, size}, 1) : 0;
    if (sent == UV_EAGAIN)
        sent = 0;
    if (sent < 0)
        side->has_failed = true;
    else if ((size_t)sent < size)
        keep_for_later(side, bytes + sent, size - (size_t)sent);
}

/* Reading */

static void lend_piece(uv_handle_t *handle, size_t suggested, uv_buf_t *piece) {
    (void)suggested;
    struct connection *connection = handle->data;
    *piece = (uv_buf_t){pieces_make_room(&connection->connections->pieces), PIECE_BYTES};
}

static void relay_piece(struct side *side, char *bytes, size_t size) {
    struct connection *connection = connection_of(side);
    struct piece piece = {&connection->conversation, monotonic_ns(), size, is_client(side)};
    pieces_add(&connection->connections->pieces, piece);
    send_to(side->peer, bytes, size);
}

static void note_end(struct side *side, bool has_failed) {
    struct conversation *conversation = conversation_of(connection_of(side));
    side->has_ended = true;
    side->has_failed |= has_failed;
    uv_read_stop(stream_of(side));
    if (is_client(side))
        conversation_note_client_end(conversation, monotonic_ns());
    else if (side->has_failed)
        conversation_end(conversation, PARTING_SERVER_LEFT, monotonic_ns());
    else
        conversation_note_server_end(conversation, monotonic_ns());
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *piece) {
    struct side *side = CONTAINER_OF(stream, struct side, socket);
    /* libuv takes a reset that comes with the last bytes for their usual end. */
    if (size > 0)
        relay_piece(side, piece->base, (size_t)size);
    else if (size < 0)
        note_end(side, size != UV_EOF || take_error(side) == ECONNRESET);
    advance(connection_of(side));
}

static void start_reading(struct side *side) {
    if (side->fd >= 0 && !side->has_ended && uv_read_start(stream_of(side), lend_piece, on_read) == UV_ENOTCONN)
        note_end(side, true);
}

/* Reaching the server */

static void on_dialed(void *context, int fd, int error) {
    struct connection *connection = context;
    struct side *server = &connection->server;
    if (error == EAGAIN && !connection->first_busy_ns)
        connection->first_busy_ns = monotonic_ns();
    if (error == EAGAIN && monotonic_ns() - connection->first_busy_ns < ROOM_PATIENCE_NS) {
        connection->stage = AWAITING_ROOM;
        return;
    }
    connection->dial_error = error;
    connection->connections->books->news->connect_error = error;
    if (!error) {
        connection->stage = RELAYING;
        uv_tcp_open(&server->socket, fd);
        adopt_socket(server);
        if (server->backlog)
            write_backlog(server);
    } else if (server->backlog) {
        connection->stage = UNREACHABLE;
        server->has_failed = true;
        drop_backlog(server);
    } else {
        connection->stage = AWAITING_REQUEST;
    }
    advance(connection);
}

static void dial(struct connection *connection) {
    struct connections *connections = connection->connections;
    connection->stage = DIALING;
    upstream_dial(connections->upstream, connections->loop, &connection->dial, on_dialed, connection);
}

static void send_bad_gateway(struct connection *connection, bool with_body) {
    struct buffer body = {0};
    struct buffer reply = {0};
    buffer_printf(&body,
                  "{\"error\":{\"message\":\"infermeter proxy cannot reach the server: %s\","
                  "\"type\":\"server_error\",\"code\":502}}\n",
                  uv_strerror(-connection->dial_error));
    buffer_printf(&reply,
                  "HTTP/1.1 502 Bad Gateway\r\nContent-Type: application/json\r\nContent-Length: %zu\r\n"
                  "Connection: close\r\n\r\n%s",
                  body.size, with_body ? buffer_text(&body) : "");
    send_to(&connection->client, reply.bytes, reply.size);
    buffer_free(&body);
    buffer_free(&reply);
}

/* The whole request is read first: it names its model, and a client that is still sending may not listen. */
static void turn_away_when_due(struct connection *connection) {
    enum awaited awaited = conversation_awaited(conversation_of(connection));
    if (awaited == AWAITS_NOTHING_YET && !connection->client.has_ended)
        return;
    connection->stage = TURNED_AWAY;
    connection->turned_away_ns = monotonic_ns();
    if (awaited == AWAITS_REPLY || awaited == AWAITS_HEAD)
        send_bad_gateway(connection, awaited == AWAITS_REPLY);
    books_count_unreachable(connection->connections->books);
    conversation_end(conversation_of(connection), PARTING_UNREACHABLE, connection->turned_away_ns);
}

/* What follows from each change */

/* A side that has failed did not end in the usual way, and its peer must not be told that it did. */
static void pass_on_end(struct side *side) {
    struct side *peer = side->peer;
    if (!side->has_ended || side->has_failed || peer->is_shut || peer->backlog || peer->fd < 0)
        return;
    shutdown(peer->fd, SHUT_WR);
    peer->is_shut = true;
}

static void advance_relaying(struct connection *connection) {
    struct side *client = &connection->client;
    struct side *server = &connection->server;
    pass_on_end(client);
    pass_on_end(server);
    /* A reset throws away what has not been delivered, such as a server's reason for refusing an upload. */
    if (server->has_failed && server->has_ended && has_got_everything(client))
        cut_off(connection, PARTING_SERVER_LEFT);
    else if (client->is_shut && server->is_shut)
        close_in_order(connection, PARTING_SERVER_LEFT);
}

static void advance_turned_away(struct connection *connection) {
    struct side *client = &connection->client;
    if (!client->is_shut && !client->backlog) {
        shutdown(client->fd, SHUT_WR);
        client->is_shut = true;
    }
    if ((client->is_shut && client->has_ended) || monotonic_ns() - connection->turned_away_ns >= TURNED_AWAY_NS)
        close_in_order(connection, PARTING_UNREACHABLE);
}

static bool is_between_requests(struct connection *connection) {
    return conversation_is_idle(conversation_of(connection)) && has_got_everything(&connection->client);
}

static void advance(struct connection *connection) {
    if (connection->stage == UNREACHABLE)
        turn_away_when_due(connection);
    if (connection->stage == CLOSED)
        return;
    if (connection->client.has_failed)
        cut_off(connection, PARTING_CLIENT_LEFT);
    else if (connection->connections->is_draining && is_between_requests(connection))
        close_in_order(connection, PARTING_STOP);
    else if (connection->stage == RELAYING)
        advance_relaying(connection);
    else if (connection->stage == TURNED_AWAY)
        advance_turned_away(connection);
    else if (connection->stage == AWAITING_REQUEST && connection->server.backlog)
        dial(connection);
    else if (connection->stage == AWAITING_REQUEST && connection->client.has_ended)
        close_in_order(connection, PARTING_CLIENT_LEFT);
}

static void start_side(struct connection *connection, struct side *side, struct side *peer) {
    uv_tcp_init(connection->connections->loop, &side->socket);
    side->socket.data = connection;
    side->fd = -1;
    side->peer = peer;
    connection->open_handles++;
}

void connections_accept(struct connections *connections, uv_stream_t *listener) {
    struct connection *connection = alloc_zeroed(sizeof *connection);
    connection->connections = connections;
    DL_APPEND(connections->all, connection);
    conversation_start(&connection->conversation, connections->books);
    start_side(connection, &connection->client, &connection->server);
    start_side(connection, &connection->server, &connection->client);
    if (uv_accept(listener, stream_of(&connection->client)) != 0) {
        close_in_order(connection, PARTING_CLIENT_LEFT);
        return;
    }
    adopt_socket(&connection->client);
    dial(connection);
}

/* The loop says nothing of a socket that is not being read. A server's last bytes are read before its error. */
static void look_for_errors(struct connection *connection) {
    struct side *client = &connection->client;
    struct side *server = &connection->server;
    if (client->has_ended || server->backlog)
        client->has_failed |= take_error(client) != 0;
    if (server->has_ended)
        server->has_failed |= take_error(server) != 0;
}

void connections_tick(struct connections *connections) {
    uint64_t now_ns = monotonic_ns();
    for (struct connection *connection = connections->all, *next; connection; connection = next) {
        next = connection->next;
        conversation_tick(conversation_of(connection), now_ns);
        look_for_errors(connection);
        if (connection->stage == AWAITING_ROOM)
            dial(connection);
        advance(connection);
    }
}

void connections_close(struct connections *connections) {
    while (connections->all) {
        if (is_between_requests(connections->all))
            close_in_order(connections->all, PARTING_STOP);
        else
            cut_off(connections->all, PARTING_STOP);
    }
}
