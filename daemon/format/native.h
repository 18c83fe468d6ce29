/* Fine buckets as those of a Prometheus native histogram. At schema s, bucket i holds the magnitudes
 * in (b^(i-1), b^i], where b = 2^(2^-s). One schema lower, each pair of buckets becomes one. */
#pragma once

#include "store/buckets.h"

enum { NATIVE_MIN_SCHEMA = -4 };

struct native_bucket {
    int32_t index;
    uint64_t count;
};

/* The buckets of one sign that are not empty, by ascending index. */
struct native_side {
    struct native_bucket *buckets;
    size_t count;
};

struct native_histogram {
    int schema;
    uint64_t zero_count;
    struct native_side negative, positive;
};

/* At the finest schema that the buckets allow and that needs no more than `max_buckets`, or else at the coarsest. */
struct native_histogram native_from_packed(const struct packed_buckets *packed, size_t max_buckets);

/* Makes it coarser until neither side is wider than `max_width` buckets, with the empty ones between. */
void native_narrow(struct native_histogram *native, int32_t max_width);

void native_free(struct native_histogram *native);
