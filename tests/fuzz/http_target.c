/* Query strings, Accept and Accept-Encoding. An input is a byte that picks the route, and then those
 * three as lines. They go to the parsers as they are, and then to the real server over a socket pair. */
#include "base/alloc.h"
#include "forgery.h"
#include "http/negotiate.h"
#include "http/query.h"
#include "rig.h"
#include "sound.h"
#include "target.h"

#include <sys/socket.h>

static struct rig rig;
static struct http_server server;
static struct forgery producer;

static void stop_server(void) {
    http_stop(&server);
    forgery_remove(&producer);
    rig_stop(&rig);
    settings_free(&rig.settings);
}

static void start_server(void) {
    struct buffer error = {0};
    rig_configure(&rig, 1);
    rig_start(&rig);
    rig.settings.http.listen = "127.0.0.1:0";
    EXPECT(http_start(&server, &rig.loop, &rig.settings.http, &rig.pipeline, &error), buffer_text(&error));
    forgery_open_sample(&producer, rig.channel);
    pipeline_refresh_now(&rig.pipeline);
    /* If the protocol moved on without forgery.c, every target would pass and see nothing. */
    EXPECT(store_own_series(rig.pipeline.store, METRIC_RECORDS)->value == FORGERY_SAMPLE_RECORDS,
           "the sample producer");
    unlink(producer.path); /* the daemon has it now, and a crash should leave nothing */
    atexit(stop_server);
}

/* What would end the request's line is escaped: the framing is libmicrohttpd's business. */
static void add_escaped(struct buffer *request, const char *before, const char *text, const char *unsafe) {
    buffer_add_text(request, before);
    for (; *text; text++)
        buffer_printf(request, strchr(unsafe, *text) ? "%%%02x" : "%c", *text);
}

static void exchange(const struct buffer *request, struct buffer *reply) {
    int ends[2];
    EXPECT(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0, "a socket pair");
    EXPECT(write(ends[0], request->bytes, request->size) == (ssize_t)request->size, "the request");
    server.connections.take(&server, ends[1], &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(sa_family_t), true);
    for (ssize_t got; (got = read(ends[0], buffer_reserve(reply, 1 << 16), 1 << 16));) {
        EXPECT(got > 0 || errno == EAGAIN, strerror(errno));
        if (got > 0)
            reply->size += (size_t)got;
        if (got < 0)
            uv_run(&rig.loop, UV_RUN_NOWAIT);
    }
    close(ends[0]);
}

static void check_reply(struct buffer *reply) {
    char *head = buffer_text(reply), *end = strstr(head, "\r\n\r\n");
    EXPECT(end, head);
    *end = '\0';
    struct buffer body = {0};
    buffer_add(&body, end + 4, reply->size - (size_t)(end + 4 - head));
    bool refused = strstr(head, " 400 ") || strstr(head, " 404 ");
    EXPECT(refused || strstr(head, " 200 "), head);
    if (refused)
        expect_printable(buffer_text(&body), body.size);
    else if (strstr(head, "Content-Encoding: gzip"))
        EXPECT(strncmp(buffer_text(&body), "\x1f\x8b", 2) == 0, head);
    else if (strstr(head, "application/json"))
        expect_sound_json(&body);
    else if (strstr(head, "protobuf"))
        expect_sound_protobuf(&body);
    else
        expect_sound_text(&body);
    buffer_free(&body);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static const char *const STARTS[] = {"GET /metrics?", "GET /snapshot?", "GET /trace?", "GET /requests?"};
    if (size > 2048)
        return 0; /* escaped, it must stay below --max-header-size */
    if (!server.daemon)
        start_server();
    struct input input = {bytes, bytes + size};
    const char *start = STARTS[input_number(&input, 1) % COUNT_OF(STARTS)];
    char *query = input_line(&input), *accept = input_line(&input), *encoding = input_line(&input);

    struct buffer request = {0}, reply = {0}, value = {0};
    EXPECT(*query_value(query, "name", "none", &value), query);
    negotiate_format(accept);
    negotiate_gzip(encoding);

    add_escaped(&request, start, query, " \r");
    add_escaped(&request, " HTTP/1.0\r\nAccept: ", accept, "\r");
    add_escaped(&request, "\r\nAccept-Encoding: ", encoding, "\r");
    buffer_add_text(&request, "\r\n\r\n");
    exchange(&request, &reply);
    check_reply(&reply);

    buffer_free(&value);
    buffer_free(&reply);
    buffer_free(&request);
    free(encoding);
    free(accept);
    free(query);
    return 0;
}
