/* A send that races an end, and the count of open requests (client/infermeter/request.h,
 * client/core/request.h, daemon/reader/tallies.c).
 *
 * One thread sends a request while another ends it. If the send won, the request is then taken back and
 * ended. The daemon reads the three tallies meanwhile, and the producer dies at any step. */

#define RELAXED_SENT_ADD 1     /* client/infermeter/request.h infermeter_request_send: atomicrmw add acq_rel tally 6 */
#define RELAXED_ENDED_ADD 2    /* client/core/request.h infermeter_request_end: atomicrmw add acq_rel tally outcome */
#define RELAXED_TALLY_LOAD 3   /* daemon/reader/tallies.c tallies_look: load atomic acquire tally i */
#define SEND_IS_NOT_ATOMIC 4   /* client/infermeter/request.h imcore_take_open: cmpxchg state */
#define END_IS_NOT_ATOMIC 5    /* client/core/request.h infermeter_request_end: cmpxchg state */
#define END_IS_AN_EXCHANGE 6   /* client/core/request.h infermeter_request_end: cmpxchg state id */
#define RECEIVE_IS_NO_BEGIN 7  /* client/infermeter/request.h infermeter_request_receive: atomicrmw add tally 0 */
#define BEGUN_READ_FIRST 8     /* fault */
#define SENT_STAYS_OPEN 9      /* fault */
#define NO_LOOK_AFTER_DEATH 10 /* fault */

#define THREADS 3
#define SENDER 0
#define ENDER 1
#define DAEMON 2
#define HISTORY 6
#define STATE 0
#define BEGUN 1
#define ENDED 2
#define SENT 3
#define ATOMICS 4
#define LOCATIONS 4
#include "memory.pml"

#define IS_OPEN 1
#define HAS_ENDED 2
#define WAS_SENT 3

bit open_is_not_negative, open_is_exact_after_death, leaves_once, sent_can_be_received;
bool dead, ender_returned;
byte open; /* in truth: an arrival or an exit takes effect with its tally */

inline arrive() { atomic { update(thread, BEGUN, seen, seen + 1, ORDERED); open++ } }

inline leave(tally, ordered) {
    atomic { require(leaves_once, open == 1); update(thread, tally, seen, seen + 1, ordered); open-- }
}

/* Leaves the state that it found in `seen`. The swap orders nothing that this model needs. */
inline swap_if_open(next, is_atomic) {
    if
    :: is_atomic ->
        atomic {
            if
            :: NEWEST_VALUE(STATE) == IS_OPEN -> update(thread, STATE, seen, next, RELAXED)
            :: else -> seen = NEWEST_VALUE(STATE)
            fi
        }
    :: else ->
        load(thread, STATE, seen, RELAXED);
        if
        :: seen == IS_OPEN -> store(thread, STATE, next, RELAXED)
        :: else
        fi
    fi
}

inline end_request() {
    if
    :: fault == END_IS_AN_EXCHANGE -> update(thread, STATE, seen, HAS_ENDED, ORDERED)
    :: else -> swap_if_open(HAS_ENDED, fault != END_IS_NOT_ATOMIC)
    fi;
    if
    :: seen == IS_OPEN -> leave(ENDED, ORDERED_UNLESS(RELAXED_ENDED_ADD))
    :: else
    fi
}

proctype ender(byte thread) provided (!dead) {
    byte seen;
    end_request();
    ender_returned = true
}

inline take_back() {
    atomic { ender_returned -> d_step { learn(view[SENDER], view[ENDER]) } }
    load(thread, STATE, seen, RELAXED);
    require(sent_can_be_received, seen == WAS_SENT);
    if
    :: fault == RECEIVE_IS_NO_BEGIN -> open++
    :: else -> arrive()
    fi;
    store(thread, STATE, IS_OPEN, RELAXED)
}

proctype sender(byte thread) provided (!dead) {
    byte seen;
    store(thread, STATE, IS_OPEN, RELAXED);
    arrive();
    atomic { d_step { learn(view[ENDER], view[SENDER]) } run ender(ENDER) }
    swap_if_open(WAS_SENT, fault != SEND_IS_NOT_ATOMIC);
    if
    :: seen == IS_OPEN -> leave(SENT, ORDERED_UNLESS(RELAXED_SENT_ADD)); take_back(); end_request()
    :: else
    fi
}

inline look() {
    if
    :: fault == BEGUN_READ_FIRST -> load(DAEMON, BEGUN, begun, ORDERED)
    :: else
    fi;
    load(DAEMON, SENT, sent, ORDERED_UNLESS(RELAXED_TALLY_LOAD));
    load(DAEMON, ENDED, ended, ORDERED_UNLESS(RELAXED_TALLY_LOAD));
    if
    :: fault != BEGUN_READ_FIRST -> load(DAEMON, BEGUN, begun, ORDERED_UNLESS(RELAXED_TALLY_LOAD))
    :: else
    fi;
    shown = begun - ended - (fault == SENT_STAYS_OPEN -> 0 : sent);
    require(open_is_not_negative, shown >= 0)
}

proctype daemon() {
    byte begun, ended, sent;
    short shown;
    do
    :: look()
    :: dead = true; break
    od;
    skip;
    see_everything(DAEMON);
    if
    :: fault != NO_LOOK_AFTER_DEATH -> look()
    :: else
    fi;
    require(open_is_exact_after_death, shown == open)
}

init {
    choose_fault();
    atomic { run sender(SENDER); run daemon() }
}
