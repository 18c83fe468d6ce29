#include "format/native.h"

#include "base/alloc.h"

static void reverse(struct native_side *side) {
    for (size_t i = 0; i < side->count / 2; i++) {
        struct native_bucket first = side->buckets[i];
        side->buckets[i] = side->buckets[side->count - 1 - i];
        side->buckets[side->count - 1 - i] = first;
    }
}

static void halve_resolution(struct native_side *side) {
    size_t kept = 0;
    for (size_t i = 0; i < side->count; i++) {
        struct native_bucket bucket = side->buckets[i];
        bucket.index = (bucket.index + (bucket.index > 0)) / 2; /* rounds up */
        if (kept && side->buckets[kept - 1].index == bucket.index)
            side->buckets[kept - 1].count += bucket.count;
        else
            side->buckets[kept++] = bucket;
    }
    side->count = kept;
}

static void lower_schema(struct native_histogram *native) {
    halve_resolution(&native->negative);
    halve_resolution(&native->positive);
    native->schema--;
}

static bool is_too_fine(const struct native_histogram *native, const struct packed_buckets *packed,
                        size_t max_buckets) {
    if (native->schema > BUCKETS_SCHEMA - (int)packed->coarseness)
        return true;
    return native->negative.count + native->positive.count > max_buckets && native->schema > NATIVE_MIN_SCHEMA;
}

struct native_histogram native_from_packed(const struct packed_buckets *packed, size_t max_buckets) {
    /* One array serves both sides, since the negative keys come first. A packed bucket takes two bytes or more. */
    struct native_bucket *all = alloc_resized(NULL, packed->size / 2 * sizeof *all);
    struct native_bucket *end = all;
    struct native_histogram native = {.schema = BUCKETS_SCHEMA, .negative.buckets = all};
    for (struct bucket_reader reader = packed_read(packed); bucket_next(&reader);) {
        if (reader.key)
            *end++ = (struct native_bucket){abs(reader.key) - BUCKETS_KEY_OF_ONE, reader.count};
        else
            native.zero_count = reader.count;
        native.negative.count += reader.key < 0;
    }
    native.positive = (struct native_side){all + native.negative.count, (size_t)(end - all) - native.negative.count};
    reverse(&native.negative);
    while (is_too_fine(&native, packed, max_buckets))
        lower_schema(&native);
    return native;
}

static int32_t width_of(const struct native_side *side) {
    return side->count ? side->buckets[side->count - 1].index - side->buckets[0].index + 1 : 0;
}

void native_narrow(struct native_histogram *native, int32_t max_width) {
    while (native->schema > NATIVE_MIN_SCHEMA &&
           (width_of(&native->negative) > max_width || width_of(&native->positive) > max_width))
        lower_schema(native);
}

void native_free(struct native_histogram *native) {
    free(native->negative.buckets);
}
