/* The URL to which one signal is posted. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>

struct endpoint {
    char *url, *host;
    struct buffer secrets; /* its password and its query, as written and decoded, with & after each */
    char *shown;           /* for logs: with no user, password or query */
    bool is_on_this_host;
    bool has_grpc_port;
};

/* libcurl must be loaded. `path` goes after the URL's own, unless it is NULL. Returns NULL, or what an endpoint takes.
 */
const char *endpoint_parse(const char *text, const char *path, struct endpoint *endpoint);
void endpoint_free(struct endpoint *endpoint);

/* `other` is any exporter's endpoint, which may be gRPC's or lack a scheme. */
bool endpoint_is_on_host_of(const struct endpoint *endpoint, const char *other);

/* Quotes one that was refused, without what may be secret in it. */
void endpoint_add_quoted(struct buffer *out, const char *text);
