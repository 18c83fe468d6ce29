/* What each path answers. Every route is read-only. */
#pragma once

#include "http/access.h"
#include "http/reply.h"
#include "http/streams.h"

struct routes {
    struct replies *replies;
    struct streams *streams;
    struct access *access;
    uint64_t max_native_buckets;
};

enum MHD_Result routes_answer(const struct routes *routes, const struct http_request *request);
