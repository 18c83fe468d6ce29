/* The cell of an open pause (client/infermeter/step.h).
 *
 * Two threads race to end a pause. One of them then begins the next, while the other may still be
 * recording the first. The starts are 1 and 2, so a sum is also the set of its pauses. */

#define END_IS_NOT_ATOMIC 1   /* client/infermeter/step.h infermeter_pause_end: atomicrmw xchg cell */
#define CLOSE_IGNORES_START 2 /* client/infermeter/step.h imcore_close_cell: icmp eq start_ns */
#define END_LEAVES_CELL 3     /* fault */

#define THREADS 2
#define HISTORY 8
#define CELL 0
#define ATOMICS 1
#define LOCATIONS 1
#include "memory.pml"

bit recorded_once, none_is_lost;
byte recorded, returned;

inline end_pause() {
    if
    :: fault == END_IS_NOT_ATOMIC -> load(thread, CELL, start, ORDERED); store(thread, CELL, 0, ORDERED)
    :: fault == END_LEAVES_CELL -> load(thread, CELL, start, ORDERED)
    :: else -> update(thread, CELL, start, 0, RELAXED)
    fi;
    if
    :: start ->
        /* infermeter_pause_span, which closes the cell too */
        load(thread, CELL, seen, RELAXED);
        if
        :: seen == start || fault == CLOSE_IGNORES_START -> store(thread, CELL, 0, RELAXED)
        :: else
        fi;
        atomic { require(recorded_once, !(recorded & start)); recorded = recorded | start }
    :: else
    fi
}

proctype host(byte thread) {
    byte start, seen;
    end_pause();
    if
    :: thread == 0 -> store(thread, CELL, 2, RELAXED)
    :: else
    fi;
    returned++
}

init {
    choose_fault();
    store(0, CELL, 1, RELAXED);
    see_everything(1);
    atomic { run host(0); run host(1) }
    returned == 2;
    /* The second is still open, unless the slower thread ended that one. */
    require(none_is_lost, recorded + NEWEST_VALUE(CELL) == 1 + 2)
}
