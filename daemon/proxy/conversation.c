#include "proxy/conversation.h"

#include "base/alloc.h"

enum { MOST_TURNS = 1024, TLS_HANDSHAKE = 0x16 };

/* A head is never held, so it may be as long as any server takes. */
enum { MOST_HEAD_BYTES = 16 << 20 };

/* What a parser's callbacks return. Only the end of a head may say that there is no body. */
enum { GO_ON = 0, NO_BODY = 1, STOP = -1 };

struct turn {
    struct exchange *exchange; /* NULL unless it is inference */
    uint64_t begin_ns;
    enum http_method method;
    bool awaits_reply; /* the client has sent all that it will without one */
    bool has_reply;    /* the final one has begun */
    struct turn *prev, *next;
};

static struct conversation *conversation_of(http_parser *parser) {
    return parser->data;
}

static struct head *head_of(http_parser *parser) {
    return &CONTAINER_OF(parser, struct direction, parser)->head;
}

static void end_turn(struct conversation *conversation, struct turn *turn, enum parting parting) {
    if (turn->exchange)
        exchange_end(turn->exchange, parting, conversation->now_ns);
    if (conversation->asking == turn)
        conversation->asking = NULL;
    DL_DELETE(conversation->turns, turn);
    conversation->turn_count--;
    free(turn);
}

void conversation_end(struct conversation *conversation, enum parting parting, uint64_t now_ns) {
    conversation->now_ns = now_ns;
    conversation->requests.is_read = false;
    conversation->replies.is_read = false;
    while (conversation->turns)
        end_turn(conversation, conversation->turns, parting);
}

/* Giving up */

/* A connection is counted once, for the first reason. */
static void count_unmeasured(struct conversation *conversation, enum unmeasured why) {
    if (!conversation->has_given_up)
        books_count_unmeasured(conversation->books, why);
    conversation->has_given_up = true;
}

/* Earlier requests still get their replies. */
static void give_up_requests(struct conversation *conversation, enum unmeasured why) {
    count_unmeasured(conversation, why);
    conversation->requests.is_read = false;
    if (conversation->asking && !conversation->asking->has_reply)
        end_turn(conversation, conversation->asking, PARTING_UNMEASURED);
}

static void give_up(struct conversation *conversation, enum unmeasured why) {
    count_unmeasured(conversation, why);
    conversation_end(conversation, PARTING_UNMEASURED, conversation->now_ns);
}

static enum unmeasured why_not_a_request(const struct conversation *conversation) {
    if (conversation->opening[0] == TLS_HANDSHAKE)
        return UNMEASURED_TLS;
    return memcmp(conversation->opening, "PRI", sizeof conversation->opening) == 0 ? UNMEASURED_HTTP2
                                                                                   : UNMEASURED_REQUEST;
}

/* Heads */

static int on_url(http_parser *parser, const char *bytes, size_t size) {
    head_add_url(head_of(parser), bytes, size);
    return GO_ON;
}

static int on_header_name(http_parser *parser, const char *bytes, size_t size) {
    head_add_name(head_of(parser), bytes, size);
    return GO_ON;
}

static int on_header_value(http_parser *parser, const char *bytes, size_t size) {
    head_add_value(head_of(parser), bytes, size);
    return GO_ON;
}

/* Requests */

static int on_request_begin(http_parser *parser) {
    struct conversation *conversation = conversation_of(parser);
    if (conversation->turn_count == MOST_TURNS) {
        give_up_requests(conversation, UNMEASURED_PIPELINE);
        return STOP;
    }
    *head_of(parser) = (struct head){0};
    conversation->asking = alloc_zeroed(sizeof(struct turn));
    conversation->asking->begin_ns = conversation->now_ns;
    DL_APPEND(conversation->turns, conversation->asking);
    conversation->turn_count++;
    return GO_ON;
}

static int on_request_head(http_parser *parser) {
    struct conversation *conversation = conversation_of(parser);
    struct turn *turn = conversation->asking;
    struct head *head = head_of(parser);
    if (!turn)
        return GO_ON;
    enum route route = route_of(head->path_end);
    turn->method = parser->method;
    turn->awaits_reply = *head_value(head, HEADER_EXPECT);
    if (turn->method == HTTP_POST && route != ROUTE_OTHER && !turn->has_reply)
        turn->exchange = exchange_new(conversation->books, route, head, turn->begin_ns);
    return GO_ON;
}

/* A server may have answered in full before the request has ended, and then its turn is gone. */
static int on_request_body(http_parser *parser, const char *bytes, size_t size) {
    const struct turn *turn = conversation_of(parser)->asking;
    if (turn && turn->exchange)
        exchange_read_request(turn->exchange, bytes, size);
    return GO_ON;
}

static int on_request_end(http_parser *parser) {
    struct conversation *conversation = conversation_of(parser);
    struct turn *turn = conversation->asking;
    conversation->asking = NULL;
    if (turn)
        turn->awaits_reply = true;
    if (turn && turn->exchange)
        exchange_end_request(turn->exchange, conversation->now_ns);
    return GO_ON;
}

/* Replies */

static int on_reply_begin(http_parser *parser) {
    *head_of(parser) = (struct head){0};
    return GO_ON;
}

static int on_reply_head(http_parser *parser) {
    struct conversation *conversation = conversation_of(parser);
    struct turn *turn = conversation->turns;
    unsigned status = parser->status_code;
    if (status == HTTP_STATUS_SWITCHING_PROTOCOLS || (turn && turn->method == HTTP_CONNECT && status / 100 == 2)) {
        give_up(conversation, UNMEASURED_UPGRADE);
        return STOP;
    }
    if (status / 100 == 1)
        return NO_BODY;
    /* A server may say that it has tired of an idle connection. */
    if (!turn)
        return status == HTTP_STATUS_REQUEST_TIMEOUT ? GO_ON : STOP;
    turn->has_reply = true;
    if (turn->exchange) {
        exchange_begin_reply(turn->exchange, status, head_of(parser), conversation->now_ns);
        exchange_set_held_up(turn->exchange, conversation->is_held_up, conversation->now_ns);
    }
    bool has_body = turn->method != HTTP_HEAD && status != HTTP_STATUS_NO_CONTENT && status != HTTP_STATUS_NOT_MODIFIED;
    return has_body ? GO_ON : NO_BODY;
}

static int on_reply_body(http_parser *parser, const char *bytes, size_t size) {
    const struct conversation *conversation = conversation_of(parser);
    const struct turn *turn = conversation->turns;
    if (turn && turn->has_reply && turn->exchange)
        exchange_read_reply(turn->exchange, bytes, size, conversation->now_ns);
    return GO_ON;
}

static int on_reply_end(http_parser *parser) {
    struct conversation *conversation = conversation_of(parser);
    if (conversation->turns && conversation->turns->has_reply)
        end_turn(conversation, conversation->turns, PARTING_WHOLE);
    return GO_ON;
}

static const http_parser_settings REQUEST_CALLBACKS = {.on_message_begin = on_request_begin,
                                                       .on_url = on_url,
                                                       .on_header_field = on_header_name,
                                                       .on_header_value = on_header_value,
                                                       .on_headers_complete = on_request_head,
                                                       .on_body = on_request_body,
                                                       .on_message_complete = on_request_end};

static const http_parser_settings REPLY_CALLBACKS = {.on_message_begin = on_reply_begin,
                                                     .on_header_field = on_header_name,
                                                     .on_header_value = on_header_value,
                                                     .on_headers_complete = on_reply_head,
                                                     .on_body = on_reply_body,
                                                     .on_message_complete = on_reply_end};

static void start_direction(struct conversation *conversation, struct direction *direction,
                            enum http_parser_type type) {
    http_parser_init(&direction->parser, type);
    direction->parser.data = conversation;
    direction->is_read = true;
}

void conversation_start(struct conversation *conversation, struct books *books) {
    *conversation = (struct conversation){.books = books};
    http_parser_set_max_header_size(MOST_HEAD_BYTES);
    start_direction(conversation, &conversation->requests, HTTP_REQUEST);
    start_direction(conversation, &conversation->replies, HTTP_RESPONSE);
}

/* The parser stops after a request that offers an upgrade. But most servers decline, as they do Java's
 * offer of HTTP/2, so it goes on until a reply accepts. */
static bool parse(struct direction *direction, const http_parser_settings *callbacks, const char *bytes, size_t size) {
    while (size) {
        size_t taken = http_parser_execute(&direction->parser, callbacks, bytes, size);
        if (HTTP_PARSER_ERRNO(&direction->parser) != HPE_OK || !taken)
            return false;
        bytes += taken;
        size -= taken;
    }
    return true;
}

void conversation_read_client(struct conversation *conversation, const char *bytes, size_t size, uint64_t now_ns) {
    if (!conversation->requests.is_read)
        return;
    conversation->now_ns = now_ns;
    for (size_t i = 0; i < size && conversation->opening_length < sizeof conversation->opening; i++)
        conversation->opening[conversation->opening_length++] = bytes[i];
    if (!parse(&conversation->requests, &REQUEST_CALLBACKS, bytes, size))
        give_up_requests(conversation, why_not_a_request(conversation));
}

void conversation_read_server(struct conversation *conversation, const char *bytes, size_t size, uint64_t now_ns) {
    conversation->now_ns = now_ns;
    if (conversation->replies.is_read && !parse(&conversation->replies, &REPLY_CALLBACKS, bytes, size))
        give_up(conversation, UNMEASURED_REPLY);
}

void conversation_note_client_end(struct conversation *conversation, uint64_t now_ns) {
    for (const struct turn *turn = conversation->turns; turn; turn = turn->next)
        if (turn->exchange)
            exchange_note_client_end(turn->exchange, now_ns);
}

void conversation_note_server_end(struct conversation *conversation, uint64_t now_ns) {
    conversation->now_ns = now_ns;
    if (conversation->replies.is_read)
        http_parser_execute(&conversation->replies.parser, &REPLY_CALLBACKS, NULL, 0);
    conversation_end(conversation, PARTING_SERVER_LEFT, now_ns);
}

void conversation_set_held_up(struct conversation *conversation, bool is_held_up, uint64_t now_ns) {
    conversation->is_held_up = is_held_up;
    if (conversation->turns && conversation->turns->exchange)
        exchange_set_held_up(conversation->turns->exchange, is_held_up, now_ns);
}

void conversation_tick(struct conversation *conversation, uint64_t now_ns) {
    if (conversation->turns && conversation->turns->exchange)
        exchange_tick(conversation->turns->exchange, now_ns);
}

bool conversation_is_idle(const struct conversation *conversation) {
    return !conversation->turns && !conversation->has_given_up;
}

enum awaited conversation_awaited(const struct conversation *conversation) {
    const struct turn *turn = conversation->turns;
    if (turn && turn->awaits_reply)
        return turn->method == HTTP_HEAD ? AWAITS_HEAD : AWAITS_REPLY;
    return conversation->has_given_up ? AWAITS_UNKNOWN : AWAITS_NOTHING_YET;
}
