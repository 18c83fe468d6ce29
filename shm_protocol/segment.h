/* The segment: one file in /dev/shm that one producer writes and one daemon reads.
 *
 *   0        4096            dictionary_end      rings_offset
 *   +--------+-------+-------+-- - - - - - - - --+--------+--------+-- - - -+
 *   | header | entry | entry |      (hole)       | ring 0 | ring 1 | (hole) |
 *   +--------+-------+-------+-- - - - - - - - --+--------+--------+-- - - -+
 *                                                |<------>| ring_stride
 *
 * The file is sparse. Touching a hole on a full tmpfs is SIGBUS, so the producer reserves pages
 * before it publishes them, and nobody reads past `dictionary_end` or `ring_count`. Integers are
 * little-endian, times are CLOCK_MONOTONIC nanoseconds, and reserved bytes are zero.
 *
 * Name. /dev/shm/infermeter.<channel>.<random>, where the random part has no dot.
 *
 * Life. A producer holds a write lock (an open-file-description lock) on byte 0 for as long as it
 * lives. Whoever else gets that lock owns the remains, and holds it while cleaning up.
 *
 *   state      size   signature   byte 0     what moves it on
 *   created    0      -           free       the producer locks it; if it cannot, or the name is
 *                                            gone by then, it starts again under a new name
 *   preparing  any    0           producer   the producer stores the signature, last
 *   live       full   set         producer   the producer closes or dies
 *   dead       full   set         free       the daemon drains it, then unlinks or empties it
 *   emptied    0      -           free       its owner's next producer unlinks it
 *
 * docs/writing-a-client.md specifies the steps that a producer takes, and the bytes of a hand-off.
 *
 * Versions. A daemon reads every earlier version. A new minor version only gives meaning to
 * reserved bytes, tallies, entry types and record kinds, which older readers skip. */
#pragma once

#include "atomics.h"

#define IMSHM_DIRECTORY "/dev/shm"
#define IMSHM_PREFIX "infermeter."

/* The signature is magic | major << 32 | minor << 48. The magic reads "IFMT". */
enum { IMSHM_MAGIC = 0x544d4649, IMSHM_MAJOR = 1, IMSHM_MINOR = 3 };
#define IMSHM_SIGNATURE ((uint64_t)IMSHM_MAGIC | (uint64_t)IMSHM_MAJOR << 32 | (uint64_t)IMSHM_MINOR << 48)

enum { IMSHM_HEADER_BYTES = 4096, IMSHM_MAX_DICTIONARY_END = 64 << 20, IMSHM_MAX_RINGS = 128, IMSHM_TALLIES = 64 };

/* Tallies count what cannot wait for room in a ring. They only grow. The reader keeps its own
 * position beside them, in `tally_taken`, so that a restarted daemon goes on from there. */
/* clang-format off */
enum imshm_tally {
    /* A request opens and closes in one atomic step each, so begun less ended and sent is the number open
     * at whatever instruction the producer dies. One that is received counts as begun. ENDED is the first
     * of five, one for each outcome. A refusal is counted just before it ends as an error. */
    IMSHM_REQUESTS_BEGUN = 0, IMSHM_REQUESTS_ENDED, IMSHM_REQUESTS_SENT = 6, IMSHM_REQUESTS_REFUSED,
    /* Totals whose records found no room. */
    IMSHM_SPILL_GENERATED_TOKENS = 8, IMSHM_SPILL_PROMPT_TOKENS, IMSHM_SPILL_FINISHED_TOKENS, IMSHM_SPILL_TICKS,
    IMSHM_SPILL_VERIFIES, IMSHM_SPILL_DRAFTED, IMSHM_SPILL_ACCEPTED, IMSHM_SPILL_PREFIX_QUERIED, IMSHM_SPILL_PREFIX_HIT,
    IMSHM_SPILL_CACHED_TOKENS, IMSHM_SPILL_PREEMPTIONS, IMSHM_SPILL_RECEIVED, IMSHM_SPILL_PREFILLED, IMSHM_SPILL_NAN,
    /* The ledger: a recording call that leaves no record raises exactly one of these. SPILLED
     * means that it lost nothing, and is raised after the cell or tally that took its amount. */
    IMSHM_SPILLED = 24, IMSHM_DROPPED_RING_FULL, IMSHM_DROPPED_RING_BUSY, IMSHM_DROPPED_NO_RING, IMSHM_DROPPED_LOG,
    IMSHM_DROPPED_GPU_POOL_EMPTY, IMSHM_DROPPED_GPU_CAPTURING, IMSHM_DROPPED_GPU_CALL_FAILED, IMSHM_DROPPED_GPU_TRACE,
    IMSHM_DROPPED_NO_SCHEDSTAT,
    IMSHM_INVALID_VALUE = 40, IMSHM_INVALID_HANDLE, IMSHM_INVALID_ORDER, IMSHM_INVALID_ENDED, IMSHM_INVALID_SCHEDULER,
    IMSHM_INVALID_BRACKET, IMSHM_INVALID_GPU_TIME, IMSHM_INVALID_FOREIGN, IMSHM_INVALID_RESUME, IMSHM_INVALID_RECEIVE,
    /* Notices. */
    IMSHM_REFUSED_ARGUMENT = 56, IMSHM_REFUSED_NO_ROOM, IMSHM_BAD_SETTING, IMSHM_DISCARDED, IMSHM_DUMPS_REQUESTED,
    /* Since 1.2. These are outside the ledger, which has the exemplar's sample. */
    IMSHM_EXEMPLARS_DROPPED, IMSHM_EXEMPLARS_REFUSED
};
/* clang-format on */

/* Groups with different writers lie 128 bytes apart, as CPUs fetch cache lines in pairs. */
struct imshm_header {
    /* By the producer, once. Releasing `signature` publishes the rest, and the first entry. */
    uint64_t signature;
    uint64_t opened_ns;
    uint64_t opened_unix_ns; /* the wall clock, read together with opened_ns */
    uint64_t time_namespace; /* its inode, or 0; monotonic times compare only within one */
    uint32_t pid;            /* for people: it may belong to another pid namespace */
    uint32_t ring_bytes;     /* a power of two */
    uint32_t rings_offset;
    uint32_t ring_stride;
    char command[16];
    /* By anyone who may write the file; read by every recording call. */
    uint32_t level;    /* see imshm_level_name */
    int32_t log_level; /* the least that the daemon logs: -1 debug, 0 info, 1 warn, 2 error */
    /* Since 1.3: the CPU's counter that the daemon can turn into time. 0 is none, 1 the TSC of x86-64, and 2
     * CNTVCT_EL0 of AArch64. */
    uint32_t cycle_counter;
    uint8_t reserved0[52];
    /* By the producer, each released after what it announces. */
    uint32_t dictionary_end;
    uint32_t dictionary_edits; /* an edit changes the tag of an entry below the end */
    uint32_t ring_count;       /* may stay 0, when /dev/shm has no room for a ring */
    uint32_t closed;           /* 1 after a deliberate close */
    uint8_t reserved1[112];
    /* The scheduler's last state, in the words of a TICK record. A pair shares a word so that it
     * cannot tear. The last word is 1 | tokens per KV block << 32, and 0 before any publish. */
    uint64_t scheduler[5];
    /* Where the engine has got to, since 1.1. Each is 0 until it is known, and stands alone. */
    uint64_t published_ns;     /* when that state was published */
    uint64_t open_step_ns;     /* the start of the latest step, until it ends */
    uint64_t ended_step_ns[2]; /* the start and end of the step that ended last; for the producer's own use */
    uint64_t arrivals;         /* 1 + the latest round that it has arrived at */
    /* Only a proxy sets this. It is 1 while no stream owes it a byte, and else when it last heard the server. */
    uint64_t heard_ns;
    uint8_t reserved2[168];
    uint64_t tally[IMSHM_TALLIES];
    /* By the daemon. */
    uint64_t tally_taken[IMSHM_TALLIES];
    uint64_t notes[32]; /* for the next daemon, so that a restart clears no stall; see daemon/reader/notes.c */
    /* For the producer, since 1.1. Three words count its live entries that the daemon refuses: for a conflict, at a
     * limit, and as malformed. Each is count << 32 | the block of one of them, or 0. The rest are reserved. */
    uint64_t verdicts[288];
};

/* tests/unit/layout.c holds every field in its place. */
static_assert(offsetof(struct imshm_header, notes) == 1536 && sizeof(struct imshm_header) == 4096, "a frozen layout");

enum { IMSHM_LEVELS = 4 };

/* Anyone may have written a header's level, so only its low bits count. */
static inline const char *imshm_level_name(uint32_t level) {
    static const char *const names[IMSHM_LEVELS] = {"off", "basic", "lanes", "kernel"};
    return names[level % IMSHM_LEVELS];
}
