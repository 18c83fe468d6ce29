/* What the OTLP exporter reads from outside. An input is a status, a type of content and a receiver's reply. It is
 * also read as a file of headers, none of which may come out with a line break. */
#include "base/alloc.h"
#include "base/labels.h"
#include "otlp/answer.h"
#include "otlp/headers.h"
#include "target.h"

static void read_reply(struct input input) {
    static const long STATUSES[] = {200, 307, 400, 503};
    static const char *const TYPES[] = {NULL, "application/x-protobuf", "text/plain", "text/html"};
    long status = STATUSES[input_number(&input, 1) % COUNT_OF(STATUSES)];
    const char *type = TYPES[input_number(&input, 1) % COUNT_OF(TYPES)];
    size_t size = (size_t)(input.end - input.at);
    struct buffer body = {copy_bytes(input.at, size), size, size};
    struct answer answer = answer_read(status, type, &body);
    EXPECT((answer.verdict == BATCH_TO_RETRY) == (status == 503), buffer_text(&answer.message));
    EXPECT(status == 200 || (answer.verdict != BATCH_ACCEPTED && answer.message.size), buffer_text(&answer.message));
    buffer_free(&answer.message);
    buffer_free(&body);
}

static void read_headers(const uint8_t *bytes, size_t size) {
    struct buffer file = {0};
    buffer_add(&file, bytes, size);
    const char *problem = HEADERS_FILE.parse(&file);
    const char *packed = problem ? NULL : file.bytes;
    for (struct label header; labels_next(&packed, &header);)
        EXPECT(!strpbrk(header.name, "\r\n: ") && !strpbrk(header.value, "\r\n"), header.name);
    buffer_free(&file);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    read_reply((struct input){bytes, bytes + size});
    read_headers(bytes, size);
    return 0;
}
