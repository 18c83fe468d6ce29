/* Both ends of some chat streams: a stand-in for llama-server, and its clients. One thread serves both and
 * never sleeps, so a chunk's latency holds no wake-up but a relay's.
 *
 *   stream_load STREAMS [small]   `small` keeps the sockets' buffers small
 *
 * It prints its server's port. Then it answers each line of input with names and numbers, and ends with its input.
 *
 *   begin PORT               sends a request for each stream to that port, on connections that are kept
 *   send COUNT GAP BATCH     sends COUNT chunks, to the streams in turn, BATCH of them every GAP nanoseconds
 *   stall                    reads nothing, and writes until no stream takes more
 *   end                      ends the replies, and fails unless every chunk has arrived */
#include "base/clock.h"
#include "base/descriptors.h"

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <http_parser.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { MOST_STREAMS = 4096, MOST_PATHS = 3, MOST_SAMPLES = 1 << 20, EVENT_BYTES = 1024 };
enum { SMALL_SEND_BYTES = 16 << 10, SMALL_RECEIVE_BYTES = 4 << 10, SMALL_SEGMENT_BYTES = 1460 };

/* A stall's writes are large, so that a relay's reads fill whatever it reads into. */
enum { STALL_WRITE_BYTES = 16 << 10, MOST_STALL_BYTES = 512 << 20 };
#define STALL_GAP_NS UINT64_C(250000)
#define BLOCKED_AFTER_NS (500 * NS_PER_MS)
#define PATIENCE_NS (60 * NS_PER_SECOND)

/* In a chunk's text, this comes before the time at which it was sent. Nothing else in a reply has one. */
#define STAMP "@"

struct peer {
    int fd;
    http_parser parser;

    /* A server's. */
    size_t request_number, chunks;
    uint64_t begin_ns;
    char *output;
    size_t output_size, written;

    /* A client's. A relay may cut a stamp in two. */
    bool is_in_stamp;
    uint64_t stamp_ns;
};

static size_t stream_count;
static bool has_small_buffers;
static int listener, poller;
static uint64_t deadline_ns, arrival_ns;

/* Of the requests at hand. */
static struct peer *replying[MOST_STREAMS];
static size_t requests, reply_heads, reply_ends, chunks_sent, chunks_received;

static uint64_t samples_ns[MOST_SAMPLES];
static size_t sample_count;

/* Sockets */

static long must(long result, const char *what) {
    if (result < 0)
        err(EXIT_FAILURE, "%s", what);
    return result;
}

static void set_option(int fd, int level, int option, int value) {
    must(setsockopt(fd, level, option, &value, sizeof value), "setsockopt");
}

/* An accepted socket inherits all this. */
static int new_socket(void) {
    int fd = (int)must(socket(AF_INET, SOCK_STREAM, 0), "socket");
    struct linger reset = {.l_onoff = 1}; /* or thousands of ports would stay taken for a minute */
    must(setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset), "setsockopt");
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    if (has_small_buffers) {
        set_option(fd, SOL_SOCKET, SO_SNDBUF, SMALL_SEND_BYTES);
        set_option(fd, SOL_SOCKET, SO_RCVBUF, SMALL_RECEIVE_BYTES);
    }
    return fd;
}

static struct sockaddr_in loopback(long port) {
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

static void watch(int fd, struct peer *peer) {
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = peer};
    must(epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
}

static struct peer *new_peer(int fd, enum http_parser_type reads) {
    struct peer *peer = calloc(1, sizeof *peer);
    peer->fd = fd;
    http_parser_init(&peer->parser, reads);
    peer->parser.data = peer;
    watch(fd, peer);
    return peer;
}

/* The server */

static unsigned start_server(void) {
    struct sockaddr_in address = loopback(0);
    listener = new_socket();
    must(bind(listener, (struct sockaddr *)&address, sizeof address), "bind");
    must(listen(listener, MOST_STREAMS), "listen");
    must(getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}), "getsockname");
    watch(listener, NULL);
    return ntohs(address.sin_port);
}

static void add_output(struct peer *server, const char *text) {
    size_t size = strlen(text);
    memcpy(server->output + server->output_size, text, size);
    server->output_size += size;
}

/* Returns how many bytes the socket took. */
static size_t write_output(struct peer *server) {
    ssize_t size = send(server->fd, server->output + server->written, server->output_size - server->written,
                        MSG_DONTWAIT | MSG_NOSIGNAL);
    if (size < 0 && errno == EAGAIN)
        return 0;
    server->written += (size_t)must(size, "send");
    if (server->written == server->output_size) {
        server->written = 0;
        server->output_size = 0;
    }
    return (size_t)size;
}

/* As llama-server's /v1/chat/completions has it, in an HTTP chunk of its own. */
static void add_event(struct peer *server, const char *finish_reason, const char *delta, const char *more) {
    char event[EVENT_BYTES];
    char size_line[16];
    int size = snprintf(event, sizeof event,
                        "data: {\"choices\":[{\"finish_reason\":%s,\"index\":0,\"delta\":{%s}}],"
                        "\"created\":1767225600,\"id\":\"chatcmpl-%032zu\",\"model\":\"llama-3-8b\","
                        "\"system_fingerprint\":\"b7600-0123abcd\",\"object\":\"chat.completion.chunk\"%s}\n\n",
                        finish_reason, delta, server->request_number, more);
    snprintf(size_line, sizeof size_line, "%x\r\n", (unsigned)size);
    add_output(server, size_line);
    add_output(server, event);
    add_output(server, "\r\n");
}

static void add_chunk(struct peer *server) {
    char delta[48];
    snprintf(delta, sizeof delta, "\"content\":\"" STAMP "%" PRIu64 "\"", monotonic_ns());
    add_event(server, "null", delta, "");
    server->chunks++;
    chunks_sent++;
}

static void add_ending(struct peer *server) {
    char timings[160];
    snprintf(timings, sizeof timings,
             ",\"timings\":{\"cache_n\":0,\"prompt_n\":12,\"prompt_ms\":0.1,\"predicted_n\":%zu,\"predicted_ms\":%.3f}",
             server->chunks, (double)(monotonic_ns() - server->begin_ns) / 1e6);
    add_event(server, "\"stop\"", "", timings);
    add_output(server, "e\r\ndata: [DONE]\n\n\r\n0\r\n\r\n");
}

static int on_request(http_parser *parser) {
    static size_t request_number;
    struct peer *server = parser->data;
    if (requests == stream_count)
        errx(EXIT_FAILURE, "a request came that no client sent");
    replying[requests++] = server;
    server->request_number = ++request_number;
    server->begin_ns = arrival_ns;
    server->chunks = 0;
    add_output(server, "HTTP/1.1 200 OK\r\nServer: llama.cpp\r\nContent-Type: text/event-stream\r\n"
                       "Transfer-Encoding: chunked\r\n\r\n");
    add_event(server, "null", "\"role\":\"assistant\",\"content\":null", "");
    write_output(server);
    return 0;
}

static void accept_client(void) {
    struct peer *server = new_peer((int)must(accept(listener, NULL, NULL), "accept"), HTTP_REQUEST);
    server->output = malloc(STALL_WRITE_BYTES + 2 * EVENT_BYTES);
}

/* The clients */

static struct peer *new_client(long port) {
    struct sockaddr_in address = loopback(port);
    int fd = new_socket();
    /* The kernel sizes the other end's send buffer by this. At loopback's own, that would take megabytes. */
    if (has_small_buffers)
        set_option(fd, IPPROTO_TCP, TCP_MAXSEG, SMALL_SEGMENT_BYTES);
    must(connect(fd, (struct sockaddr *)&address, sizeof address), "connect");
    return new_peer(fd, HTTP_RESPONSE);
}

static struct peer **clients_of(long port) {
    static struct {
        long port;
        struct peer *clients[MOST_STREAMS];
    } paths[MOST_PATHS];
    for (size_t i = 0; i < MOST_PATHS; i++) {
        if (!paths[i].port)
            paths[i].port = port;
        if (paths[i].port == port)
            return paths[i].clients;
    }
    errx(EXIT_FAILURE, "more than %d ports", MOST_PATHS);
}

static void send_request(const struct peer *client) {
    static const char BODY[] = "{\"model\":\"llama-3-8b\",\"stream\":true,"
                               "\"messages\":[{\"role\":\"user\",\"content\":\"Tell me a long story.\"}]}";
    must(dprintf(client->fd,
                 "POST /v1/chat/completions HTTP/1.1\r\nHost: bench\r\nContent-Type: application/json\r\n"
                 "Content-Length: %zu\r\n\r\n%s",
                 strlen(BODY), BODY),
         "write");
}

static int on_reply_head(http_parser *parser) {
    if (parser->status_code != HTTP_STATUS_OK)
        errx(EXIT_FAILURE, "a reply has status %u", (unsigned)parser->status_code);
    reply_heads++;
    return 0;
}

static int on_reply_body(http_parser *parser, const char *at, size_t size) {
    struct peer *client = parser->data;
    for (const char *end = at + size; at < end; at++) {
        if (!client->is_in_stamp) {
            at = memchr(at, *STAMP, (size_t)(end - at));
            if (!at)
                break;
            client->is_in_stamp = true;
            client->stamp_ns = 0;
        } else if (*at != '"') {
            client->stamp_ns = client->stamp_ns * 10 + (uint64_t)(*at - '0');
        } else {
            client->is_in_stamp = false;
            chunks_received++;
            if (sample_count < MOST_SAMPLES)
                samples_ns[sample_count++] = arrival_ns - client->stamp_ns;
        }
    }
    return 0;
}

static int on_reply_end(http_parser *parser) {
    (void)parser;
    reply_ends++;
    return 0;
}

/* The loop */

static void read_from(struct peer *peer) {
    static const http_parser_settings CALLBACKS[] = {[HTTP_REQUEST] = {.on_message_complete = on_request},
                                                     [HTTP_RESPONSE] = {.on_headers_complete = on_reply_head,
                                                                        .on_body = on_reply_body,
                                                                        .on_message_complete = on_reply_end}};
    static char bytes[64 << 10];
    size_t size = (size_t)must(recv(peer->fd, bytes, sizeof bytes, MSG_DONTWAIT), "recv");
    arrival_ns = monotonic_ns();
    if (!size)
        errx(EXIT_FAILURE, "a relay closed a connection");
    if (http_parser_execute(&peer->parser, &CALLBACKS[peer->parser.type], bytes, size) != size)
        errx(EXIT_FAILURE, "bad HTTP: %s", http_errno_description(HTTP_PARSER_ERRNO(&peer->parser)));
}

static void check_deadline(void) {
    if (monotonic_ns() > deadline_ns)
        errx(EXIT_FAILURE, "gave up with %zu requests, %zu replies begun, %zu ended, and %zu of %zu chunks", requests,
             reply_heads, reply_ends, chunks_received, chunks_sent);
}

static void read_what_has_come(void) {
    struct epoll_event events[64];
    int count = epoll_wait(poller, events, sizeof events / sizeof *events, 0);
    for (int i = 0; i < count; i++) {
        if (events[i].data.ptr)
            read_from(events[i].data.ptr);
        else
            accept_client();
    }
    check_deadline();
}

static void write_all_output(struct peer *server) {
    while (server->output_size) {
        write_output(server);
        read_what_has_come();
    }
}

/* Commands */

static void begin(long port) {
    struct peer **clients = clients_of(port);
    requests = 0;
    reply_heads = 0;
    reply_ends = 0;
    chunks_sent = 0;
    chunks_received = 0;
    for (size_t i = 0; i < stream_count; i++) {
        if (!clients[i])
            clients[i] = new_client(port);
        send_request(clients[i]);
        read_what_has_come();
    }
    while (reply_heads < stream_count)
        read_what_has_come();
    printf("requests %zu\n", requests);
}

static int compare_samples(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static uint64_t percentile(size_t percent) {
    return samples_ns[(sample_count * percent + 99) / 100 - 1];
}

/* Once it has been held up it does not catch up, which would turn one delay into a burst. */
static void send_chunks(size_t count, uint64_t gap_ns, size_t batch) {
    uint64_t start_ns = monotonic_ns();
    uint64_t due_ns = start_ns;
    sample_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (i % batch == 0) {
            uint64_t now_ns = monotonic_ns();
            due_ns = due_ns + gap_ns > now_ns ? due_ns + gap_ns : now_ns;
        }
        while (monotonic_ns() < due_ns)
            read_what_has_come();
        struct peer *server = replying[chunks_sent % stream_count];
        add_chunk(server);
        write_all_output(server);
    }
    double rate = (double)count / ns_to_seconds(due_ns - start_ns);
    while (chunks_received < chunks_sent)
        read_what_has_come();
    qsort(samples_ns, sample_count, sizeof *samples_ns, compare_samples);
    printf("median %" PRIu64 " p99 %" PRIu64 " rate %.0f\n", percentile(50), percentile(99), rate);
}

static void stall(void) {
    size_t total = 0;
    uint64_t taken_ns = monotonic_ns();
    for (size_t refusals = 0, i = 0; refusals < stream_count || monotonic_ns() - taken_ns < BLOCKED_AFTER_NS; i++) {
        struct peer *server = replying[i % stream_count];
        while (server->output_size < STALL_WRITE_BYTES)
            add_chunk(server);
        size_t size = write_output(server);
        check_deadline();
        total += size;
        if (total > MOST_STALL_BYTES)
            errx(EXIT_FAILURE, "the streams took %zu bytes, and have not blocked", total);
        refusals = size ? 0 : refusals + 1;
        if (!size)
            continue;
        /* Paced, to stay within what a default ring takes from a daemon that has been calm. */
        taken_ns = monotonic_ns();
        while (monotonic_ns() - taken_ns < STALL_GAP_NS * size / STALL_WRITE_BYTES)
            continue;
    }
    printf("bytes %zu\n", total);
}

static void end(void) {
    for (size_t i = 0; i < stream_count; i++)
        add_ending(replying[i]);
    for (size_t i = 0; reply_ends < stream_count; i++) {
        if (replying[i % stream_count]->output_size)
            write_output(replying[i % stream_count]);
        read_what_has_come();
    }
    if (chunks_received != chunks_sent)
        errx(EXIT_FAILURE, "%zu chunks were sent, and %zu arrived", chunks_sent, chunks_received);
    printf("requests %zu chunks %zu\n", reply_ends, chunks_sent);
}

static void obey(char *line) {
    char *rest = line + strcspn(line, " \n");
    *rest++ = '\0';
    size_t numbers[3];
    for (size_t i = 0; i < 3; i++)
        numbers[i] = strtoul(rest, &rest, 10);
    deadline_ns = monotonic_ns() + PATIENCE_NS;
    if (strcmp(line, "begin") == 0)
        begin((long)numbers[0]);
    else if (strcmp(line, "send") == 0 && requests && numbers[0] && numbers[2])
        send_chunks(numbers[0], numbers[1], numbers[2]);
    else if (strcmp(line, "stall") == 0 && requests)
        stall();
    else if (strcmp(line, "end") == 0 && requests)
        end();
    else
        errx(EXIT_FAILURE, "cannot %s", line);
}

int main(int argc, char **argv) {
    descriptors_raise_limit();
    stream_count = argc > 1 ? strtoul(argv[1], NULL, 10) : 0;
    has_small_buffers = argc > 2 && strcmp(argv[2], "small") == 0;
    if (!stream_count || stream_count > MOST_STREAMS)
        errx(EXIT_FAILURE, "usage: stream_load STREAMS [small]");

    setvbuf(stdout, NULL, _IOLBF, 0);
    poller = (int)must(epoll_create1(0), "epoll_create1");
    printf("%u\n", start_server());
    for (char line[128] = ""; fgets(line, sizeof line - 1, stdin);)
        obey(line);
    return EXIT_SUCCESS;
}
