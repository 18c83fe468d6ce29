#include "store/buckets.h"

#include "base/alloc.h"
#include "base/least.h"

#include <math.h>

/* Below every key, so that the first step is positive like the rest. */
enum { KEY_FLOOR = -(1 << 17), VARINT_MAX_BYTES = 10 };

uint64_t bucket_offsets[BUCKET_CELLS];

/* The mantissa of the upper edge of an octave's bucket, rounded down. */
static uint64_t upper_edge(uint64_t step) {
    return (uint64_t)((exp2l((long double)step / BUCKETS_PER_OCTAVE) - 1) * 0x1p52L);
}

__attribute__((constructor)) static void compute_offsets(void) {
    uint64_t step = 0;
    for (uint64_t cell = 0; cell < BUCKET_CELLS; cell++) {
        while (upper_edge(step) < cell << BUCKET_CELL_SHIFT)
            step++;
        uint64_t last_below_edge = least(upper_edge(step), ((cell + 1) << BUCKET_CELL_SHIFT) - 1);
        uint64_t up_to_carry = (UINT64_C(1) << BUCKET_KEY_SHIFT) - 1 - last_below_edge;
        bucket_offsets[cell] = (step << BUCKET_KEY_SHIFT) + up_to_carry - bits_of_double(BUCKETS_ZERO_THRESHOLD);
    }
}

double bucket_middle(int32_t key, uint32_t coarseness) {
    double half_width = (1 << coarseness) / 2.0;
    return key ? copysign(exp2((abs(key) - BUCKETS_KEY_OF_ONE - half_width) / BUCKETS_PER_OCTAVE), key) : 0;
}

double bucket_error(uint32_t coarseness) {
    return exp2((1 << coarseness) / 2.0 / BUCKETS_PER_OCTAVE) - 1;
}

bool dense_cover(struct dense_buckets *dense, uint32_t key, size_t *room_bytes) {
    if (key - dense->first < dense->length)
        return true;
    uint32_t first = key / BUCKETS_PER_OCTAVE * BUCKETS_PER_OCTAVE;
    uint32_t end = first + BUCKETS_PER_OCTAVE;
    if (dense->length && dense->first < first)
        first = dense->first;
    if (dense->length && dense->first + dense->length > end)
        end = dense->first + dense->length;
    size_t more_bytes = (end - first - dense->length) * sizeof *dense->counts;
    if (more_bytes > *room_bytes)
        return false;

    uint64_t *counts = alloc_zeroed((end - first) * sizeof *counts);
    if (dense->length)
        memcpy(counts + (dense->first - first), dense->counts, dense->length * sizeof *counts);
    free(dense->counts);
    *dense = (struct dense_buckets){first, end - first, counts};
    *room_bytes -= more_bytes;
    return true;
}

struct bucket_packer packer_start(uint32_t coarseness) {
    return (struct bucket_packer){.coarseness = coarseness, .written_key = KEY_FLOOR, .key = KEY_FLOOR};
}

static char *put_varint(char *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        *out++ = (char)(value | 0x80);
    *out++ = (char)value;
    return out;
}

static void write_bucket(struct bucket_packer *packer) {
    if (!packer->count)
        return;
    char *out = buffer_reserve(&packer->out, (size_t)2 * VARINT_MAX_BYTES);
    out = put_varint(out, (uint64_t)(packer->key - packer->written_key));
    buffer_commit(&packer->out, put_varint(out, packer->count));
    packer->written_key = packer->key;
    packer->count = 0;
}

void packer_add(struct bucket_packer *packer, int32_t key, uint64_t count) {
    if (!count)
        return;
    int32_t mask = (1 << packer->coarseness) - 1;
    int32_t magnitude = (abs(key) + mask) & ~mask;
    key = key < 0 ? -magnitude : magnitude;
    if (key != packer->key)
        write_bucket(packer);
    packer->key = key;
    packer->count += count;
}

struct packed_buckets packer_finish(struct bucket_packer *packer) {
    write_bucket(packer);
    uint32_t size = (uint32_t)packer->out.size;
    if (!size)
        return (struct packed_buckets){0};
    return (struct packed_buckets){alloc_resized(packer->out.bytes, size), size, packer->coarseness};
}

struct packed_buckets packed_from_dense(const struct dense_buckets *negative, uint64_t zeros,
                                        const struct dense_buckets *positive) {
    struct bucket_packer packer = packer_start(0);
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
    struct bucket_packer packer =
        packer_start(into->coarseness > other->coarseness ? into->coarseness : other->coarseness);
    struct bucket_reader a = packed_read(into);
    struct bucket_reader b = packed_read(other);
    bool in_a = bucket_next(&a);
    bool in_b = bucket_next(&b);
    while (in_a || in_b) {
        if (in_a && (!in_b || a.key <= b.key)) {
            packer_add(&packer, a.key, a.count);
            in_a = bucket_next(&a);
        } else {
            packer_add(&packer, b.key, b.count);
            in_b = bucket_next(&b);
        }
    }
    free(into->bytes);
    *into = packer_finish(&packer);
}

bool packed_coarsen(struct packed_buckets *packed, uint32_t coarseness) {
    if (packed->coarseness >= coarseness)
        return false;
    struct bucket_packer packer = packer_start(coarseness);
    for (struct bucket_reader reader = packed_read(packed); bucket_next(&reader);)
        packer_add(&packer, reader.key, reader.count);
    struct packed_buckets coarse = packer_finish(&packer);
    if (coarse.size >= packed->size) {
        free(coarse.bytes);
        return false;
    }
    free(packed->bytes);
    *packed = coarse;
    return true;
}

struct packed_buckets packed_thinned(const struct packed_buckets *packed, uint64_t part, uint64_t whole) {
    __extension__ typedef unsigned __int128 uint128;
    struct bucket_packer packer = packer_start(packed->coarseness);
    uint64_t passed = 0;
    uint64_t taken = 0;
    /* Rounding the running total, and not each bucket, makes them add up to `part`. */
    for (struct bucket_reader reader = packed_read(packed); bucket_next(&reader);) {
        passed += reader.count;
        uint64_t due = (uint64_t)(((uint128)passed * part + whole / 2) / whole);
        packer_add(&packer, reader.key, due - taken);
        taken = due;
    }
    return packer_finish(&packer);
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

static bool has_varint(const uint8_t *at, const uint8_t *end) {
    for (int length = 0; length < VARINT_MAX_BYTES && at + length < end; length++)
        if (at[length] < 0x80)
            return true;
    return false;
}

bool packed_is_sound(const struct packed_buckets *packed) {
    struct bucket_reader reader = packed_read(packed);
    while (reader.at < reader.end) {
        uint64_t step = has_varint(reader.at, reader.end) ? read_varint(&reader) : 0;
        if (!step || step > (uint64_t)(BUCKETS_MAX_KEY - reader.key) || !has_varint(reader.at, reader.end))
            return false;
        reader.key += (int32_t)step;
        if (!read_varint(&reader) || reader.key < -BUCKETS_MAX_KEY)
            return false;
    }
    return true;
}
