#include "otlp/point.h"

static size_t classic_count(const struct series *series) {
    return series->histogram->bounds->count + 1;
}

uint64_t *classic_copy(const struct series *series, const uint64_t *classic) {
    return copy_bytes(classic, classic_count(series) * sizeof *classic);
}

struct amounts amounts_of(const struct series *series) {
    const struct histogram *histogram = series->histogram;
    if (!histogram)
        return (struct amounts){.value = series_value(series)};
    return (struct amounts){.samples = histogram_since_start(histogram),
                            .classic = classic_copy(series, histogram->classic)};
}

void amounts_free(struct amounts *amounts) {
    distribution_free(&amounts->samples);
    free(amounts->classic);
    *amounts = (struct amounts){0};
}

/* Buckets only ever get coarser, so each of the earlier lies within one of the later. */
static struct packed_buckets buckets_between(const struct packed_buckets *earlier, const struct packed_buckets *later) {
    struct bucket_packer packer = packer_start(later->coarseness);
    for (struct bucket_reader reader = packed_read(earlier); bucket_next(&reader);)
        packer_add(&packer, reader.key, reader.count);
    struct packed_buckets alike = packer_finish(&packer);

    packer = packer_start(later->coarseness);
    struct bucket_reader old = packed_read(&alike);
    bool has_old = bucket_next(&old);
    for (struct bucket_reader reader = packed_read(later); bucket_next(&reader);) {
        bool is_same = has_old && old.key == reader.key;
        packer_add(&packer, reader.key, reader.count - (is_same ? old.count : 0));
        if (is_same)
            has_old = bucket_next(&old);
    }
    free(alike.bytes);
    return packer_finish(&packer);
}

struct amounts amounts_between(const struct series *series, const struct amounts *earlier,
                               const struct amounts *later) {
    struct amounts between = {.value = later->value - earlier->value};
    if (!series->histogram)
        return between;
    between.samples.moments = later->samples.moments;
    between.samples.moments.count -= earlier->samples.moments.count;
    between.samples.moments.sum -= earlier->samples.moments.sum;
    /* The sum's last digits depend on when its slices were closed. */
    if (!between.samples.moments.count)
        between.samples.moments.sum = 0;
    between.samples.buckets = buckets_between(&earlier->samples.buckets, &later->samples.buckets);
    between.classic = classic_copy(series, later->classic);
    for (size_t i = 0; earlier->classic && i < classic_count(series); i++)
        between.classic[i] -= earlier->classic[i];
    return between;
}
