/* A counter's spill cell and the SPILLED tally (client/core/instruments.h, daemon/reader/tallies.c,
 * daemon/reader/dictionary.c).
 *
 * Two threads find the ring full, and add 1 and 2, and 4. So a sum is also the set of its amounts.
 * The producer dies at any step, and the daemon may be restarted once. */

#define RELAXED_TALLY_ADD 1     /* client/core/instruments.h imcore_spill_amount: atomicrmw add acq_rel tally */
#define RELAXED_TALLY_LOAD 2    /* daemon/reader/tallies.c tallies_look: load atomic acquire tally */
#define ADD_IS_NOT_ATOMIC 3     /* shm_protocol/atomics.h imshm_add_double: cmpxchg cell */
#define TAKE_IS_NOT_ATOMIC 4    /* daemon/reader/dictionary.c take_cell: atomicrmw xchg value */
#define TALLY_BEFORE_CELL 5     /* fault */
#define TAKE_LEAVES_AMOUNT 6    /* fault */
#define RESTART_IGNORES_TAKEN 7 /* fault */
#define NO_TAKE_AFTER_DEATH 8   /* fault */

#define THREADS 3
#define DAEMON 2
#define HISTORY 8
#define CELL 0
#define SPILLED 1
#define ATOMICS 2
#define LOCATIONS 2
#include "memory.pml"

bit scrape_is_fresh, counted_once, ledger_adds_up;
bool dead;
byte added;        /* the amounts that reached the cell */
byte announced[4]; /* for each value of the tally, the amounts that it stands for */
byte total, calls; /* as scrapes have shown them, over both runs of the daemon */

inline raise_tally(amount) {
    atomic {
        update(thread, SPILLED, seen, seen + 1, ORDERED_UNLESS(RELAXED_TALLY_ADD));
        announced[seen + 1] = announced[seen] | amount
    }
}

inline spill(amount) {
    if
    :: fault == TALLY_BEFORE_CELL -> raise_tally(amount)
    :: else
    fi;
    load(thread, CELL, seen, RELAXED);
    do
    :: atomic { fault == ADD_IS_NOT_ATOMIC -> store(thread, CELL, seen + amount, RELAXED); added = added | amount }; break
    :: atomic { seen == NEWEST_VALUE(CELL) -> update(thread, CELL, seen, seen + amount, RELAXED); added = added | amount };
        break
    :: seen != NEWEST_VALUE(CELL) -> load(thread, CELL, seen, RELAXED)
    od;
    if
    :: fault != TALLY_BEFORE_CELL -> raise_tally(amount)
    :: else
    fi
}

proctype writer(byte thread) provided (!dead) {
    byte seen;
    if
    :: thread == 0 -> spill(1); spill(2)
    :: else -> spill(4)
    fi
}

inline take() {
    load(DAEMON, CELL, amounts, ORDERED);
    if
    :: amounts && fault == TAKE_IS_NOT_ATOMIC -> store(DAEMON, CELL, 0, ORDERED)
    :: amounts && fault != TAKE_IS_NOT_ATOMIC && fault != TAKE_LEAVES_AMOUNT -> update(DAEMON, CELL, amounts, 0, ORDERED)
    :: else
    fi;
    require(counted_once, !(total & amounts) && !(amounts & ~added));
    total = total | amounts;
    amounts = 0
}

inline drain() {
    load(DAEMON, SPILLED, tally, ORDERED_UNLESS(RELAXED_TALLY_LOAD));
    if
    :: tally != taken -> take(); calls = calls + tally - taken; taken = tally
    :: else
    fi;
    require(scrape_is_fresh, !(announced[tally] & ~total));
    require(counted_once, calls <= NEWEST_VALUE(SPILLED))
}

proctype daemon() {
    byte tally, taken, amounts;
    bool restarted;
    do
    :: drain()
    :: !restarted ->
        restarted = true;
        taken = (fault == RESTART_IGNORES_TAKEN -> 0 : taken);
        take() /* as it binds the entry */
    :: dead = true; break
    od;
    skip;
    see_everything(DAEMON);
    drain();
    if
    :: fault != NO_TAKE_AFTER_DEATH -> take()
    :: else
    fi;
    require(ledger_adds_up, total == added && calls == NEWEST_VALUE(SPILLED))
}

init {
    choose_fault();
    atomic { run writer(0); run writer(1); run daemon() }
}
