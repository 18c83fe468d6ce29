#include "store/histogram.h"

static const struct moments NO_SAMPLES = {.min = INFINITY, .max = -INFINITY};

/* How many other histograms one that needs room may pack, so that no observation takes long. */
enum { MOST_PACKED_FOR_ROOM = 8 };

static uint64_t *seen_classic(struct histogram *h) {
    return (uint64_t *)histogram_seen_classic(h);
}

static void leave_list(struct histogram *h) {
    if (h->epoch != EPOCH_NONE)
        DL_DELETE(h->pool->open, h);
    else if (h->recent)
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it cannot see that the list is well formed */
        DL_DELETE(h->pool->idle, h);
}

/* These two keep the pool's account. */
static void merge_into(struct histogram *h, struct distribution *stored, const struct distribution *more) {
    h->pool->packed_bytes -= stored->buckets.size;
    distribution_merge(stored, more);
    h->pool->packed_bytes += stored->buckets.size;
}

static void discard(struct histogram *h, struct distribution *stored) {
    h->pool->packed_bytes -= stored->buckets.size;
    distribution_free(stored);
}

static void discard_dense(struct histogram *h, struct dense_buckets *dense) {
    h->pool->dense_bytes -= dense->length * sizeof *dense->counts;
    h->pool->freed_bytes += dense->length * sizeof *dense->counts;
    free(dense->counts);
    *dense = (struct dense_buckets){0};
}

static bool has_left_window(const struct histogram_slice *slice, uint64_t now_epoch) {
    return slice->epoch + WINDOW_SLICES <= now_epoch;
}

static void discard_old_slices(struct histogram *h, uint64_t now_epoch) {
    for (struct histogram_slice **link = &h->recent; *link;) {
        struct histogram_slice *slice = *link;
        if (!has_left_window(slice, now_epoch)) {
            link = &slice->next;
            continue;
        }
        *link = slice->next;
        discard(h, &slice->distribution);
        free(slice);
    }
}

struct histogram *histogram_new(struct bounds bounds, struct histogram_pool *pool) {
    struct histogram *h = alloc_zeroed(sizeof *h + 2 * (bounds.count + 1) * sizeof *h->classic);
    h->epoch = EPOCH_NONE;
    h->open = NO_SAMPLES;
    h->bounds = bound_set_get(&pool->bound_sets, bounds);
    h->pool = pool;
    return h;
}

void histogram_free(struct histogram *h) {
    if (!h)
        return;
    leave_list(h);
    discard_dense(h, &h->positive);
    discard_dense(h, &h->negative);
    discard(h, &h->closed);
    discard_old_slices(h, UINT64_MAX);
    if (h->fresh)
        distribution_free(h->fresh);
    free(h->fresh);
    bound_set_put(&h->pool->bound_sets, h->bounds);
    free(h);
}

static struct distribution copy_open_slice(const struct histogram *h) {
    struct distribution slice = {h->open, packed_from_dense(&h->negative, h->zeros, &h->positive)};
    struct bucket_packer packer = packer_start(0);
    for (size_t i = 0; i < h->pending_count; i++)
        packer_add(&packer, h->pending[i].key, h->pending[i].weight);
    struct packed_buckets pending = packer_finish(&packer);
    packed_merge(&slice.buckets, &pending);
    free(pending.bytes);
    return slice;
}

static struct histogram_slice *recent_slice(struct histogram *h, uint64_t epoch) {
    struct histogram_slice *slice;
    LL_SEARCH_SCALAR(h->recent, slice, epoch, epoch);
    if (!slice) {
        slice = alloc_zeroed(sizeof *slice);
        slice->epoch = epoch;
        LL_PREPEND(h->recent, slice);
    }
    return slice;
}

void histogram_close_slice(struct histogram *h) {
    if (h->epoch == EPOCH_NONE)
        return;
    struct distribution closing = copy_open_slice(h);
    leave_list(h);
    merge_into(h, &h->closed, &closing);
    if (h->fresh)
        distribution_merge(h->fresh, &closing);
    if (h->epoch != EPOCH_LONG_AGO) {
        discard_old_slices(h, h->epoch);
        merge_into(h, &recent_slice(h, h->epoch)->distribution, &closing);
    }
    distribution_free(&closing);
    /* Starting afresh lets the range shrink again after an outlier. */
    discard_dense(h, &h->positive);
    discard_dense(h, &h->negative);
    h->zeros = 0;
    h->pending_count = 0;
    h->open = NO_SAMPLES;
    h->epoch = EPOCH_NONE;
    if (h->recent)
        DL_APPEND(h->pool->idle, h);
}

void histogram_keep_fresh(struct histogram *h) {
    if (!h->fresh)
        h->fresh = alloc_zeroed(sizeof *h->fresh);
}

struct distribution histogram_take_fresh(struct histogram *h) {
    if (!h->fresh)
        return (struct distribution){0};
    histogram_close_slice(h);
    struct distribution fresh = *h->fresh;
    *h->fresh = (struct distribution){0};
    return fresh;
}

void histogram_open_slice(struct histogram *h, uint64_t epoch) {
    histogram_close_slice(h);
    leave_list(h);
    h->epoch = epoch;
    DL_APPEND(h->pool->open, h);
}

static struct dense_buckets *side_of(struct histogram *h, int32_t key) {
    return key > 0 ? &h->positive : &h->negative;
}

/* Widens the dense buckets to hold the pending samples, as far as there is room. */
static bool cover_pending(struct histogram *h) {
    struct histogram_pool *pool = h->pool;
    size_t used_bytes = pool->dense_bytes + pool->packed_bytes;
    size_t had_bytes = used_bytes < pool->limit_bytes ? pool->limit_bytes - used_bytes : 0;
    size_t room_bytes = had_bytes;
    bool covered = true;
    for (size_t i = 0; i < h->pending_count && covered; i++)
        covered = dense_cover(side_of(h, h->pending[i].key), (uint32_t)abs(h->pending[i].key), &room_bytes);
    pool->dense_bytes += had_bytes - room_bytes;
    return covered;
}

static void empty_pending(struct histogram *h) {
    for (int packed = 0; !cover_pending(h); packed++) {
        struct histogram *idlest = h->pool->open;
        if (idlest->epoch == h->epoch || packed == MOST_PACKED_FOR_ROOM) {
            histogram_close_slice(h);
            return;
        }
        histogram_close_slice(idlest);
    }
    for (size_t i = 0; i < h->pending_count; i++) {
        struct dense_buckets *side = side_of(h, h->pending[i].key);
        side->counts[(uint32_t)abs(h->pending[i].key) - side->first] += h->pending[i].weight;
    }
    h->pending_count = 0;
}

void histogram_add_fine(struct histogram *h, double value, uint32_t weight) {
    if (fabs(value) <= BUCKETS_ZERO_THRESHOLD) {
        h->zeros += weight;
        return;
    }
    uint32_t magnitude = bucket_key(fabs(value));
    if (value < 0 && magnitude - h->negative.first < h->negative.length) {
        h->negative.counts[magnitude - h->negative.first] += weight;
        return;
    }
    /* They are kept in order, ready to be packed. */
    int32_t key = value < 0 ? -(int32_t)magnitude : (int32_t)magnitude;
    size_t at = h->pending_count++;
    for (; at && h->pending[at - 1].key > key; at--)
        h->pending[at] = h->pending[at - 1];
    h->pending[at] = (struct pending_sample){key, weight};
    if (h->pending_count == HISTOGRAM_PENDING)
        empty_pending(h);
}

void histogram_add_all(struct histogram *h, const struct distribution *samples, struct bounds bounds,
                       const uint64_t *classic) {
    merge_into(h, &h->closed, samples);
    for (size_t i = 0; i < bounds.count; i++)
        h->classic[bound_set_index(h->bounds, bounds.values[i])] += classic[i];
    h->classic[h->bounds->count] += classic[bounds.count];
}

void histogram_mark_seen(struct histogram *h) {
    if (h->seen_count == histogram_count(h))
        return;
    h->seen_count = histogram_count(h);
    h->seen_sum = histogram_sum(h);
    memcpy(seen_classic(h), h->classic, (h->bounds->count + 1) * sizeof *h->classic);
}

void histogram_mark_unseen(struct histogram *h) {
    h->seen_count = 0;
    h->seen_sum = 0;
    memset(seen_classic(h), 0, (h->bounds->count + 1) * sizeof *h->classic);
}

void histogram_restore_seen(struct histogram *h, double sum, const uint64_t *classic) {
    h->seen_sum += sum;
    for (size_t i = 0; i <= h->bounds->count; i++) {
        h->seen_count += classic[i];
        seen_classic(h)[i] += classic[i];
    }
}

void histogram_mark_seen_as(struct histogram *h, double sum, const uint64_t *classic) {
    uint64_t count = 0;
    for (size_t i = 0; i <= h->bounds->count; i++)
        count += classic[i];
    if (count <= h->seen_count)
        return;
    histogram_mark_unseen(h);
    histogram_restore_seen(h, sum, classic);
}

void histogram_fold(struct histogram *into, struct histogram *from) {
    struct distribution all = histogram_since_start(from);
    uint64_t count = all.moments.count - from->seen_count;
    if (count && all.moments.count) {
        struct distribution unseen = {all.moments, packed_thinned(&all.buckets, count, all.moments.count)};
        unseen.moments.count = count;
        unseen.moments.sum -= from->seen_sum;
        unseen.moments.squares *= (double)count / (double)all.moments.count;
        uint64_t *classic = copy_bytes(from->classic, (from->bounds->count + 1) * sizeof *classic);
        for (size_t i = 0; i <= from->bounds->count; i++)
            classic[i] -= seen_classic(from)[i];
        histogram_add_all(into, &unseen, bound_set_bounds(from->bounds), classic);
        free(classic);
        distribution_free(&unseen);
    }
    distribution_free(&all);
    histogram_mark_seen(from);
}

static bool coarsen(struct histogram *h, struct distribution *stored, uint32_t coarseness) {
    h->pool->packed_bytes -= stored->buckets.size;
    bool smaller = packed_coarsen(&stored->buckets, coarseness);
    h->pool->packed_bytes += stored->buckets.size;
    return smaller;
}

bool histogram_coarsen(struct histogram *h, uint32_t coarseness) {
    bool smaller = coarsen(h, &h->closed, coarseness);
    for (struct histogram_slice *slice = h->recent; slice; slice = slice->next)
        smaller |= coarsen(h, &slice->distribution, coarseness);
    return smaller;
}

bool histogram_pool_tidy(struct histogram_pool *pool, uint64_t now_epoch) {
    if (pool->open && pool->open->epoch < now_epoch) {
        histogram_close_slice(pool->open);
        return true;
    }
    struct histogram *idlest = pool->idle;
    if (!idlest || !has_left_window(idlest->recent, now_epoch))
        return false;
    leave_list(idlest);
    discard_old_slices(idlest, now_epoch);
    if (idlest->recent)
        DL_APPEND(pool->idle, idlest);
    return true;
}

struct distribution histogram_since_start(const struct histogram *h) {
    struct distribution all = {0};
    if (h->open.count)
        all = copy_open_slice(h);
    distribution_merge(&all, &h->closed);
    return all;
}

struct distribution histogram_recent(const struct histogram *h, uint64_t now_epoch) {
    struct distribution recent = {0};
    if (epoch_is_recent(h->epoch, now_epoch))
        recent = copy_open_slice(h);
    for (const struct histogram_slice *slice = h->recent; slice; slice = slice->next)
        if (epoch_is_recent(slice->epoch, now_epoch))
            distribution_merge(&recent, &slice->distribution);
    return recent;
}
