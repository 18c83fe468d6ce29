/* Fine buckets: 64 to each power of two, so the middle of one is within 0.55% of any value in it.
 * They are the buckets of a Prometheus native histogram of schema 6.
 *
 * A key numbers a bucket, and keys sort as their values do. Key 0 holds magnitudes up to 2^-128,
 * key k > 0 holds (2^((k-1)/64 - 128), 2^(k/64 - 128)], and key -k is its mirror.
 *
 * At coarseness c, each run of 2^c buckets is one, which goes by the last of their keys. */
#pragma once

#include "base/bits.h"
#include "base/buffer.h"

#include <stdbool.h>

enum { BUCKETS_SCHEMA = 6, BUCKETS_PER_OCTAVE = 64, BUCKETS_KEY_OF_ONE = 128 * BUCKETS_PER_OCTAVE };
enum { BUCKETS_MAX_KEY = BUCKETS_KEY_OF_ONE + 1024 * BUCKETS_PER_OCTAVE };
enum { BUCKETS_MAX_COARSENESS = 10 }; /* schema -4, the least that Prometheus has */
#define BUCKETS_ZERO_THRESHOLD 0x1p-128

/* Counts for a range of keys of one sign, by magnitude: fast to add to. */
struct dense_buckets {
    uint32_t first, length;
    uint64_t *counts;
};

/* The buckets that are not empty, in order, as varints of key step and count: small to keep. */
struct packed_buckets {
    uint8_t *bytes;
    uint32_t size, coarseness;
};

struct bucket_packer {
    struct buffer out;
    uint32_t coarseness;
    int32_t written_key, key; /* the second is of the bucket that is still being added to */
    uint64_t count;
};

struct bucket_reader {
    const uint8_t *at, *end;
    int32_t key;
    uint64_t count;
};

/* A mantissa's top 7 bits narrow it down to two buckets. Adding the offset for those bits to a double's leaves the
 * lower bucket's key at the top, and carries into it exactly when the mantissa is above the edge between them. */
enum { BUCKET_CELLS = 128, BUCKET_CELL_SHIFT = 45, BUCKET_KEY_SHIFT = 46 };
extern uint64_t bucket_offsets[BUCKET_CELLS];

/* The key of a finite value above the zero threshold. */
static inline uint32_t bucket_key(double magnitude) {
    uint64_t bits = bits_of_double(magnitude);
    return (uint32_t)((bits + bucket_offsets[(bits >> BUCKET_CELL_SHIFT) % BUCKET_CELLS]) >> BUCKET_KEY_SHIFT);
}

double bucket_middle(int32_t key, uint32_t coarseness);

/* How far the middle of a bucket can be from a value in it, as a share of that value. */
double bucket_error(uint32_t coarseness);

/* Widens the range to hold `key`, by whole octaves. Returns false if that takes more than *room_bytes,
 * from which it deducts what it takes. */
bool dense_cover(struct dense_buckets *dense, uint32_t key, size_t *room_bytes);

/* Keys must be added in order. Those that fall in one bucket are summed. */
struct bucket_packer packer_start(uint32_t coarseness);
void packer_add(struct bucket_packer *packer, int32_t key, uint64_t count);
struct packed_buckets packer_finish(struct bucket_packer *packer);

struct packed_buckets packed_from_dense(const struct dense_buckets *negative, uint64_t zeros,
                                        const struct dense_buckets *positive);

/* The sum is as coarse as the coarser of the two. */
void packed_merge(struct packed_buckets *into, const struct packed_buckets *other);

/* Makes the buckets this coarse if that makes them smaller to keep, and returns whether it did. */
bool packed_coarsen(struct packed_buckets *packed, uint32_t coarseness);

/* A copy with `part` of the `whole` samples, spread over the buckets as all of them are. */
struct packed_buckets packed_thinned(const struct packed_buckets *packed, uint64_t part, uint64_t whole);

/* Whether bytes from outside are safe to read as packed buckets. */
bool packed_is_sound(const struct packed_buckets *packed);

/* for (struct bucket_reader r = packed_read(p); bucket_next(&r);) use(r.key, r.count); */
struct bucket_reader packed_read(const struct packed_buckets *packed);
bool bucket_next(struct bucket_reader *reader);
