/* Using an entry's room again (client/infermeter/remove.h, client/core/registry.h,
 * daemon/reader/dictionary.c, daemon/reader/definition.c).
 *
 * The producer twice removes a series and registers another in its place, and then writes a record
 * that names the last. The definition is two words, which both hold the number of their life. */

#define RELAXED_DEFINITION_STORES 1 /* client/core/registry.h imcore_write_entry: store atomic release i8 entry */
#define RELAXED_TAG_STORE 2         /* client/core/registry.h imcore_write_entry: store atomic release tag */
#define RELAXED_TAG_LOAD 3          /* daemon/reader/dictionary.c read_tag: load atomic acquire tag */
#define RELAXED_EDITS_ADD 4         /* client/core/registry.h imcore_intern: atomicrmw add acq_rel dictionary_edits */
#define RELAXED_EDITS_LOAD 5        /* daemon/reader/dictionary.c begin_sync: load atomic acquire dictionary_edits */
#define NO_FENCE_AFTER_COPY 6       /* daemon/reader/definition.c entry_read: fence acquire */
#define TAG_NOT_CLEARED 7           /* client/core/registry.h imcore_write_entry: store atomic monotonic tag */
#define TAG_NOT_READ_AGAIN 8        /* fault */
#define REUSE_NOT_ANNOUNCED 9       /* fault */
#define DICTIONARY_BEFORE_HEAD 10   /* fault */

#define THREADS 2
#define PRODUCER 0
#define DAEMON 1
#define HISTORY 7
#define TAG 0
#define EDITS 1
#define HEAD 2
#define NAME 3
#define LABELS 4
#define ATOMICS 5
#define LOCATIONS 5
#define FENCES
#include "memory.pml"

#define LAST_LIFE 3
#define LIVE(life) (life * 2 + 1)
#define REMOVED(life) (life * 2)
#define LIFE(tag) (tag / 2)

bit whole_definition, record_finds_its_series;

proctype producer() {
    byte life, edits;
    for (life : 2 .. LAST_LIFE) {
        store(PRODUCER, TAG, REMOVED((life - 1)), ORDERED);
        update(PRODUCER, EDITS, edits, edits + 1, ORDERED);
        if
        :: fault != TAG_NOT_CLEARED -> store(PRODUCER, TAG, 0, RELAXED)
        :: else
        fi;
        store(PRODUCER, NAME, life, ORDERED_UNLESS(RELAXED_DEFINITION_STORES));
        store(PRODUCER, LABELS, life, ORDERED_UNLESS(RELAXED_DEFINITION_STORES));
        store(PRODUCER, TAG, LIVE(life), ORDERED_UNLESS(RELAXED_TAG_STORE));
        if
        :: fault != REUSE_NOT_ANNOUNCED -> update(PRODUCER, EDITS, edits, edits + 1, ORDERED_UNLESS(RELAXED_EDITS_ADD))
        :: else
        fi
    }
    skip;
    store(PRODUCER, HEAD, 1, ORDERED)
}

inline bind_entry() {
    load(DAEMON, NAME, name, RELAXED);
    load(DAEMON, LABELS, labels, RELAXED);
    if
    :: fault != NO_FENCE_AFTER_COPY -> acquire_fence(DAEMON)
    :: else
    fi;
    load(DAEMON, TAG, tag_now, RELAXED);
    if
    :: LIFE(tag_now) == LIFE(tag) || fault == TAG_NOT_READ_AGAIN ->
        require(whole_definition, name == LIFE(tag) && labels == LIFE(tag));
        bound = LIFE(tag)
    :: else
    fi
}

proctype daemon() {
    byte head, edits, known_edits = 255, tag, tag_now, name, labels, bound;
    do
    :: !head ->
        if
        :: fault != DICTIONARY_BEFORE_HEAD -> load(DAEMON, HEAD, head, ORDERED)
        :: else
        fi;
        load(DAEMON, EDITS, edits, ORDERED_UNLESS(RELAXED_EDITS_LOAD));
        if
        :: edits != known_edits ->
            known_edits = edits;
            load(DAEMON, TAG, tag, ORDERED_UNLESS(RELAXED_TAG_LOAD));
            if
            :: tag && LIFE(tag) != bound -> bind_entry()
            :: else
            fi
        :: else
        fi;
        if
        :: fault == DICTIONARY_BEFORE_HEAD -> load(DAEMON, HEAD, head, ORDERED)
        :: else
        fi;
        d_step { edits = 0; tag = 0; tag_now = 0; name = 0; labels = 0 }
    :: else -> break
    od;
    require(record_finds_its_series, bound == LAST_LIFE)
}

init {
    choose_fault();
    atomic {
        history[TAG].value[0] = LIVE(1);
        history[NAME].value[0] = 1;
        history[LABELS].value[0] = 1;
        run producer();
        run daemon()
    }
}
