/* Making a segment, finding it and cleaning up after it (client/core/attach.h, client/core/sweep.h,
 * daemon/reader/segment.c, daemon/reader/discovery.c).
 *
 * A producer has two tries at a file, records once, may fork, and dies at any step. Meanwhile another
 * client sweeps and the daemon looks on. A system call is one step. There is no clock, so the daemon's
 * grace for an empty file can run out at any moment. MADV_DONTFORK is advice number 10. */

#define RELAXED_SIGNATURE_STORE 1    /* client/core/attach.h imcore_fill_segment: store atomic release signature */
#define NO_FENCE_AFTER_SIGNATURE 2   /* daemon/reader/segment.c judge: fence acquire */
#define CHILD_KEEPS_MAPPING 3        /* client/core/attach.h imcore_map_file: call madvise 10 */
#define NAME_NOT_CHECKED 4           /* client/core/attach.h imcore_create_file: load st_nlink */
#define SIGN_BEFORE_FILL 5           /* fault */
#define SIZE_BEFORE_LOCK 6           /* fault */
#define SWEEPER_TRUSTS_OLD_SIZE 7    /* fault */
#define UNLINK_AFTER_UNLOCK 8        /* fault */
#define LOCK_TESTED_AFTER_READ 9     /* fault */
#define NOT_YET_TAKEN_FOR_GONE 10    /* fault */
#define DAEMON_TRUSTS_OLD_SIZE 11    /* fault */
#define NO_DRAIN_AFTER_SEIZING 12    /* fault */
#define UNSIGNED_FILE_NOT_REMOVED 13 /* fault */

#define THREADS 2
#define PRODUCER 0
#define DAEMON 1
#define HISTORY 2
#define SIGNATURE 0 /* of the file that the producer keeps */
#define ATOMICS 1
#define HEADER 1
#define LOCATIONS 2
#define FENCES
#include "memory.pml"

#define FILES 2
#define NONE 255

mtype = { by_producer, by_child, by_sweeper, by_daemon }

bit whole_header, live_segment_keeps_its_name, no_false_rejection, nothing_lost, nothing_left;
bool named[FILES], sized[FILES];
mtype lock[FILES];
byte kept = NONE;
bool filled, recorded, drained, forked, dead, swept;

#define SIGNED(file) (kept == file && NEWEST_VALUE(SIGNATURE))

inline try_lock(who) { d_step { locked = !lock[file]; lock[file] = (locked -> who : lock[file]) } }

inline unlink() {
    d_step {
        require(live_segment_keeps_its_name, kept != file || dead);
        named[file] = false
    }
}

inline fill() { d_step { plain_access(PRODUCER, HEADER); filled = true } }

proctype producer() provided (!dead) {
    byte file;
    bool locked;
    for (file : 0 .. FILES - 1) {
        named[file] = true;
        sized[file] = fault == SIZE_BEFORE_LOCK;
        try_lock(by_producer);
        if
        :: locked && (named[file] || fault == NAME_NOT_CHECKED) -> break
        :: else -> named[file] = false; lock[file] = (locked -> 0 : lock[file])
        fi
    }
    if
    :: file < FILES ->
        kept = file;
        sized[file] = true;
        if
        :: fault == SIGN_BEFORE_FILL -> store(PRODUCER, SIGNATURE, 1, ORDERED); fill()
        :: else -> fill(); store(PRODUCER, SIGNATURE, 1, ORDERED_UNLESS(RELAXED_SIGNATURE_STORE))
        fi;
        recorded = true;
        forked = true
    :: else
    fi
}

proctype killer() {
    byte file;
    d_step {
        dead = true;
        for (file : 0 .. FILES - 1) {
            if
            :: lock[file] == by_producer -> lock[file] = (forked && fault == CHILD_KEEPS_MAPPING -> by_child : 0)
            :: else
            fi
        }
        skip
    }
}

/* A daemon holds the channel, so this looks only at files that are empty. */
proctype sweeper() {
    byte file;
    bool locked;
    for (file : 0 .. FILES - 1) {
        if
        :: named[file] && !sized[file] -> try_lock(by_sweeper)
        :: else -> locked = false
        fi;
        if
        :: locked && (!SIGNED(file) || fault == SWEEPER_TRUSTS_OLD_SIZE) ->
            if
            :: fault == UNLINK_AFTER_UNLOCK -> lock[file] = 0; unlink()
            :: else -> unlink(); lock[file] = 0
            fi
        :: locked && SIGNED(file) && fault != SWEEPER_TRUSTS_OLD_SIZE -> lock[file] = 0
        :: else
        fi
    }
    swept = true
}

inline test_lock() {
    atomic {
        held = lock[file] != 0;
        if
        :: !held && dead -> see_everything(DAEMON)
        :: else
        fi
    }
}

inline remove_if_dead(only_if_empty) {
    try_lock(by_daemon);
    if
    :: locked ->
        if
        :: !only_if_empty || !sized[file] -> unlink()
        :: else
        fi;
        lock[file] = 0
    :: else
    fi
}

inline examine() {
    was_empty = !sized[file];
    if
    :: fault != LOCK_TESTED_AFTER_READ -> test_lock()
    :: else
    fi;
    atomic {
        has_bytes = sized[file];
        if
        :: kept == file -> load(DAEMON, SIGNATURE, signature, RELAXED)
        :: else -> signature = 0
        fi
    }
    if
    :: fault == LOCK_TESTED_AFTER_READ -> test_lock()
    :: else
    fi;
    if
    :: fault != NO_FENCE_AFTER_SIGNATURE -> acquire_fence(DAEMON)
    :: else
    fi;
    if
    :: !held && (fault == NOT_YET_TAKEN_FOR_GONE -> !has_bytes : was_empty) ->
        if
        :: remove_if_dead((fault != DAEMON_TRUSTS_OLD_SIZE))
        :: !settled /* within its grace */
        fi
    :: else ->
        if
        :: signature ->
            d_step { plain_access(DAEMON, HEADER); require(whole_header, filled); adopted = file }
        :: !signature && !held ->
            require(no_false_rejection, dead && !SIGNED(file));
            if
            :: fault != UNSIGNED_FILE_NOT_REMOVED -> remove_if_dead(false)
            :: else
            fi
        :: else /* preparing */
        fi
    fi
}

inline check_life() {
    drained = recorded;
    try_lock(by_daemon);
    if
    :: locked ->
        drained = (fault == NO_DRAIN_AFTER_SEIZING -> drained : recorded);
        unlink();
        lock[file] = 0;
        adopted = NONE
    :: else
    fi
}

proctype daemon() {
    byte file, signature, adopted = NONE;
    bool settled, was_empty, has_bytes, held, locked;
    do
    :: !settled ->
        settled = dead && swept; /* then one more round must finish the job */
        for (file : 0 .. FILES - 1) {
            if
            :: named[file] && adopted != file -> examine()
            :: else
            fi;
            if
            :: adopted == file -> check_life()
            :: else
            fi;
            d_step { signature = 0; was_empty = false; has_bytes = false; held = false; locked = false }
        }
    :: else -> break
    od;
    require(nothing_lost, drained == recorded);
    require(nothing_left, !named[0] && !named[1])
}

init {
    choose_fault();
    atomic { run producer(); run killer(); run sweeper(); run daemon() }
}
