/* Giving an ended thread's ring to another (client/core/threads.h, client/core/writer.h).
 *
 * A thread writes its ring and exits. At any time after that, a successor may start at the same
 * address: it takes over the slot without the lock, writes, and may exit too. Meanwhile a thread at
 * another address looks for ended threads, and writes the ring if it gets it.
 *
 * A full barrier is an ordered update of one location that all barriers share. */

#define NO_BARRIER 1           /* client/core/threads.h imcore_vacate: fence seq_cst */
#define NO_SECOND_LOOK 2       /* fault */
#define SLOT_NOT_VACATED 3     /* client/core/threads.h imcore_vacate: store atomic owner */
#define TRUSTS_THE_THREAD_ID 4 /* fault */
#define SLOT_NOT_RESTORED 5    /* client/core/threads.h imcore_vacate: store atomic release owner */

#define THREADS 3
#define FIRST 0
#define SUCCESSOR 1
#define OTHER 2
#define HISTORY 6
#define OWNER 0
#define EXIT_WORD 1
#define BUSY 2
#define BARRIER 3
#define ATOMICS 4
#define RING 4
#define LOCATIONS 5
#include "memory.pml"

#define OWNED 1
#define VACATED 2

bit ring_is_not_lost;
bool first_has_exited;

inline write_ring(thread) {
    d_step { plain_access(thread, RING) }
    store(thread, BUSY, 0, ORDERED)
}

/* The kernel clears the word only after all that the thread stored has become visible. */
inline exit(thread) { store(thread, EXIT_WORD, 0, ORDERED) }

proctype first() {
    write_ring(FIRST);
    exit(FIRST);
    first_has_exited = true
}

proctype successor() {
    byte seen;
    first_has_exited;
    update(SUCCESSOR, EXIT_WORD, seen, 1, ORDERED); /* its creator has seen the stack to be free */
    update(SUCCESSOR, BARRIER, seen, 0, ORDERED);
    load(SUCCESSOR, OWNER, seen, ORDERED);
    if
    :: seen == OWNED -> write_ring(SUCCESSOR)
    :: else /* it waits for the lock, and asks for a ring */
    fi;
    exit(SUCCESSOR)
}

/* The kernel reads the word under a lock of its own. */
inline look() {
    if
    :: fault == TRUSTS_THE_THREAD_ID -> alive = !first_has_exited; see_everything(OTHER)
    :: else -> load(OTHER, EXIT_WORD, alive, ORDERED)
    fi
}

proctype other() {
    byte alive, seen;
    look();
    if
    :: !alive ->
        if
        :: fault != SLOT_NOT_VACATED -> store(OTHER, OWNER, VACATED, RELAXED)
        :: else
        fi;
        if
        :: fault != NO_BARRIER -> update(OTHER, BARRIER, seen, 0, ORDERED)
        :: else
        fi;
        if
        :: fault != NO_SECOND_LOOK -> look()
        :: else
        fi;
        if
        :: !alive -> update(OTHER, BUSY, seen, 0, ORDERED); write_ring(OTHER)
        :: alive && fault != SLOT_NOT_RESTORED -> store(OTHER, OWNER, OWNED, ORDERED)
        :: else
        fi
    :: else
    fi;
    require(ring_is_not_lost, !alive || NEWEST_VALUE(OWNER) == OWNED)
}

init {
    choose_fault();
    atomic {
        history[OWNER].value[0] = OWNED;
        history[EXIT_WORD].value[0] = 1;
        run first();
        run successor();
        run other()
    }
}
