#include "otlp/envelope.h"

#include "base/alloc.h"
#include "base/labels.h"
#include "base/least.h"
#include "base/version.h"
#include "otlp/attributes.h"

enum { PIECE_BYTES = 64 << 10 };

/* Field numbers, from opentelemetry/proto/. */
enum { REQUEST_RESOURCE_ITEMS = 1 };
enum { RESOURCE_ITEMS_RESOURCE = 1, RESOURCE_ITEMS_SCOPE_ITEMS };
enum { RESOURCE_ATTRIBUTE = 1 };
enum { SCOPE_ITEMS_SCOPE = 1 };
enum { SCOPE_NAME = 1, SCOPE_VERSION };

struct envelope {
    struct body body;
    struct buffer head, items;
    size_t given; /* of the items */
};

/* Makes the head the start of a field, which goes on to the end of the items. */
static void wrap(struct envelope *envelope, struct buffer before, unsigned field) {
    wire_tag(&before, field, WIRE_BYTES);
    wire_varint(&before, envelope->head.size + envelope->items.size);
    buffer_add(&before, envelope->head.bytes, envelope->head.size);
    buffer_free(&envelope->head);
    envelope->head = before;
}

/* From the inside out, since the items come last at each level. So they need not move. */
static void make_head(struct envelope *envelope, const char *attributes) {
    size_t scope = wire_begin_field(&envelope->head, SCOPE_ITEMS_SCOPE);
    wire_string(&envelope->head, SCOPE_NAME, "infermeter");
    wire_string(&envelope->head, SCOPE_VERSION, INFERMETER_VERSION);
    wire_end(&envelope->head, scope);

    struct buffer resource = {0};
    size_t mark = wire_begin_field(&resource, RESOURCE_ITEMS_RESOURCE);
    for (struct label attribute; labels_next(&attributes, &attribute);)
        attribute_text(&resource, RESOURCE_ATTRIBUTE, attribute.name, attribute.value);
    wire_end(&resource, mark);
    wrap(envelope, resource, RESOURCE_ITEMS_SCOPE_ITEMS);
    wrap(envelope, (struct buffer){0}, REQUEST_RESOURCE_ITEMS);
}

static bool next(struct body *body, struct buffer *out) {
    struct envelope *envelope = (struct envelope *)body;
    size_t size = least(envelope->items.size - envelope->given, PIECE_BYTES);
    if (!envelope->given)
        buffer_add(out, envelope->head.bytes, envelope->head.size);
    buffer_add(out, envelope->items.bytes + envelope->given, size);
    envelope->given += size;
    return envelope->given < envelope->items.size;
}

static void destroy(struct body *body) {
    struct envelope *envelope = (struct envelope *)body;
    buffer_free(&envelope->head);
    buffer_free(&envelope->items);
    free(envelope);
}

struct body *envelope_body(const char *resource, struct buffer *items) {
    struct envelope *envelope = alloc_zeroed(sizeof *envelope);
    envelope->body = (struct body){next, destroy};
    envelope->items = *items;
    *items = (struct buffer){0};
    make_head(envelope, resource);
    return &envelope->body;
}
