/* One inference request and its reply, from their bodies to their records. */
#pragma once

#include "proxy/books.h"
#include "proxy/heads.h"

/* How an exchange has come to its end. */
enum parting {
    PARTING_WHOLE,       /* the whole reply has come */
    PARTING_CLIENT_LEFT, /* before that */
    PARTING_SERVER_LEFT, /* likewise */
    PARTING_UNREACHABLE, /* the server never got it */
    PARTING_UNMEASURED,  /* what follows is not understood */
    PARTING_STOP         /* the proxy is stopping */
};

struct exchange;

struct exchange *exchange_new(struct books *books, enum route route, struct head *request, uint64_t begin_ns);
void exchange_read_request(struct exchange *exchange, const char *bytes, size_t size);
void exchange_end_request(struct exchange *exchange, uint64_t now_ns);

void exchange_begin_reply(struct exchange *exchange, unsigned status, struct head *reply, uint64_t now_ns);
void exchange_read_reply(struct exchange *exchange, const char *bytes, size_t size, uint64_t now_ns);

/* While the client takes no more, the server's silence is not its own fault. */
void exchange_set_held_up(struct exchange *exchange, bool is_held_up, uint64_t now_ns);

/* The client will send no more. It may have left, or may be waiting for the reply. */
void exchange_note_client_end(struct exchange *exchange, uint64_t now_ns);

/* Call it several times a second. */
void exchange_tick(struct exchange *exchange, uint64_t now_ns);

/* Records what has not been yet, and frees it. */
void exchange_end(struct exchange *exchange, enum parting parting, uint64_t now_ns);
