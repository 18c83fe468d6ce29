#include "otlp/answer.h"

#include "format/wire.h"

#include <stdbool.h>

/* Field numbers of Export...ServiceResponse, its partial success, and google.rpc.Status. */
enum { RESPONSE_PARTIAL_SUCCESS = 1 };
enum { PARTIAL_REJECTED = 1, PARTIAL_MESSAGE };
enum { STATUS_MESSAGE = 2 };

struct bytes {
    const char *at;
    size_t size;
};

struct field {
    uint64_t number;
    struct bytes bytes;
};

static bool take_varint(struct bytes *from, uint64_t *value) {
    *value = 0;
    for (unsigned shift = 0; from->size && shift < 64; shift += 7) {
        uint8_t byte = (uint8_t)*from->at++;
        from->size--;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static bool take_value(struct bytes *from, uint64_t type, struct field *field) {
    uint64_t size = type == WIRE_FIXED64 ? 8 : 4;
    if (type == WIRE_VARINT)
        return take_varint(from, &field->number);
    if (type == WIRE_BYTES ? !take_varint(from, &size) : type != WIRE_FIXED64 && type != WIRE_FIXED32)
        return false;
    if (size > from->size)
        return false;
    field->bytes = (struct bytes){from->at, size};
    from->at += size;
    from->size -= size;
    return true;
}

/* All zeros if the message lacks it, or is not protobuf. */
static struct field find_field(struct bytes message, unsigned number, enum wire_type type) {
    struct field found = {0};
    while (message.size) {
        struct field field = {0};
        uint64_t tag;
        if (!take_varint(&message, &tag) || !take_value(&message, tag & 7, &field))
            return (struct field){0};
        if (tag == (number << 3 | type))
            found = field;
    }
    return found;
}

static bool has_type(const char *type, const char *wanted) {
    return type && strncasecmp(type, wanted, strlen(wanted)) == 0;
}

/* Receivers differ: some give no type, and some explain in plain text or JSON. */
static struct bytes explanation(const char *type, struct bytes body) {
    if (has_type(type, "text/html"))
        return (struct bytes){0};
    if (has_type(type, "text/") || has_type(type, "application/json"))
        return body;
    return find_field(body, STATUS_MESSAGE, WIRE_BYTES).bytes;
}

static struct answer read_success(long status, const char *type, struct bytes body) {
    struct answer answer = {.verdict = BATCH_ACCEPTED};
    if (has_type(type, "text/html") && body.size) {
        answer.verdict = BATCH_REFUSED;
        buffer_printf(&answer.message, "HTTP %ld with a web page, so this is no OTLP receiver", status);
        return answer;
    }
    struct bytes partial = find_field(body, RESPONSE_PARTIAL_SUCCESS, WIRE_BYTES).bytes;
    struct bytes message = find_field(partial, PARTIAL_MESSAGE, WIRE_BYTES).bytes;
    uint64_t rejected = find_field(partial, PARTIAL_REJECTED, WIRE_VARINT).number;
    answer.rejected = rejected <= INT64_MAX ? rejected : 0;
    buffer_add(&answer.message, message.at, message.size);
    return answer;
}

struct answer answer_read(long status, const char *type, const struct buffer *body) {
    struct bytes bytes = {body->bytes, body->size};
    if (status / 100 == 2)
        return read_success(status, type, bytes);
    bool may_retry = status == 429 || (status >= 502 && status <= 504);
    struct answer answer = {.verdict = may_retry ? BATCH_TO_RETRY : BATCH_REFUSED};
    struct bytes why = explanation(type, bytes);
    buffer_printf(&answer.message, "HTTP %ld", status);
    if (status / 100 == 3) {
        buffer_add_text(&answer.message, ": redirects are not followed");
    } else if (why.size) {
        buffer_add_text(&answer.message, ": ");
        buffer_add(&answer.message, why.at, why.size);
    }
    return answer;
}
