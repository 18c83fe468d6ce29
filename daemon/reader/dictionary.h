/* Following a producer's dictionary. It may hold a million entries, so each job here is a walk that
 * goes a bounded way at each call, and returns whether it has finished. One walk runs at a time. */
#pragma once

#include "event/event.h"
#include "reader/definition.h"

/* What is known of the entry that starts at one block. All zeros where none does. */
struct slot {
    uint32_t tag;      /* of the life that has been read; 0 if none has */
    uint32_t seen_tag; /* at the last look */
    uint8_t blocks;
    uint8_t kind;    /* enum entry_kind; ENTRY_NONE unless the sink has accepted it */
    uint8_t refusal; /* enum loss: why not */
    bool is_closing; /* it was removed, and every ring has been emptied once since */
};

/* Why a live entry is refused, in the order of a header's `verdicts`. */
enum verdict { VERDICT_CONFLICT, VERDICT_LIMIT, VERDICT_MALFORMED, VERDICT_COUNT };

struct refused_entries {
    uint32_t count;
    uint32_t example; /* a block, or 0 */
};

struct dictionary {
    struct segment *segment;
    struct slot *slots; /* by block, which is also the entry's id */
    uint32_t end_block, capacity, edits;
    uint32_t gauge_count;
    uint32_t timers_from, timers_end; /* every phase and pause starts between these blocks */
    bool has_removed;                 /* some removed entry is not yet closed */
    bool retries_refused;             /* the next sync is to offer those again */
    uint64_t repeat_ns;               /* an estimate of the time that has gone on entries that were known before */

    struct refused_entries refused[VERDICT_COUNT];

    /* The walk in hand. */
    uint32_t block; /* 0 between walks */
    enum { SYNC_NOTE, SYNC_REMOVE, SYNC_DEFINE } sync_stage;
    uint32_t sync_from, sync_known_end, sync_end;
    bool is_retrying, is_out_of_names;
    struct open_timer open_phase, open_pause; /* on the producer's clock */
    uint64_t latest_ns;
};

/* A hint that touches little memory: whether a sync would find anything. */
bool dictionary_has_news(const struct dictionary *dictionary);

/* Offers new entries, and reports removals. */
bool dictionary_sync(struct dictionary *dictionary, struct event_sink *sink);

/* Tells the producer which of its entries are refused. For after a sync. */
void dictionary_write_verdicts(const struct dictionary *dictionary);

/* Empties counters' cells. */
bool dictionary_take_cells(struct dictionary *dictionary, struct event_sink *sink);

/* For after every ring has been emptied. The second such walk after a removal closes the entry. */
bool dictionary_close_removed(struct dictionary *dictionary, struct event_sink *sink);

/* Reports each gauge that has been set. */
bool dictionary_read_gauges(struct dictionary *dictionary, struct event_sink *sink);

/* Reports the phase and the pause that are open. Any start after `latest_ns`, on the producer's clock, is false. */
bool dictionary_read_timers(struct dictionary *dictionary, uint64_t latest_ns, struct event_sink *sink);

/* Reads an entry's definition again. On success, call definition_free. */
bool dictionary_reread(const struct dictionary *dictionary, entry_id entry, struct definition *definition);

void dictionary_free(struct dictionary *dictionary);

/* The slot of the life that a record's reference names, or NULL. */
static inline const struct slot *dictionary_find(const struct dictionary *dictionary, uint64_t ref) {
    uint32_t block = IMSHM_REF_BLOCK(ref);
    if (block >= dictionary->end_block)
        return NULL;
    const struct slot *slot = &dictionary->slots[block];
    return slot->tag >> 8 == ref >> 40 && slot->tag ? slot : NULL;
}

/* Why a reference names no entry that has been accepted. */
enum loss dictionary_explain_miss(const struct dictionary *dictionary, uint64_t ref);
