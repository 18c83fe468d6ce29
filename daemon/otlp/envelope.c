#include "otlp/envelope.h"

#include "base/labels.h"
#include "base/version.h"
#include "format/ready_body.h"
#include "otlp/attributes.h"

enum { PIECE_BYTES = 64 << 10 };

/* Field numbers, from opentelemetry/proto/. */
enum { REQUEST_RESOURCE_ITEMS = 1 };
enum { RESOURCE_ITEMS_RESOURCE = 1, RESOURCE_ITEMS_SCOPE_ITEMS };
enum { RESOURCE_ATTRIBUTE = 1 };
enum { SCOPE_ITEMS_SCOPE = 1 };
enum { SCOPE_NAME = 1, SCOPE_VERSION };

/* Makes the head the start of a field, which goes on to the end of the items. */
static void wrap(struct buffer *head, size_t item_bytes, struct buffer before, unsigned field) {
    wire_tag(&before, field, WIRE_BYTES);
    wire_varint(&before, head->size + item_bytes);
    buffer_add(&before, head->bytes, head->size);
    buffer_free(head);
    *head = before;
}

/* From the inside out, since the items come last at each level. So they need not move. */
static void make_head(struct buffer *head, size_t item_bytes, const char *attributes) {
    size_t scope = wire_begin_field(head, SCOPE_ITEMS_SCOPE);
    wire_string(head, SCOPE_NAME, "infermeter");
    wire_string(head, SCOPE_VERSION, INFERMETER_VERSION);
    wire_end(head, scope);

    struct buffer resource = {0};
    size_t mark = wire_begin_field(&resource, RESOURCE_ITEMS_RESOURCE);
    for (struct label attribute; labels_next(&attributes, &attribute);)
        attribute_text(&resource, RESOURCE_ATTRIBUTE, attribute.name, attribute.value);
    wire_end(&resource, mark);
    wrap(head, item_bytes, resource, RESOURCE_ITEMS_SCOPE_ITEMS);
    wrap(head, item_bytes, (struct buffer){0}, REQUEST_RESOURCE_ITEMS);
}

struct body *envelope_body(const char *resource, struct buffer *items) {
    struct buffer head = {0};
    make_head(&head, items->size, resource);
    return ready_body(&head, items, PIECE_BYTES);
}
