/* One try at posting a batch. The connection is kept for the next. */
#pragma once

#include "base/secret.h"
#include "otlp/answer.h"
#include "otlp/settings.h"
#include "otlp/transfers.h"

struct post {
    struct transfer transfer;
    struct transfers *transfers;
    const struct otlp_route *route;
    const struct secret *headers_file;
    /* `why` is safe to log, and empty if all is well. `wait_ms` is from Retry-After, or 0. */
    void (*on_answer)(struct post *post, const struct answer *answer, const char *why, uint64_t wait_ms);

    struct buffer user_headers; /* packed */
    struct curl_slist *headers;
    struct buffer reply;
    size_t reply_bytes; /* its headers included */
    char error[CURL_ERROR_SIZE];
};

/* Takes one that has all of the first group of fields but the transfer. */
void post_open(struct post *post);
void post_close(struct post *post);

/* `body` must last until the answer. */
void post_send(struct post *post, const struct buffer *body, uint64_t timeout_ms);
