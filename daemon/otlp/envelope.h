/* An export request, which is alike for both signals: one resource, one scope, and the items. */
#pragma once

#include "format/body.h"

/* The field of the scope's message that holds each Metric or Span. */
enum { ENVELOPE_ITEM = 2 };

/* `resource` is packed. It takes over `items`, and leaves that empty. */
struct body *envelope_body(const char *resource, struct buffer *items);
