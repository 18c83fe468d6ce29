#include "tally.h"

struct tally {
    const char *label;
    struct moments moments;
    uint32_t zeros, lowest_key, highest_key; /* the last is 0 while no bucket has anything */
    uint32_t counts[2 * BUCKETS_KEY_OF_ONE];
    struct tally *next;
};

static struct tally *tallies[FIGURE_KINDS];
static struct model_journal journal;

static struct tally *find(enum figure_kind kind, const char *label) {
    struct tally **link = &tallies[kind];
    while (*link && strcmp((*link)->label, label) != 0)
        link = &(*link)->next;
    if (!*link) {
        *link = alloc_zeroed(sizeof **link);
        (*link)->label = label;
    }
    return *link;
}

void tally_samples(enum figure_kind kind, const char *label, double value, uint32_t count) {
    if (!count)
        return;
    struct tally *tally = find(kind, label);
    moments_merge(&tally->moments, &(struct moments){count, value * count, value * value * count, value, value});
    if (value <= BUCKETS_ZERO_THRESHOLD) {
        tally->zeros += count;
        return;
    }
    uint32_t key = bucket_key(value);
    tally->counts[key] += count;
    if (!tally->highest_key || key < tally->lowest_key)
        tally->lowest_key = key;
    if (key > tally->highest_key)
        tally->highest_key = key;
}

void tally_sum(enum figure_kind kind, const char *label, double amount) {
    find(kind, label)->moments.sum += amount;
}

void tally_gauge(enum figure_kind kind, double value) {
    find(kind, "")->moments = moments_of(value);
}

void tally_batch(const struct batch *batch, double seconds) {
    journal_add_step(&journal, batch, (uint64_t)(seconds * 1e9));
}

static struct distribution take_one(struct tally *tally) {
    struct bucket_packer packer = packer_start(0);
    if (tally->zeros)
        packer_add(&packer, 0, tally->zeros);
    for (uint32_t key = tally->lowest_key; key <= tally->highest_key; key++) {
        if (!tally->counts[key])
            continue;
        packer_add(&packer, (int32_t)key, tally->counts[key]);
        tally->counts[key] = 0;
    }
    struct distribution value = {tally->moments, packer_finish(&packer)};
    tally->moments = (struct moments){0};
    tally->zeros = tally->lowest_key = tally->highest_key = 0;
    return value;
}

static void take_batches(struct parcel *parcel) {
    struct buffer name = {0};
    for (const struct batch_class *batch = journal.batches; batch; batch = batch->hh.next) {
        name.size = 0;
        journal_name_class(batch, &name);
        parcel_add_figure(parcel, FIGURE_BY_BATCH, buffer_text(&name), figure_of_batch_class(batch));
    }
    buffer_free(&name);
    journal_clear_batches(&journal);
}

void tally_take(struct parcel *parcel) {
    for (enum figure_kind kind = 0; kind < FIGURE_KINDS; kind++)
        for (struct tally *tally = tallies[kind]; tally; tally = tally->next)
            if (tally->moments.count || tally->moments.sum > 0)
                parcel_add_figure(parcel, kind, tally->label, take_one(tally));
    take_batches(parcel);
}
