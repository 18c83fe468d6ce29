#include "format/ready_body.h"

#include "base/alloc.h"
#include "base/least.h"

struct ready {
    struct body body;
    struct buffer head, rest;
    size_t piece_bytes;
    size_t given; /* of the rest */
};

static bool next(struct body *body, struct buffer *out) {
    struct ready *ready = (struct ready *)body;
    size_t size = least(ready->rest.size - ready->given, ready->piece_bytes);
    if (!ready->given)
        buffer_add(out, ready->head.bytes, ready->head.size);
    buffer_add(out, ready->rest.bytes + ready->given, size);
    ready->given += size;
    return ready->given < ready->rest.size;
}

static void destroy(struct body *body) {
    struct ready *ready = (struct ready *)body;
    buffer_free(&ready->head);
    buffer_free(&ready->rest);
    free(ready);
}

struct body *ready_body(struct buffer *head, struct buffer *rest, size_t piece_bytes) {
    struct ready *ready = alloc_zeroed(sizeof *ready);
    *ready = (struct ready){{next, destroy}, *head, *rest, piece_bytes, 0};
    *head = (struct buffer){0};
    *rest = (struct buffer){0};
    return &ready->body;
}
