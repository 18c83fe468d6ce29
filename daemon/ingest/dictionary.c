#include "ingest/dictionary.h"

#include "base/alloc.h"
#include "inference/energy.h"
#include "ingest/ingest.h"
#include "store/gauge.h"

static bool is_live(uint32_t tag) {
    return (tag & 0xff) == IMSHM_LIVE;
}
static bool same_life(uint32_t tag, uint32_t other) {
    return tag && other && tag >> 8 == other >> 8;
}

static struct imshm_entry *cell_of(const struct producer *producer, const struct binding *binding) {
    return IMSHM_ENTRY(producer->segment.shared, binding->block);
}

uint32_t dictionary_entry_blocks(const struct producer *producer, uint32_t block, uint32_t end_block) {
    uint32_t blocks = IMSHM_LOAD(&IMSHM_ENTRY(producer->segment.shared, block)->blocks);
    return blocks <= IMSHM_MAX_ENTRY_BLOCKS && blocks <= end_block - block ? blocks : 0;
}

static void take_spill(struct producer *producer, struct binding *binding) {
    struct imshm_entry *cell = cell_of(producer, binding);
    if (binding->type != IMSHM_COUNTER || !binding->series)
        return;
    /* A plain look first, so that idle cells are not pulled out of the producer's cache. */
    if (!IMSHM_ACQUIRE(&cell->value) || !same_life(IMSHM_ACQUIRE(&cell->tag), binding->tag))
        return;
    uint64_t bits = IMSHM_EXCHANGE(&cell->value, 0);
    /* Valid amounts can add up to infinity, here as in the series itself. */
    if (imshm_double(bits) >= 0)
        binding->series->value += imshm_double(bits);
    else
        producer->damage = LOSS_CORRUPT;
}

void dictionary_take_spills(struct producer *producer) {
    for (size_t i = 0; i < producer->dictionary.count; i++)
        take_spill(producer, producer->dictionary.entries[i]);
}

/* The reference stays, so that records still in the rings have somewhere to go. */
static void unhold(struct store *store, struct binding *binding, bool remove) {
    if (!binding->holding)
        return;
    if (binding->type == IMSHM_GAUGE)
        gauge_detach(binding->series, &binding->source);
    store_unhold(store, binding->series, remove);
    binding->holding = false;
}

static void drop_series(struct store *store, struct binding *binding) {
    unhold(store, binding, false);
    if (binding->series)
        store_unreference(store, binding->series);
    binding->series = NULL;
    binding->histogram = NULL;
}

static void drop_family(struct store *store, struct binding *binding) {
    if (binding->family)
        store_release_family(store, binding->family);
    binding->family = NULL;
}

static void add_producer_labels(const struct producer *producer, struct definition *definition) {
    if (definition->spec.mode == GAUGE_PER_PRODUCER)
        labels_add(&definition->labels, "pid", producer->pid);
    labels_add_packed(&definition->labels,
                      definition->spec.builtin ? producer->engine.model->labels : producer->labels.bytes);
}

static void hold(struct producer *producer, struct binding *binding, struct definition *definition) {
    struct series *series = binding->series = store_hold(producer->ingest->store, binding->family, &definition->labels);
    binding->holding = series != NULL;
    if (series && definition->spec.builtin && series != series->family->overflow)
        series->owner = producer->engine.model;
}

/* An entry that was added and removed before we looked must create nothing. But its records still
 * count towards a series that others hold, unless that one is the same producer's successor to it. */
static void bind_removed(struct store *store, struct binding *binding, struct definition *definition,
                         uint64_t last_old_id) {
    struct family *family = store_find_family(store, definition->spec.name);
    binding->refusal = LOSS_REMOVED;
    if (!family || family->spec.type != definition->spec.type || family->spec.builtin)
        return;
    binding->series = store_hold_existing(store, family, &definition->labels);
    if (!binding->series)
        return;
    bool is_successor = binding->series->id > last_old_id;
    store_unhold(store, binding->series, !is_successor);
    if (is_successor || !binding->series->listed)
        drop_series(store, binding);
}

static void bind_series(struct producer *producer, struct binding *binding, const struct entry_copy *copy,
                        uint64_t last_old_id) {
    struct store *store = producer->ingest->store;
    struct definition definition;
    enum loss loss = definition_parse(&definition, copy, store);
    loss_count(store, loss, loss != LOSS_NONE, copy->name, NULL);
    if (!loss)
        add_producer_labels(producer, &definition);
    if (!loss && !is_live(binding->tag))
        bind_removed(store, binding, &definition, last_old_id);
    if (!loss && is_live(binding->tag))
        binding->family = store_family(store, &definition.spec);
    if (binding->family && binding->type != IMSHM_GAUGE)
        hold(producer, binding, &definition);
    buffer_free(&definition.text);
    binding->histogram = binding->series ? binding->series->histogram : NULL;
    take_spill(producer, binding);
}

/* Or the next daemon would apply the removal again, to whatever has that name by then. */
static void forget_removal(struct producer *producer, struct binding *binding) {
    binding->settling = false;
    producer->dictionary.settling = true;
    uint32_t removed = IMSHM_REF_TAG(binding->ref, IMSHM_REMOVED);
    __atomic_compare_exchange_n(&cell_of(producer, binding)->tag, &removed,
                                IMSHM_REF_TAG(binding->ref, IMSHM_FORGOTTEN), false, __ATOMIC_RELAXED,
                                __ATOMIC_RELAXED);
}

/* Binds the life of the entry that `seen_tag` names, in place of any earlier one. */
static void bind_entry(struct producer *producer, struct binding *binding, uint64_t last_old_id) {
    struct entry_copy copy;
    enum entry_status status =
        entry_read(&producer->segment, binding->block, binding->blocks, binding->seen_tag, &copy);
    if (status == ENTRY_DAMAGED)
        producer->damage = LOSS_CORRUPT;
    if (status != ENTRY_COPIED)
        return;
    drop_series(producer->ingest->store, binding);
    drop_family(producer->ingest->store, binding);
    binding->tag = binding->seen_tag;
    binding->ref = IMSHM_REF(binding->block, binding->tag);
    binding->type = copy.entry.type & (uint8_t)~IMSHM_BUILTIN;
    binding->refusal = LOSS_REFUSED_SERIES;
    binding->stamp = binding->losses_logged = 0;
    if (binding->type == IMSHM_DEVICE)
        energy_name_device(&producer->engine, copy.name);
    if (binding->type != IMSHM_PRODUCER && binding->type != IMSHM_DEVICE)
        bind_series(producer, binding, &copy, last_old_id);
    if (!is_live(binding->tag))
        forget_removal(producer, binding);
}

/* An evicted gauge's memory goes now, or --max-series would not bound it. */
static void drop_evicted(struct store *store, struct series *gauge) {
    for (struct gauge_source *source = gauge->sources, *next; source; source = next) {
        next = source->next;
        drop_series(store, (struct binding *)(void *)((char *)source - offsetof(struct binding, source)));
    }
}

void dictionary_show_gauge(struct producer *producer, struct binding *binding) {
    struct entry_copy copy;
    struct definition definition;
    drop_series(producer->ingest->store, binding);
    if (entry_read(&producer->segment, binding->block, binding->blocks, binding->tag, &copy) != ENTRY_COPIED)
        return;
    if (!definition_parse(&definition, &copy, NULL)) {
        add_producer_labels(producer, &definition);
        struct series *oldest = binding->family->by_recency;
        hold(producer, binding, &definition);
        if (oldest && !oldest->listed)
            drop_evicted(producer->ingest->store, oldest);
    }
    if (binding->holding)
        gauge_attach(binding->series, &binding->source);
    buffer_free(&definition.text);
}

/* Makes an empty binding for each entry up to `end_block`. */
static void extend(struct producer *producer, uint32_t end_block) {
    struct dictionary *d = &producer->dictionary;
    if (end_block > d->capacity) {
        uint32_t capacity = end_block + end_block / 2;
        d->by_block = alloc_resized(d->by_block, capacity * sizeof(struct binding *));
        memset(d->by_block + d->capacity, 0, (capacity - d->capacity) * sizeof(struct binding *));
        d->capacity = capacity;
    }
    for (d->end_block = d->end_block ? d->end_block : DICTIONARY_FIRST_BLOCK; d->end_block < end_block;) {
        uint32_t blocks = dictionary_entry_blocks(producer, d->end_block, end_block);
        if (!blocks) {
            producer->damage = LOSS_CORRUPT;
            return;
        }
        if (d->count == d->room)
            d->entries = alloc_resized(d->entries, (d->room = d->room * 2 + 16) * sizeof(struct binding *));
        struct binding *binding = d->entries[d->count++] = d->by_block[d->end_block] = alloc_zeroed(sizeof *binding);
        binding->block = d->end_block;
        binding->blocks = blocks;
        d->end_block += blocks;
    }
}

static void retire_if_removed(struct producer *producer, struct binding *binding) {
    if (!is_live(binding->tag) || IMSHM_ACQUIRE(&cell_of(producer, binding)->tag) == binding->tag)
        return;
    take_spill(producer, binding);
    unhold(producer->ingest->store, binding, true);
    if (binding->type == IMSHM_GAUGE)
        drop_series(producer->ingest->store, binding); /* no record names it */
    drop_family(producer->ingest->store, binding);
    binding->tag = (binding->tag & ~0xffU) | IMSHM_REMOVED;
    forget_removal(producer, binding);
}

/* A series that is removed and registered again must start afresh, so the removal has to be applied
 * first. Hence three passes: any new life that the first sees, the second sees the removal before. */
bool dictionary_sync(struct producer *producer) {
    struct dictionary *d = &producer->dictionary;
    uint32_t end = IMSHM_ACQUIRE(&producer->segment.shared->dictionary_end), end_block = end / IMSHM_BLOCK_BYTES;
    uint32_t edits = IMSHM_ACQUIRE(&producer->segment.shared->dictionary_edits);
    if (end % IMSHM_BLOCK_BYTES || end > producer->segment.rings_offset || end_block < d->end_block ||
        end_block <= DICTIONARY_FIRST_BLOCK)
        producer->damage = LOSS_CORRUPT;
    if (producer->damage || (end_block == d->end_block && edits == d->edits))
        return false;

    size_t known = d->count, first = edits == d->edits ? known : 0;
    uint64_t last_old_id = producer->ingest->store->last_id;
    d->edits = edits;
    extend(producer, end_block);
    for (size_t i = first; i < d->count; i++)
        d->entries[i]->seen_tag = IMSHM_ACQUIRE(&cell_of(producer, d->entries[i])->tag);
    for (size_t i = first; i < known; i++)
        retire_if_removed(producer, d->entries[i]);
    for (size_t i = first; i < d->count && !producer->damage; i++) {
        struct binding *binding = d->entries[i];
        if (!binding->seen_tag || (binding->seen_tag & 0xff) == IMSHM_FORGOTTEN ||
            same_life(binding->seen_tag, binding->tag))
            continue;
        uint32_t tag = IMSHM_ACQUIRE(&cell_of(producer, binding)->tag);
        if (same_life(tag, binding->seen_tag))
            binding->seen_tag = tag; /* it may have been removed since */
        bind_entry(producer, binding, last_old_id);
    }
    return first < known;
}

void dictionary_settle(struct producer *producer) {
    struct dictionary *d = &producer->dictionary;
    if (!d->settling)
        return;
    d->settling = false;
    for (size_t i = 0; i < d->count; i++) {
        struct binding *binding = d->entries[i];
        if (is_live(binding->tag) || !binding->series)
            continue;
        binding->settling = !binding->settling;
        d->settling |= binding->settling;
        if (binding->settling)
            continue;
        drop_series(producer->ingest->store, binding);
        binding->refusal = LOSS_HANDLE;
    }
}

void dictionary_free(struct producer *producer) {
    struct dictionary *d = &producer->dictionary;
    for (size_t i = 0; i < d->count; i++) {
        drop_series(producer->ingest->store, d->entries[i]);
        drop_family(producer->ingest->store, d->entries[i]);
        free(d->entries[i]);
    }
    free(d->entries);
    free(d->by_block);
}

enum loss dictionary_explain_miss(const struct dictionary *dictionary, uint64_t ref) {
    uint32_t block = IMSHM_REF_BLOCK(ref);
    const struct binding *binding = block < dictionary->end_block ? dictionary->by_block[block] : NULL;
    if (!binding)
        return LOSS_HANDLE;
    /* Every entry starts at the producer's own generation, so a life up to the latest was one of this
     * entry. Any other comes from another handle. */
    uint32_t first = dictionary->entries[0]->tag >> 8, mask = 0xffffff;
    uint32_t lives = ((binding->seen_tag >> 8) - first) & mask, life = ((uint32_t)(ref >> 40) - first) & mask;
    return !binding->seen_tag || life <= lives ? LOSS_REMOVED : LOSS_HANDLE;
}
