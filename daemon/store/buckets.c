#include "store/buckets.h"

#include "base/alloc.h"

#include <math.h>

/* Below every key, so that the first step is positive like the rest. */
enum { KEY_FLOOR = -(1 << 17), VARINT_MAX_BYTES = 10 };

struct bucket_edge bucket_edges[128];

__attribute__((constructor)) static void compute_edges(void) {
    uint64_t step = 0;
    for (uint64_t cell = 0; cell < COUNT_OF(bucket_edges); cell++) {
        /* The first upper edge at or above the start of the cell, rounded down to a double. */
        uint64_t mantissa;
        while ((mantissa = (uint64_t)((exp2l((long double)step / BUCKETS_PER_OCTAVE) - 1) * 0x1p52L)) < cell << 45)
            step++;
        bucket_edges[cell] = (struct bucket_edge){mantissa, step};
    }
}

double bucket_middle(int32_t key) {
    return key ? copysign(exp2((abs(key) - BUCKETS_KEY_OF_ONE - 0.5) / BUCKETS_PER_OCTAVE), key) : 0;
}

bool dense_cover(struct dense_buckets *dense, uint32_t key, struct bucket_budget *budget) {
    if (key - dense->first < dense->length)
        return true;
    uint32_t first = key / BUCKETS_PER_OCTAVE * BUCKETS_PER_OCTAVE, end = first + BUCKETS_PER_OCTAVE;
    if (dense->length && dense->first < first)
        first = dense->first;
    if (dense->length && dense->first + dense->length > end)
        end = dense->first + dense->length;
    size_t more_bytes = (end - first - dense->length) * sizeof *dense->counts;
    if (budget->used_bytes + more_bytes > budget->limit_bytes)
        return false;

    uint64_t *counts = alloc_zeroed((end - first) * sizeof *counts);
    if (dense->length)
        memcpy(counts + (dense->first - first), dense->counts, dense->length * sizeof *counts);
    free(dense->counts);
    *dense = (struct dense_buckets){first, end - first, counts};
    budget->used_bytes += more_bytes;
    return true;
}

void dense_free(struct dense_buckets *dense, struct bucket_budget *budget) {
    budget->used_bytes -= dense->length * sizeof *dense->counts;
    free(dense->counts);
    *dense = (struct dense_buckets){0};
}

struct bucket_packer packer_start(void) {
    return (struct bucket_packer){.key = KEY_FLOOR};
}

static char *put_varint(char *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        *out++ = (char)(value | 0x80);
    *out++ = (char)value;
    return out;
}

void packer_add(struct bucket_packer *packer, int32_t key, uint64_t count) {
    if (!count)
        return;
    char *out = buffer_reserve(&packer->out, (size_t)2 * VARINT_MAX_BYTES);
    buffer_commit(&packer->out, put_varint(put_varint(out, (uint64_t)(key - packer->key)), count));
    packer->key = key;
}

struct packed_buckets packer_finish(struct bucket_packer *packer) {
    size_t size = packer->out.size;
    return (struct packed_buckets){size ? alloc_resized(packer->out.bytes, size) : NULL, size};
}

struct packed_buckets packed_from_dense(const struct dense_buckets *negative, uint64_t zeros,
                                        const struct dense_buckets *positive) {
    struct bucket_packer packer = packer_start();
    for (uint32_t i = negative->length; i--;)
        packer_add(&packer, -(int32_t)(negative->first + i), negative->counts[i]);
    packer_add(&packer, 0, zeros);
    for (uint32_t i = 0; i < positive->length; i++)
        packer_add(&packer, (int32_t)(positive->first + i), positive->counts[i]);
    return packer_finish(&packer);
}

void packed_merge(struct packed_buckets *into, const struct packed_buckets *other) {
    if (!other->size)
        return;
    struct bucket_packer packer = packer_start();
    struct bucket_reader a = packed_read(into), b = packed_read(other);
    bool in_a = bucket_next(&a), in_b = bucket_next(&b);
    while (in_a || in_b) {
        bool take_a = in_a && (!in_b || a.key <= b.key), take_b = in_b && (!in_a || b.key <= a.key);
        packer_add(&packer, take_a ? a.key : b.key, (take_a ? a.count : 0) + (take_b ? b.count : 0));
        if (take_a)
            in_a = bucket_next(&a);
        if (take_b)
            in_b = bucket_next(&b);
    }
    free(into->bytes);
    *into = packer_finish(&packer);
}

struct bucket_reader packed_read(const struct packed_buckets *packed) {
    return (struct bucket_reader){packed->bytes, packed->size ? packed->bytes + packed->size : packed->bytes, KEY_FLOOR,
                                  0};
}

static uint64_t read_varint(struct bucket_reader *reader) {
    uint64_t value = 0;
    for (int shift = 0;; shift += 7) {
        uint8_t byte = *reader->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
}

bool bucket_next(struct bucket_reader *reader) {
    if (reader->at == reader->end)
        return false;
    reader->key += (int32_t)read_varint(reader);
    reader->count = read_varint(reader);
    return true;
}
