/* Finds the events in a reply's body: server-sent events, lines of JSON, or one JSON value. */
#pragma once

#include "proxy/reply.h"

struct reply_body {
    struct reply reply;
    bool is_garbled; /* some of it was none of those */

    struct json_scan scan;
    uint8_t framing;
    /* Of server-sent events. */
    uint8_t place;
    bool is_after_return;
    char word[8]; /* the start of a line, or of data that may be [DONE] */
    size_t word_length;
};

/* It must not move afterwards. `is_stream` is what the reply's head says; the body may show it too. */
void reply_body_start(struct reply_body *body, bool is_stream);

void reply_body_read(struct reply_body *body, const char *bytes, size_t size, uint64_t now_ns);

/* The whole body has come. */
void reply_body_finish(struct reply_body *body);
