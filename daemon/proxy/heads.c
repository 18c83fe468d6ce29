#include "proxy/heads.h"

#include <string.h>
#include <strings.h>

static const char *const HEADER_NAMES[HEADER_COUNT] = {"traceparent", "x-request-id", "expect", "content-type",
                                                       "content-encoding"};

/* `text` has room for `most` bytes and a NUL. */
static void append(char *text, size_t most, const char *bytes, size_t size) {
    size_t length = strlen(text);
    size = size < most - length ? size : most - length;
    memcpy(text + length, bytes, size);
    text[length + size] = '\0';
}

void head_add_url(struct head *head, const char *bytes, size_t size) {
    for (size_t i = 0; i < size && !head->is_in_query; i++) {
        head->is_in_query = bytes[i] == '?' || bytes[i] == '#';
        if (head->is_in_query)
            return;
        if (strlen(head->path_end) == ROUTE_END_BYTES)
            memmove(head->path_end, head->path_end + 1, ROUTE_END_BYTES);
        append(head->path_end, ROUTE_END_BYTES, &bytes[i], 1);
    }
}

void head_add_name(struct head *head, const char *bytes, size_t size) {
    if (head->is_in_value)
        *head->name = '\0';
    head->is_in_value = false;
    append(head->name, HEADER_NAME_BYTES, bytes, size);
}

static void begin_value(struct head *head) {
    head->is_in_value = true;
    head->header = 0;
    while (head->header < HEADER_COUNT && strcasecmp(head->name, HEADER_NAMES[head->header]) != 0)
        head->header++;
    if (head->header < HEADER_COUNT)
        *head->values[head->header] = '\0';
}

void head_add_value(struct head *head, const char *bytes, size_t size) {
    if (!head->is_in_value)
        begin_value(head);
    if (head->header < HEADER_COUNT)
        append(head->values[head->header], HEADER_VALUE_BYTES, bytes, size);
}

/* The parser drops the blanks before a value, but not those after it. */
const char *head_value(struct head *head, enum header header) {
    char *value = head->values[header];
    size_t length = strlen(value);
    while (length && (value[length - 1] == ' ' || value[length - 1] == '\t'))
        value[--length] = '\0';
    return value;
}

bool head_is_encoded(struct head *head) {
    const char *encoding = head_value(head, HEADER_CONTENT_ENCODING);
    return *encoding && strcasecmp(encoding, "identity") != 0;
}

bool head_announces_stream(struct head *head) {
    const char *type = head_value(head, HEADER_CONTENT_TYPE);
    return strcasestr(type, "ndjson") || strcasestr(type, "event-stream");
}
