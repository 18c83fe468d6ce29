#include "format/gzip.h"

#include "base/alloc.h"

#include <zlib.h>

/* The fastest level, since metrics repeat so much that the others gain little. They repeat from line
 * to line, so a small window does too, and a stream then needs 128 KiB. */
enum { WINDOW_BITS = 14, WITH_GZIP_HEADER = 16, MEMORY_LEVEL = 7, STEP_BYTES = 16384 };

struct gzip_body {
    struct body body, *plain;
    z_stream stream;
    struct buffer piece;
    size_t taken; /* of the piece */
    bool plain_has_more;
};

/* Compressing is far slower than rendering, so a large piece takes several calls. */
static bool next(struct body *body, struct buffer *out) {
    struct gzip_body *gzip = (struct gzip_body *)body;
    z_stream *stream = &gzip->stream;
    if (gzip->taken == gzip->piece.size) {
        gzip->piece.size = 0;
        gzip->taken = 0;
        gzip->plain_has_more = gzip->plain->next(gzip->plain, &gzip->piece);
    }
    size_t left = gzip->piece.size - gzip->taken;
    stream->next_in = (Bytef *)buffer_text(&gzip->piece) + gzip->taken;
    stream->avail_in = (uInt)(left < STEP_BYTES ? left : STEP_BYTES);
    gzip->taken += stream->avail_in;
    bool more = gzip->plain_has_more || gzip->taken < gzip->piece.size;
    do {
        stream->next_out = (Bytef *)buffer_reserve(out, STEP_BYTES);
        stream->avail_out = STEP_BYTES;
        deflate(stream, more ? Z_NO_FLUSH : Z_FINISH); /* with room to write, it cannot fail */
        buffer_commit(out, (char *)stream->next_out);
    } while (!stream->avail_out);
    return more;
}

static void destroy(struct body *body) {
    struct gzip_body *gzip = (struct gzip_body *)body;
    gzip->plain->destroy(gzip->plain);
    deflateEnd(&gzip->stream);
    buffer_free(&gzip->piece);
    free(gzip);
}

struct body *gzip_body(struct body *plain) {
    struct gzip_body *gzip = alloc_zeroed(sizeof *gzip);
    *gzip = (struct gzip_body){.body = {next, destroy}, .plain = plain};
    int status = deflateInit2(&gzip->stream, Z_BEST_SPEED, Z_DEFLATED, WINDOW_BITS + WITH_GZIP_HEADER, MEMORY_LEVEL,
                              Z_DEFAULT_STRATEGY);
    return must(status == Z_OK ? &gzip->body : NULL);
}
