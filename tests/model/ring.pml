/* One ring (shm_protocol/ring.h, client/core/writer.h, daemon/reader/ring.c).
 *
 * A thread writes three records. A fourth comes from another thread that shares the ring, or from a
 * signal handler that interrupts the first. The producer dies at any step, and the daemon may be
 * killed once. The positions start just below their limit, and records run into the slack. */

#define RELAXED_HEAD_STORE 1    /* shm_protocol/ring.h imshm_ring_put: store atomic release head */
#define RELAXED_HEAD_LOAD 2     /* daemon/reader/ring.c rings_look: load atomic acquire head */
#define RELAXED_TAIL_STORE 3    /* daemon/reader/ring.c drain_chunk: store atomic release tail */
#define RELAXED_TAIL_LOAD 4     /* client/core/writer.h imcore_claim: load atomic acquire tail */
#define RELAXED_TRY_LOCK 5      /* client/core/handle.h imcore_try_lock: atomicrmw xchg acq_rel lock */
#define RELAXED_UNLOCK 6        /* client/core/writer.h imcore_emit: store atomic release busy */
#define PUBLISH_BEFORE_FILL 7   /* fault */
#define HANDLER_IGNORES_BUSY 8  /* fault */
#define NO_CHECK_FOR_ROOM 9     /* fault */
#define DROP_NOT_COUNTED 10     /* fault */
#define TAIL_BEFORE_COPY 11     /* fault */
#define RESTART_IGNORES_TAIL 12 /* fault */
#define NO_DRAIN_AFTER_DEATH 13 /* fault */

#define RELAXED_BULK_STORE 14   /* client/infermeter/bulk.h imcore_emit_bulk: store atomic release head */
/* A record in bulk is published as any other is, by code of its own. */
#define PUBLISHED_IN_ORDER (ORDERED_UNLESS(RELAXED_HEAD_STORE) && ORDERED_UNLESS(RELAXED_BULK_STORE))
#define THREADS 3
#define DAEMON 2
#define HISTORY 9
#define HEAD 0
#define TAIL 1
#define LIMIT 2
#define BUSY 3
#define ATOMICS 4
#define LOCATIONS 9 /* and the data: four words, and one of slack */
#include "memory.pml"

#define WORDS 4
#define START 253
#define LAST_RECORD 4
#define LENGTH(record) (record == LAST_RECORD -> 1 : 2)
#define FITS (((limit - head) & 255) >= LENGTH(record))

bit whole_record, counted_once, ledger_adds_up;
byte data[WORDS + 1]; /* each word holds the number of its record */
bool shared, own_busy, in_handler, dead;
byte returned, dropped, applied, served; /* sets of records; `served` were in some scrape */

inline fill() {
    for (word : 0 .. LENGTH(record) - 1) {
        d_step { plain_access(thread, ATOMICS + head % WORDS + word); data[head % WORDS + word] = record }
    }
    word = 0
}

inline emit() {
    if
    :: shared -> update(thread, BUSY, busy, 1, ORDERED_UNLESS(RELAXED_TRY_LOCK))
    :: else ->
        busy = own_busy && fault != HANDLER_IGNORES_BUSY;
        own_busy = true
    fi;
    if
    :: !busy ->
        load(thread, HEAD, head, RELAXED);
        load(thread, LIMIT, limit, RELAXED);
        if
        :: !FITS ->
            load(thread, TAIL, limit, ORDERED_UNLESS(RELAXED_TAIL_LOAD));
            limit = (limit + WORDS) & 255;
            store(thread, LIMIT, limit, RELAXED)
        :: else
        fi;
        written = FITS || fault == NO_CHECK_FOR_ROOM;
        if
        :: written && fault == PUBLISH_BEFORE_FILL -> store(thread, HEAD, (head + LENGTH(record)) & 255, ORDERED); fill()
        :: written && fault != PUBLISH_BEFORE_FILL ->
            fill();
            store(thread, HEAD, (head + LENGTH(record)) & 255, PUBLISHED_IN_ORDER)
        :: else
        fi;
        if
        :: shared -> store(thread, BUSY, 0, ORDERED_UNLESS(RELAXED_UNLOCK))
        :: else -> own_busy = false
        fi
    :: else
    fi;
    d_step {
        dropped = dropped | (written || fault == DROP_NOT_COUNTED -> 0 : 1 << record);
        returned = returned | 1 << record;
        head = 0; limit = 0; busy = 0; written = false
    }
}

proctype first_writer() provided (!dead && !in_handler) {
    byte thread = 0, record, head, limit, busy, word;
    bool written;
    for (record : 1 .. LAST_RECORD - 1) { emit() }
}

proctype second_writer() provided (!dead) {
    byte thread = shared, record = LAST_RECORD, head, limit, busy, word;
    bool written;
    in_handler = !shared;
    emit();
    in_handler = false
}

inline drain() {
    load(DAEMON, HEAD, head, ORDERED_UNLESS(RELAXED_HEAD_LOAD));
    if
    :: head != tail ->
        if
        :: fault == TAIL_BEFORE_COPY -> store(DAEMON, TAIL, head, ORDERED)
        :: else
        fi;
        do
        :: head == tail -> break
        :: head != tail ->
            d_step {
                record = data[tail % WORDS];
                for (word : 0 .. LENGTH(record) - 1) {
                    plain_access(DAEMON, ATOMICS + tail % WORDS + word);
                    require(whole_record, record && data[tail % WORDS + word] == record)
                }
                require(counted_once, !((applied | served) & 1 << record));
                applied = applied | 1 << record;
                tail = (tail + LENGTH(record)) & 255;
                record = 0; word = 0
            }
        od;
        if
        :: store(DAEMON, TAIL, tail, ORDERED_UNLESS(RELAXED_TAIL_STORE));
            d_step { served = served | applied; applied = 0 }
        :: !restarted && !last -> /* killed with records applied that no scrape has shown */
            d_step {
                restarted = true;
                applied = 0;
                tail = (fault == RESTART_IGNORES_TAIL -> START : NEWEST_VALUE(TAIL))
            }
        fi
    :: else
    fi
}

proctype daemon() {
    byte tail = START, head, record, word;
    bool restarted, last;
    do
    :: drain()
    :: atomic { dead = true; last = true }; break
    od;
    skip;
    see_everything(DAEMON);
    if
    :: fault != NO_DRAIN_AFTER_DEATH -> drain()
    :: else
    fi;
    require(ledger_adds_up, !(served & dropped) && !(returned & ~(served | dropped)))
}

init {
    choose_fault();
    atomic {
        history[HEAD].value[0] = START;
        history[TAIL].value[0] = START;
        history[LIMIT].value[0] = START;
        if
        :: shared = true
        :: shared = false
        fi;
        run first_writer();
        run second_writer();
        run daemon()
    }
}
