/* A refusal and its error, which are two tallies (client/infermeter/request.h, daemon/reader/tallies.c,
 * daemon/engine/objectives.c).
 *
 * One thread refuses a request while another cancels it. The daemon matches errors with refusals
 * meanwhile, and the producer dies at any step. */

#define RELAXED_ERROR_ADD 1      /* client/core/request.h infermeter_request_end: atomicrmw add acq_rel tally outcome */
#define RELAXED_TALLY_LOAD 2     /* daemon/reader/tallies.c tallies_look: load atomic acquire tally i */
#define REFUSED_NOT_READ_AGAIN 3 /* daemon/reader/tallies.c tallies_look: load atomic tally 7 */
#define CHECK_IS_A_LOAD 4        /* client/infermeter/request.h imcore_take_open: cmpxchg state */
#define ERROR_BEFORE_REFUSAL 5   /* fault */
#define REFUSAL_NOT_KEPT 6       /* fault */

#define THREADS 3
#define REFUSER 0
#define CANCELLER 1
#define DAEMON 2
#define HISTORY 2
#define STATE 0
#define REFUSED 1
#define ERRORS 2
#define ATOMICS 3
#define LOCATIONS 3
#include "memory.pml"

#define IS_OPEN 0
#define HAS_ENDED 1

bit error_comes_with_its_refusal, refusal_gets_its_error;
bool dead;

/* Leaves the state that it found in `seen`. */
inline end_if_open(thread) {
    atomic {
        if
        :: NEWEST_VALUE(STATE) == IS_OPEN -> update(thread, STATE, seen, HAS_ENDED, RELAXED)
        :: else -> seen = HAS_ENDED
        fi
    }
}

inline count_refusal() { update(REFUSER, REFUSED, count, count + 1, ORDERED) }
inline count_error() { update(REFUSER, ERRORS, count, count + 1, ORDERED_UNLESS(RELAXED_ERROR_ADD)) }

proctype refuser() provided (!dead) {
    byte seen, count;
    if
    :: fault == CHECK_IS_A_LOAD -> load(REFUSER, STATE, seen, RELAXED)
    :: else -> end_if_open(REFUSER)
    fi;
    if
    :: seen == IS_OPEN && fault == ERROR_BEFORE_REFUSAL -> count_error(); count_refusal()
    :: seen == IS_OPEN && fault != ERROR_BEFORE_REFUSAL ->
        count_refusal();
        if
        :: fault == CHECK_IS_A_LOAD -> end_if_open(REFUSER)
        :: else
        fi;
        if
        :: seen == IS_OPEN -> count_error()
        :: else
        fi
    :: else
    fi;
    /* Or it would excuse the next true error. */
    require(refusal_gets_its_error, NEWEST_VALUE(REFUSED) == NEWEST_VALUE(ERRORS))
}

proctype canceller() provided (!dead) {
    byte seen;
    end_if_open(CANCELLER)
}

inline match() {
    load(DAEMON, REFUSED, refused, ORDERED_UNLESS(RELAXED_TALLY_LOAD));
    load(DAEMON, ERRORS, errors, ORDERED_UNLESS(RELAXED_TALLY_LOAD));
    if
    :: fault != REFUSED_NOT_READ_AGAIN -> load(DAEMON, REFUSED, refused, ORDERED)
    :: else
    fi;
    d_step {
        unmatched = (fault == REFUSAL_NOT_KEPT -> 0 : unmatched) + refused - taken_refused;
        require(error_comes_with_its_refusal, errors - taken_errors <= unmatched);
        unmatched = unmatched - (errors - taken_errors);
        taken_refused = refused;
        taken_errors = errors
    }
}

proctype daemon() {
    byte refused, errors, taken_refused, taken_errors, unmatched;
    do
    :: match()
    :: dead = true; break
    od;
    skip;
    see_everything(DAEMON);
    match()
}

init {
    choose_fault();
    atomic { run refuser(); run canceller(); run daemon() }
}
