/* A write through an old reference (shm_protocol/dictionary.h, client/core/instruments.h,
 * client/infermeter/remove.h).
 *
 * Two threads change a cell, and may stall at any step. A third removes its series, and gives the room
 * to another unless it is pinned. Each writer's change is a plain access of its own here, so that
 * spin finds one that is not ordered before the clearing of the cell. */

/* imshm_entry.3 is `pins`. */
#define RELAXED_PIN 1        /* shm_protocol/dictionary.h imshm_pin: atomicrmw add acq_rel imshm_entry.3 */
#define RELAXED_UNPIN 2      /* shm_protocol/dictionary.h imshm_unpin: atomicrmw add acq_rel imshm_entry.3 */
#define RELAXED_CHECK 3      /* client/infermeter/remove.h imcore_is_pinned: atomicrmw acq_rel imshm_entry.3 */
#define CHECK_IS_A_LOAD 4    /* client/infermeter/remove.h imcore_is_pinned: atomicrmw add imshm_entry.3 */
#define TAG_NOT_READ_AGAIN 5 /* shm_protocol/dictionary.h imshm_pin: load atomic tag */
#define PINS_IGNORED 6       /* client/infermeter/remove.h imcore_queue_for_reuse: call imcore_is_pinned */

#define THREADS 3
#define REMOVER 2
#define HISTORY 6
#define TAG 0
#define PINS 1
#define ATOMICS 2
#define CELL 2 /* and the next: one for each writer */
#define LOCATIONS 4
#include "memory.pml"

#define LIVE 0
#define REMOVED 1
#define NEXT_LIFE 2

bit write_finds_its_series;
bool reused;

proctype writer(byte thread) {
    byte tag, pins;
    load(thread, TAG, tag, RELAXED);
    if
    :: tag == LIVE ->
        update(thread, PINS, pins, pins + 1, ORDERED_UNLESS(RELAXED_PIN));
        if
        :: fault != TAG_NOT_READ_AGAIN -> load(thread, TAG, tag, ORDERED)
        :: else
        fi;
        if
        :: tag == LIVE -> d_step { require(write_finds_its_series, !reused); plain_access(thread, CELL + thread) }
        :: else
        fi;
        update(thread, PINS, pins, pins - 1, ORDERED_UNLESS(RELAXED_UNPIN))
    :: else
    fi
}

proctype remover() {
    byte pins;
    store(REMOVER, TAG, REMOVED, ORDERED);
    if
    :: fault == CHECK_IS_A_LOAD -> load(REMOVER, PINS, pins, ORDERED)
    :: else -> update(REMOVER, PINS, pins, pins, ORDERED_UNLESS(RELAXED_CHECK))
    fi;
    if
    :: !pins || fault == PINS_IGNORED ->
        d_step { reused = true; plain_access(REMOVER, CELL); plain_access(REMOVER, CELL + 1) }
        store(REMOVER, TAG, NEXT_LIFE, ORDERED)
    :: else
    fi
}

init {
    choose_fault();
    atomic { run writer(0); run writer(1); run remover() }
}
