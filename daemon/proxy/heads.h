/* The little that is kept of a request's or a reply's head, which comes in pieces of any size. No other
 * header, and no query, is ever copied: those may hold credentials. */
#pragma once

#include "proxy/dialects.h"

enum header {
    HEADER_TRACEPARENT,
    HEADER_REQUEST_ID,
    HEADER_EXPECT,
    HEADER_CONTENT_TYPE,
    HEADER_CONTENT_ENCODING,
    HEADER_COUNT
};

/* One more than a recorded id may have, so that a longer one shows as cut. */
enum { HEADER_VALUE_BYTES = 129, HEADER_NAME_BYTES = 24 };

/* All zeros is an empty one. */
struct head {
    char values[HEADER_COUNT][HEADER_VALUE_BYTES + 1];
    char path_end[ROUTE_END_BYTES + 1];
    bool is_in_query;
    char name[HEADER_NAME_BYTES + 1];
    bool is_in_value;
    enum header header; /* HEADER_COUNT for one that is not kept */
};

void head_add_url(struct head *head, const char *bytes, size_t size);
void head_add_name(struct head *head, const char *bytes, size_t size);
void head_add_value(struct head *head, const char *bytes, size_t size);

/* Empty if there is none. Of several, the last. */
const char *head_value(struct head *head, enum header header);

/* Whether its body is compressed. */
bool head_is_encoded(struct head *head);

bool head_announces_stream(struct head *head);
