/* The dictionary says what each series is. It lies outside the rings, so that a restarted daemon
 * can read it again. Entries follow the header back to back, each a whole number of blocks:
 *
 *   +--------------------+---------------+--------------------------------------+---------+
 *   | struct imshm_entry | double bounds | name NUL help NUL (key NUL value NUL)* | padding |
 *   +--------------------+---------------+--------------------------------------+---------+
 *
 * The first entry is the PRODUCER's. An entry never moves or changes size, but its room can be
 * used again:
 *
 *   LIVE(g) -> REMOVED(g) [-> FORGOTTEN(g)] -> 0, while it is rewritten -> LIVE(g + 1)
 *
 * FORGOTTEN is a removal that is no news: a daemon has applied it, or it happened before a fork.
 * A daemon sets it by compare-and-swap.
 *
 * A reader acquires the tag, copies the entry and reads the tag again. If it changed, the reader
 * moves on and never retries: `dictionary_edits` will call it back. */
#pragma once

#include "segment.h"

/* MAX_ENTRY_BLOCKS holds an entry with every part at its limit. LABEL_BYTES counts keys and values. */
enum { IMSHM_BLOCK_BYTES = 64, IMSHM_MAX_ENTRY_BLOCKS = 184, IMSHM_MAX_BOUNDS = 256, IMSHM_MAX_LABELS = 64 };
enum { IMSHM_MAX_NAME_BYTES = 1024, IMSHM_MAX_HELP_BYTES = 4096, IMSHM_MAX_LABEL_BYTES = 4096 };

/* PRODUCER: the name is the model's, or empty, and the help is the text of INFERMETER_LABELS.
 *           Since 1.1, its labels are the handle's own.
 * DEVICE:   the name is the UUID of a GPU that the producer uses, as NVML spells it.
 * Since 1.1:
 * PAUSE:    a timer like a phase, during which the whole engine is held up.
 * MEMBER:   the name is a group's. A rank has three bounds: its number, the ranks in all, and its stage.
 *           A front end has none, or one if it records the engine's steps.
 * UNJUDGED: the producer's health cannot be judged, and the name says why. */
enum { IMSHM_PRODUCER = 1, IMSHM_COUNTER, IMSHM_GAUGE, IMSHM_HISTOGRAM, IMSHM_SUMMARY, IMSHM_PHASE, IMSHM_LANE };
enum { IMSHM_DEVICE = 8, IMSHM_PAUSE, IMSHM_MEMBER, IMSHM_UNJUDGED };

/* BUILTIN, added to a type, says that the name is one of the daemon's own metrics. The daemon then
 * supplies the help and the model's labels. The other three are the states in a tag. */
enum { IMSHM_BUILTIN = 0x80, IMSHM_LIVE = 1, IMSHM_REMOVED = 2, IMSHM_FORGOTTEN = 3 };

struct imshm_entry {
    /* The cell. A gauge keeps its value here and then releases a new stamp: the time if its mode
     * is "last written", else a count of writes. A stamp of 0 means never set, and a time of 1
     * an initial value, which loses to any write. A counter adds here what did not fit a ring, and
     * the reader takes that by exchange. Values are doubles. The stamp of a phase or a pause is its
     * start, while it is open. */
    uint64_t value;
    uint64_t stamp;
    uint32_t tag; /* generation << 8 | state; releasing it publishes the definition */
    union {
        uint32_t pins;        /* in a segment: see imshm_pin */
        uint32_t writer_link; /* in the producer's private copy: the next entry of a chain */
    };
    /* The definition runs from here to the end of the entry. */
    uint16_t blocks;
    uint8_t type;
    uint8_t gauge_mode;   /* 0 last written, 1 sum, 2 min, 3 max, 4 one series per producer */
    uint16_t bound_count; /* 0 asks for the default bounds */
    uint16_t label_count;
    uint16_t text_bytes;
    uint8_t reserved[14];
};

static_assert(offsetof(struct imshm_entry, text_bytes) == 32 && sizeof(struct imshm_entry) == 48, "a frozen layout");

/* A reference names one life of one entry: generation << 40 | block << 16, blocks counted from
 * the start of the segment. It is laid out to be a record's first word, and is never 0. */
#define IMSHM_REF(block, tag) ((uint64_t)((tag) >> 8) << 40 | (uint64_t)(block) << 16)
#define IMSHM_REF_BLOCK(ref) ((uint32_t)((ref) >> 16) & 0xffffffU)
#define IMSHM_REF_TAG(ref, state) ((uint32_t)((ref) >> 40) << 8 | (uint32_t)(state))
#define IMSHM_ENTRY(segment, block) ((struct imshm_entry *)(void *)((char *)(segment) + (size_t)(block)*64))

/* A thread may stall for any time between checking a tag and changing the cell, and by then the room
 * could be another series'. So it pins the entry first: a pinned entry's room is not used again.
 * Returns the tag, which the caller checks before it touches the cell. It then unpins in any case. */
static inline uint32_t imshm_pin(struct imshm_entry *entry) {
    /* Pairs with imcore_is_pinned: either that sees our pin, or we see the tag of the removal. */
    IMSHM_FETCH_ADD(&entry->pins, 1U);
    /* Pairs with the release of a new tag: our change comes after that life's cell was cleared. */
    return IMSHM_ACQUIRE(&entry->tag);
}

static inline void imshm_unpin(struct imshm_entry *entry) {
    /* Pairs with imcore_is_pinned: our change comes before the cell is cleared for its next life. */
    IMSHM_FETCH_ADD(&entry->pins, UINT32_MAX);
}
