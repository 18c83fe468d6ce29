/* Reads a copy of one connection's bytes as HTTP/1, and pairs each reply with its request. Nothing here
 * can change what is relayed. */
#pragma once

#include "proxy/exchange.h"

#include <http_parser.h>

struct conversation {
    struct books *books;
    uint64_t now_ns; /* when the bytes at hand came */
    struct direction {
        http_parser parser;
        struct head head;
        bool is_read; /* false once it has been given up */
    } requests, replies;
    struct turn *turns;  /* the requests that await the end of a reply, the oldest first */
    struct turn *asking; /* the one of those that is still coming, or NULL */
    size_t turn_count;
    char opening[3]; /* the client's first bytes, which tell other protocols */
    size_t opening_length;
    bool is_held_up, has_given_up;
};

/* It must not move afterwards. */
void conversation_start(struct conversation *conversation, struct books *books);

void conversation_read_client(struct conversation *conversation, const char *bytes, size_t size, uint64_t now_ns);
void conversation_read_server(struct conversation *conversation, const char *bytes, size_t size, uint64_t now_ns);

/* The client has shut its side. */
void conversation_note_client_end(struct conversation *conversation, uint64_t now_ns);

/* So has the server, which ends a reply that has no length. */
void conversation_note_server_end(struct conversation *conversation, uint64_t now_ns);

/* Ends every request that is left, and frees all that it holds. Later calls of any kind do nothing. */
void conversation_end(struct conversation *conversation, enum parting parting, uint64_t now_ns);

/* See exchange.h for these two. */
void conversation_set_held_up(struct conversation *conversation, bool is_held_up, uint64_t now_ns);
void conversation_tick(struct conversation *conversation, uint64_t now_ns);

/* Whether it is known to be between requests. */
bool conversation_is_idle(const struct conversation *conversation);

/* What a client that has reached no server is waiting for. */
enum awaited { AWAITS_NOTHING_YET, AWAITS_REPLY, AWAITS_HEAD, AWAITS_UNKNOWN };
enum awaited conversation_awaited(const struct conversation *conversation);
