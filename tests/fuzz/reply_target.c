/* A reply's body alone, which runs far faster than proxy_target.c does. It is read whole and a byte at a
 * time, with the same result. And whatever jansson takes for JSON, the scanner must take too. */
#include "base/alloc.h"
#include "proxy/milestones.h"
#include "proxy/reply_body.h"
#include "target.h"

#include <jansson.h>

enum { BEGIN_NS = 1000, FIRST_NS = 500000000 };

static void read_body(struct reply_body *body, const uint8_t *bytes, size_t size, size_t piece_bytes) {
    reply_body_start(body, size % 2);
    for (size_t at = 0; at < size; at += piece_bytes) {
        char *piece = copy_bytes(bytes + at, piece_bytes);
        reply_body_read(body, piece, piece_bytes, FIRST_NS);
        free(piece);
    }
    reply_body_finish(body);
}

static void describe(const struct reply_body *body, struct buffer *out) {
    const struct reply *reply = &body->reply;
    struct counts counts = reply_counts(reply, 2);
    EXPECT(counts.cached <= counts.prompt && counts.accepted <= counts.drafted, "a part is more than its whole");
    EXPECT((counts.prompt | counts.generated | counts.drafted) <= INT32_MAX, "a count is out of range");
    buffer_printf(out, "%s %s: %u %u %u %u %u %d, %u %u %zu %u %d %d", reply->id ? reply->id : "",
                  reply->model ? reply->model : "", counts.prompt, counts.cached, counts.generated, counts.drafted,
                  counts.accepted, counts.is_estimate, reply->events, reply->outputs, reply->gaps.size, reply->meaning,
                  reply_has_finished(reply, 1), body->is_garbled);
}

static void check_times(const struct reply *reply) {
    struct wire_milestones times = {.begin_ns = BEGIN_NS,
                                    .first_ns = reply->first_ns,
                                    .last_ns = reply->last_ns,
                                    .end_ns = FIRST_NS,
                                    .parts = NOTHING_STATED};
    milestones_add_stated(&times, &reply->stated, reply_counts(reply, 1).generated);
    const uint64_t parts_ns[] = {times.parts.load_ns, times.parts.queue_ns, times.parts.prefill_ns,
                                 times.parts.decode_ns};
    uint64_t sum_ns = 0;
    for (size_t i = 0; i < COUNT_OF(parts_ns); i++)
        sum_ns += parts_ns[i] == NOT_STATED ? 0 : parts_ns[i];
    EXPECT(sum_ns <= times.end_ns - times.begin_ns, "the parts outgrow the request");
    EXPECT(!times.scheduled_ns || times.scheduled_ns >= times.begin_ns, "it was scheduled before it began");
    EXPECT(!times.first_ns || (times.scheduled_ns <= times.first_ns && times.first_ns <= times.last_ns),
           "out of order");
}

static void ignore(void *context, const struct scan_value *value) {
    (void)context;
    (void)value;
}

static void check_against_jansson(const uint8_t *bytes, size_t size) {
    json_t *parsed =
        size < 2 * SCAN_DEPTH && !memchr(bytes, 0, size) ? json_loadb((const char *)bytes, size, 0, NULL) : NULL;
    if (!parsed)
        return;
    struct json_scan scan;
    json_scan_start(&scan, &REPLY_KEYS, ignore, NULL);
    json_scan_feed(&scan, (const char *)bytes, size);
    EXPECT(json_scan_finish(&scan), "valid JSON was refused");
    json_decref(parsed);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    struct reply_body whole, cut;
    struct buffer of_whole = {0};
    struct buffer of_cut = {0};
    read_body(&whole, bytes, size, size);
    read_body(&cut, bytes, size, 1);
    describe(&whole, &of_whole);
    describe(&cut, &of_cut);
    EXPECT(strcmp(buffer_text(&of_whole), buffer_text(&of_cut)) == 0, buffer_text(&of_cut));
    check_times(&whole.reply);
    check_against_jansson(bytes, size);
    reply_free(&whole.reply);
    reply_free(&cut.reply);
    buffer_free(&of_whole);
    buffer_free(&of_cut);
    return 0;
}
