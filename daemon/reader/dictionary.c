#include "reader/dictionary.h"

#include "base/alloc.h"
#include "reader/identity.h"

/* Rough costs, by which a walk is cut into pieces. */
enum { LOOK_NS = 20, DEFINE_NS = 2000, PIECE_NS = 100000 };

static_assert(IMSHM_MAX_ENTRY_BLOCKS <= UINT8_MAX && LOSS_COUNT <= UINT8_MAX, "a slot keeps each in a byte");

static bool is_live(uint32_t tag) {
    return (tag & 0xff) == IMSHM_LIVE;
}

static bool is_same_life(uint32_t tag, uint32_t other) {
    return tag && other && tag >> 8 == other >> 8;
}

static uint32_t with_state(uint32_t tag, uint32_t state) {
    return (tag & ~0xffU) | state;
}

static struct imshm_entry *cell_of(const struct dictionary *dictionary, uint32_t block) {
    return IMSHM_ENTRY(dictionary->segment->shared, block);
}

/* Pairs with the writer's release of a tag: the definition of that life is whole. */
static uint32_t read_tag(const struct dictionary *dictionary, uint32_t block) {
    return IMSHM_ACQUIRE(&cell_of(dictionary, block)->tag);
}

/* Does a walk's job on one entry, and returns about how long that took. */
typedef uint32_t visitor(struct dictionary *dictionary, uint32_t block, struct event_sink *sink);

__attribute__((always_inline)) static inline bool walk(struct dictionary *dictionary, uint32_t from, uint32_t end,
                                                       visitor *visit, struct event_sink *sink) {
    uint32_t block = dictionary->block ? dictionary->block : from;
    for (uint32_t spent_ns = 0; block < end && spent_ns < PIECE_NS;) {
        spent_ns += visit(dictionary, block, sink);
        if (segment_damage(dictionary->segment))
            return true;
        block += dictionary->slots[block].blocks;
    }
    dictionary->block = block < end ? block : 0;
    return block >= end;
}

static uint32_t take_cell(struct dictionary *dictionary, uint32_t block, struct event_sink *sink) {
    const struct slot *slot = &dictionary->slots[block];
    struct imshm_entry *cell = cell_of(dictionary, block);
    /* A plain look first, so that idle cells are not pulled out of the producer's cache. */
    if (slot->kind != ENTRY_COUNTER || !IMSHM_LOAD(&cell->value))
        return LOOK_NS;
    /* Pinned, or we might empty the cell of the next series to have this room. */
    bool is_ours = is_same_life(imshm_pin(cell), slot->tag);
    /* Pairs with the writers' additions: each amount is taken once. */
    double amount = is_ours ? imshm_double(IMSHM_EXCHANGE(&cell->value, 0)) : 0;
    imshm_unpin(cell);
    /* Valid amounts can add up to infinity, here as in the series itself. */
    if (amount >= 0)
        event_send(sink, &(struct event){.kind = EVENT_COUNTER_CELL, .sample = {block, 1, amount}});
    else
        dictionary->segment->damage = LOSS_CORRUPT;
    return LOOK_NS;
}

bool dictionary_take_cells(struct dictionary *dictionary, struct event_sink *sink) {
    bool finished = walk(dictionary, FIRST_ENTRY_BLOCK, dictionary->end_block, take_cell, sink);
    if (finished)
        dictionary->repeat_ns += (uint64_t)dictionary->end_block * LOOK_NS;
    return finished;
}

/* The count that this entry belongs in, or NULL unless it is live and refused. */
static struct refused_entries *refused_with(struct dictionary *dictionary, const struct slot *slot) {
    if (!is_live(slot->tag))
        return NULL;
    switch (slot->refusal) {
    case LOSS_CONFLICT:
        return &dictionary->refused[VERDICT_CONFLICT];
    case LOSS_SERIES_LIMIT:
        return &dictionary->refused[VERDICT_LIMIT];
    case LOSS_BAD_NAME:
    case LOSS_BAD_LABEL:
    case LOSS_BAD_BOUNDS:
    case LOSS_BAD_TYPE:
        return &dictionary->refused[VERDICT_MALFORMED];
    default:
        return NULL;
    }
}

static void note_refusal(struct dictionary *dictionary, uint32_t block) {
    struct refused_entries *refused = refused_with(dictionary, &dictionary->slots[block]);
    if (!refused)
        return;
    refused->count++;
    refused->example = block;
}

/* For before a slot's tag or refusal changes. */
static void forget_refusal(struct dictionary *dictionary, uint32_t block) {
    struct refused_entries *refused = refused_with(dictionary, &dictionary->slots[block]);
    if (!refused)
        return;
    refused->count--;
    if (refused->example == block)
        refused->example = 0;
}

void dictionary_write_verdicts(const struct dictionary *dictionary) {
    uint64_t *verdicts = dictionary->segment->shared->verdicts;
    for (size_t i = 0; i < VERDICT_COUNT; i++) {
        uint64_t word = (uint64_t)dictionary->refused[i].count << 32 | dictionary->refused[i].example;
        if (IMSHM_LOAD(&verdicts[i]) != word)
            IMSHM_STORE(&verdicts[i], word);
    }
}

static void close_entry(struct dictionary *dictionary, uint32_t block, enum loss refusal, struct event_sink *sink) {
    struct slot *slot = &dictionary->slots[block];
    forget_refusal(dictionary, block);
    if (slot->kind)
        event_send(sink, &(struct event){.kind = EVENT_ENTRY_CLOSED, .entry = block});
    dictionary->gauge_count -= slot->kind == ENTRY_GAUGE;
    slot->kind = ENTRY_NONE;
    slot->refusal = (uint8_t)refusal;
    slot->is_closing = false;
}

/* Or the next daemon would apply the removal again, to whatever has that name by then. */
static void acknowledge_removal(struct dictionary *dictionary, uint32_t block) {
    const struct slot *slot = &dictionary->slots[block];
    uint32_t removed = with_state(slot->tag, IMSHM_REMOVED);
    __atomic_compare_exchange_n(&cell_of(dictionary, block)->tag, &removed, with_state(slot->tag, IMSHM_FORGOTTEN),
                                false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    dictionary->has_removed |= slot->kind != ENTRY_NONE;
}

static uint32_t note_tag(struct dictionary *dictionary, uint32_t block, struct event_sink *sink) {
    (void)sink;
    if (block == dictionary->end_block) {
        uint32_t blocks = entry_blocks(dictionary->segment, block, dictionary->sync_end);
        if (!blocks) {
            dictionary->segment->damage = LOSS_CORRUPT;
            return LOOK_NS;
        }
        memset(&dictionary->slots[block], 0, blocks * sizeof *dictionary->slots);
        dictionary->slots[block].blocks = (uint8_t)blocks;
        dictionary->end_block += blocks;
    }
    dictionary->slots[block].seen_tag = read_tag(dictionary, block);
    return LOOK_NS;
}

static uint32_t report_removal(struct dictionary *dictionary, uint32_t block, struct event_sink *sink) {
    struct slot *slot = &dictionary->slots[block];
    dictionary->repeat_ns += 3 * LOOK_NS; /* once for each stage of the sync */
    if (!is_live(slot->tag) || read_tag(dictionary, block) == slot->tag)
        return LOOK_NS;
    take_cell(dictionary, block, sink);
    if (slot->kind == ENTRY_GAUGE)
        close_entry(dictionary, block, LOSS_HANDLE, sink); /* no record names a gauge */
    else if (slot->kind)
        event_send(sink, &(struct event){.kind = EVENT_ENTRY_REMOVED, .entry = block});
    forget_refusal(dictionary, block);
    slot->tag = with_state(slot->tag, IMSHM_REMOVED);
    acknowledge_removal(dictionary, block);
    return DEFINE_NS;
}

static void note_timer(struct dictionary *dictionary, uint32_t block) {
    if (!dictionary->timers_end || block < dictionary->timers_from)
        dictionary->timers_from = block;
    if (block >= dictionary->timers_end)
        dictionary->timers_end = block + 1;
}

static void offer_series(struct dictionary *dictionary, uint32_t block, const struct entry_copy *copy, enum offer offer,
                         struct event_sink *sink) {
    struct slot *slot = &dictionary->slots[block];
    struct definition definition;
    enum loss refusal = definition_parse(&definition, copy, offer != OFFER_AGAIN);
    if (refusal)
        loss_count(refusal, 1, copy->name, NULL);
    else
        refusal = sink->define(sink, block, &definition, offer);
    slot->refusal = (uint8_t)refusal;
    note_refusal(dictionary, block);
    slot->kind = refusal ? ENTRY_NONE : (uint8_t)definition.kind;
    dictionary->gauge_count += slot->kind == ENTRY_GAUGE;
    if (slot->kind == ENTRY_PHASE || slot->kind == ENTRY_PAUSE)
        note_timer(dictionary, block);
    dictionary->is_out_of_names |= refusal == LOSS_SERIES_LIMIT;
    definition_free(&definition);
    take_cell(dictionary, block, sink);
}

/* Reads the life of the entry that `tag` names, in place of any earlier one. */
static void read_life(struct dictionary *dictionary, uint32_t block, uint32_t tag, enum offer offer,
                      struct event_sink *sink) {
    struct slot *slot = &dictionary->slots[block];
    struct entry_copy copy;
    enum entry_status status = entry_read(dictionary->segment, block, slot->blocks, tag, &copy);
    if (status == ENTRY_DAMAGED)
        dictionary->segment->damage = LOSS_CORRUPT;
    if (status != ENTRY_COPIED)
        return;
    close_entry(dictionary, block, LOSS_REFUSED_SERIES, sink);
    slot->tag = tag;
    unsigned type = copy.entry.type & ~(unsigned)IMSHM_BUILTIN;
    if (type == IMSHM_DEVICE)
        event_send(sink, &(struct event){.kind = EVENT_DEVICE, .device_uuid = copy.name});
    else if (type == IMSHM_UNJUDGED)
        event_send(sink, &(struct event){.kind = EVENT_UNJUDGED, .reason = copy.name});
    else if (type == IMSHM_MEMBER && is_live(tag))
        identity_send_membership(&copy, sink);
    else if (type != IMSHM_PRODUCER && type != IMSHM_MEMBER)
        offer_series(dictionary, block, &copy, offer, sink);
    if (!is_live(tag))
        acknowledge_removal(dictionary, block);
}

static bool is_worth_retrying(const struct dictionary *dictionary, const struct slot *slot) {
    return dictionary->is_retrying && is_live(slot->tag) &&
           (slot->refusal == LOSS_CONFLICT || (slot->refusal == LOSS_SERIES_LIMIT && !dictionary->is_out_of_names));
}

static uint32_t offer_entry(struct dictionary *dictionary, uint32_t block, struct event_sink *sink) {
    struct slot *slot = &dictionary->slots[block];
    if (is_worth_retrying(dictionary, slot)) {
        read_life(dictionary, block, slot->tag, OFFER_AGAIN, sink);
    } else if (slot->seen_tag && (slot->seen_tag & 0xff) != IMSHM_FORGOTTEN &&
               !is_same_life(slot->seen_tag, slot->tag)) {
        uint32_t tag = read_tag(dictionary, block);
        if (is_same_life(tag, slot->seen_tag))
            slot->seen_tag = tag; /* it may have been removed since */
        read_life(dictionary, block, slot->seen_tag, is_live(slot->seen_tag) ? OFFER_NEW : OFFER_REMOVED, sink);
    } else {
        return LOOK_NS;
    }
    if (block < dictionary->sync_known_end)
        dictionary->repeat_ns += DEFINE_NS;
    return DEFINE_NS;
}

bool dictionary_has_news(const struct dictionary *dictionary) {
    const struct imshm_header *shared = dictionary->segment->shared;
    return IMSHM_LOAD(&shared->dictionary_end) / IMSHM_BLOCK_BYTES != dictionary->end_block ||
           IMSHM_LOAD(&shared->dictionary_edits) != dictionary->edits;
}

static void make_room(struct dictionary *dictionary, uint32_t end_block) {
    if (end_block > dictionary->capacity) {
        dictionary->capacity = end_block + end_block / 2;
        dictionary->slots = alloc_resized(dictionary->slots, dictionary->capacity * sizeof *dictionary->slots);
    }
    if (!dictionary->end_block) {
        memset(dictionary->slots, 0, FIRST_ENTRY_BLOCK * sizeof *dictionary->slots);
        dictionary->end_block = FIRST_ENTRY_BLOCK;
    }
}

/* Returns whether there is anything to sync. */
static bool begin_sync(struct dictionary *dictionary) {
    struct segment *segment = dictionary->segment;
    /* Both pair with the writer's additions to them: the entries that they announce are whole. */
    uint32_t end = IMSHM_ACQUIRE(&segment->shared->dictionary_end);
    uint32_t edits = IMSHM_ACQUIRE(&segment->shared->dictionary_edits);
    uint32_t end_block = end / IMSHM_BLOCK_BYTES;
    if (end % IMSHM_BLOCK_BYTES || end > segment->rings_offset || end_block < dictionary->end_block ||
        end_block <= FIRST_ENTRY_BLOCK) {
        segment->damage = LOSS_CORRUPT;
        return false;
    }
    bool from_start = edits != dictionary->edits || dictionary->retries_refused;
    if (end_block == dictionary->end_block && !from_start)
        return false;
    make_room(dictionary, end_block);
    dictionary->sync_known_end = dictionary->end_block;
    dictionary->sync_from = from_start ? FIRST_ENTRY_BLOCK : dictionary->end_block;
    dictionary->sync_end = end_block;
    dictionary->edits = edits;
    dictionary->is_retrying = dictionary->retries_refused;
    dictionary->retries_refused = false;
    dictionary->is_out_of_names = false;
    return true;
}

/* A series that is removed and registered again must start afresh, so the removal has to be applied
 * first. Hence three stages: any new life that the first sees, the second sees the removal before. */
bool dictionary_sync(struct dictionary *dictionary, struct event_sink *sink) {
    if (dictionary->sync_stage == SYNC_NOTE) {
        if (!dictionary->block && !begin_sync(dictionary))
            return true;
        if (!walk(dictionary, dictionary->sync_from, dictionary->sync_end, note_tag, sink))
            return false;
        dictionary->sync_stage = SYNC_REMOVE;
    }
    if (segment_damage(dictionary->segment))
        return true;
    if (dictionary->sync_stage == SYNC_REMOVE) {
        if (!walk(dictionary, dictionary->sync_from, dictionary->sync_known_end, report_removal, sink))
            return false;
        dictionary->sync_stage = SYNC_DEFINE;
    }
    if (segment_damage(dictionary->segment))
        return true;
    if (!walk(dictionary, dictionary->sync_from, dictionary->sync_end, offer_entry, sink))
        return false;
    dictionary->sync_stage = SYNC_NOTE;
    return true;
}

static uint32_t close_if_due(struct dictionary *dictionary, uint32_t block, struct event_sink *sink) {
    struct slot *slot = &dictionary->slots[block];
    dictionary->repeat_ns += LOOK_NS;
    if (!slot->kind || is_live(slot->tag))
        return LOOK_NS;
    if (slot->is_closing) {
        close_entry(dictionary, block, LOSS_HANDLE, sink);
        return DEFINE_NS;
    }
    slot->is_closing = true;
    dictionary->has_removed = true;
    return LOOK_NS;
}

bool dictionary_close_removed(struct dictionary *dictionary, struct event_sink *sink) {
    if (!dictionary->block) {
        if (!dictionary->has_removed)
            return true;
        dictionary->has_removed = false;
    }
    return walk(dictionary, FIRST_ENTRY_BLOCK, dictionary->end_block, close_if_due, sink);
}

/* Returns false for one that has never been set, or whose room is being used again. */
static bool read_gauge(const struct imshm_entry *cell, uint32_t tag, uint64_t clock_offset_ns,
                       struct gauge_reading *reading) {
    /* Pairs with the writer's release of the stamp: the value is at least that new. */
    uint64_t stamp = IMSHM_ACQUIRE(&cell->stamp);
    /* Pairs with the writer's release of a new life's bytes: if the value is that life's, so is the tag. */
    reading->value = imshm_double(IMSHM_ACQUIRE(&cell->value));
    reading->stamp = (uint32_t)stamp;
    reading->set_ns = stamp == 1 ? 0 : stamp - clock_offset_ns;
    return stamp && IMSHM_LOAD(&cell->tag) == tag;
}

/* Every scrape reads every gauge, so a piece is one event. It is short, as the sink may have to find each a series. */
bool dictionary_read_gauges(struct dictionary *dictionary, struct event_sink *sink) {
    enum { MOST_READINGS = 200, MOST_BLOCKS = 1 << 16 };
    if (!dictionary->gauge_count)
        return true;
    struct gauge_reading readings[MOST_READINGS];
    struct imshm_header *shared = dictionary->segment->shared;
    const struct slot *slots = dictionary->slots;
    uint64_t clock_offset_ns = dictionary->segment->clock_offset_ns;
    uint32_t block = dictionary->block ? dictionary->block : FIRST_ENTRY_BLOCK;
    uint32_t end = dictionary->end_block - block > MOST_BLOCKS ? block + MOST_BLOCKS : dictionary->end_block;
    size_t count = 0;
    for (; block < end && count < MOST_READINGS; block += slots[block].blocks) {
        if (slots[block].kind != ENTRY_GAUGE)
            continue;
        readings[count].entry = block;
        count += read_gauge(IMSHM_ENTRY(shared, block), slots[block].tag, clock_offset_ns, &readings[count]);
    }
    if (segment_damage(dictionary->segment))
        return true;
    event_send(sink, &(struct event){.kind = EVENT_GAUGES, .run = {.gauges = readings, .count = count}});
    dictionary->block = block < dictionary->end_block ? block : 0;
    return !dictionary->block;
}

static uint32_t look_at_timer(struct dictionary *dictionary, uint32_t block, struct event_sink *sink) {
    (void)sink;
    enum entry_kind kind = dictionary->slots[block].kind;
    if (kind != ENTRY_PHASE && kind != ENTRY_PAUSE)
        return 1;
    struct open_timer *latest = kind == ENTRY_PHASE ? &dictionary->open_phase : &dictionary->open_pause;
    uint64_t since_ns = IMSHM_LOAD(&cell_of(dictionary, block)->stamp);
    if (since_ns > latest->since_ns && since_ns <= dictionary->latest_ns)
        *latest = (struct open_timer){block, since_ns};
    dictionary->repeat_ns += LOOK_NS;
    return LOOK_NS;
}

bool dictionary_read_timers(struct dictionary *dictionary, uint64_t latest_ns, struct event_sink *sink) {
    if (!dictionary->block) {
        dictionary->open_phase = (struct open_timer){0};
        dictionary->open_pause = (struct open_timer){0};
    }
    dictionary->latest_ns = latest_ns;
    if (!walk(dictionary, dictionary->timers_from, dictionary->timers_end, look_at_timer, sink))
        return false;
    if (segment_damage(dictionary->segment))
        return true;
    struct event event = {.kind = EVENT_OPEN_TIMERS, .open = {dictionary->open_phase, dictionary->open_pause}};
    event.open.phase.since_ns -= dictionary->segment->clock_offset_ns;
    event.open.pause.since_ns -= dictionary->segment->clock_offset_ns;
    event_send(sink, &event);
    return true;
}

bool dictionary_reread(const struct dictionary *dictionary, entry_id entry, struct definition *definition) {
    const struct slot *slot = &dictionary->slots[entry];
    struct entry_copy copy;
    if (entry_read(dictionary->segment, entry, slot->blocks, slot->tag, &copy) != ENTRY_COPIED)
        return false;
    if (definition_parse(definition, &copy, false) == LOSS_NONE && definition->kind == slot->kind)
        return true;
    definition_free(definition);
    return false;
}

void dictionary_free(struct dictionary *dictionary) {
    free(dictionary->slots);
}

enum loss dictionary_explain_miss(const struct dictionary *dictionary, uint64_t ref) {
    const struct slot *slot = dictionary_find(dictionary, ref);
    if (slot && slot->kind)
        return LOSS_HANDLE; /* it is of another kind */
    if (slot)
        return slot->refusal == LOSS_REMOVED || slot->refusal == LOSS_HANDLE ? slot->refusal : LOSS_REFUSED_SERIES;
    uint32_t block = IMSHM_REF_BLOCK(ref);
    if (block >= dictionary->end_block || !dictionary->slots[block].blocks)
        return LOSS_HANDLE;
    /* Every entry starts at the producer's own generation, so a life up to the latest was one of this
     * entry. Any other comes from another handle. */
    const uint32_t mask = 0xffffff;
    uint32_t seen_tag = dictionary->slots[block].seen_tag;
    uint32_t first = dictionary->slots[FIRST_ENTRY_BLOCK].tag >> 8;
    uint32_t latest_life = ((seen_tag >> 8) - first) & mask;
    uint32_t life = ((uint32_t)(ref >> 40) - first) & mask;
    return !seen_tag || life <= latest_life ? LOSS_REMOVED : LOSS_HANDLE;
}
