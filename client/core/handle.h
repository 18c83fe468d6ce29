/* The handle. All state hangs off it, because a header cannot own any: each shared object that
 * includes it would get its own globals, and destructors or TLS break dlopen and dlclose.
 *
 * Code built from different releases may share one handle. So no field moves or changes its meaning,
 * and a new field takes spare room and must work from 0, which is how older code leaves it. */
#pragma once

#include "../../shm_protocol/dictionary.h"
#include "../../shm_protocol/locks.h"
#include "../../shm_protocol/ring.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#ifndef MADV_NORMAL
#error "infermeter.h needs -D_DEFAULT_SOURCE under a strict -std=c11 (pkg-config supplies it)"
#endif

#define IMCORE_HOT static inline __attribute__((always_inline))
#define IMCORE_WARM static __attribute__((noinline, unused))
#define IMCORE_COLD static __attribute__((noinline, cold, unused))
#define IMCORE_LIKELY(condition) __builtin_expect(!!(condition), 1)

/* A header treats a handle of another ABI as off. A grain is a whole number of pages on every supported machine. */
enum { IMCORE_ABI = 0x494d0001, IMCORE_GRAIN = 65536, IMCORE_THREAD_SLOTS = 256, IMCORE_BUCKETS = 8192 };
enum { IMCORE_TURNED_AWAY_SLOTS = 4096 };

#define IMCORE_USABLE(m) ((m) && (m)->inherited.abi == IMCORE_ABI)

/* Pairs with the daemon's acquire of the tally: it then sees the cells and tallies that we wrote before. */
#define IMCORE_TALLY(header, which, amount) IMSHM_FETCH_ADD(&(header)->tally[which], amount)

/* The removed entries of one size, oldest first. */
struct imcore_queue {
    uint32_t first;
    uint32_t last;
    uint32_t length;
};

/* What a forked child inherits. It holds no pointer into the segment. */
struct imcore_inherited {
    uint32_t abi;
    uint32_t ring_bytes; /* in the latest segment */
    uint32_t dictionary_end;
    uint32_t closed;
    uint32_t problem;   /* see IMCORE_REPORT */
    uint32_t first_tag; /* arbitrary, so that one handle's series are not mistaken for another's */
    uint32_t level;     /* this and the group are for each new segment */
    uint32_t group;
    char channel[IMSHM_MAX_CHANNEL + 1];
    char *dictionary; /* a private copy, at the segment's offsets and with empty cells */
    /* Chains of entries through `writer_link`: live ones by hash, vacant and removed ones by size. */
    uint32_t buckets[IMCORE_BUCKETS];
    uint32_t vacant[IMSHM_MAX_ENTRY_BLOCKS + 1];
    struct imcore_queue removed[IMSHM_MAX_ENTRY_BLOCKS + 1];
    struct imshm_header off; /* all zero: stands in for the segment when there is none */
    /* Since 0.2.0. */
    uint32_t wanted_ring_bytes;
    uint32_t gauges_not_reused;                     /* see IMCORE_PINNED_GAUGE */
    uint32_t turned_away[IMCORE_TURNED_AWAY_SLOTS]; /* id + 1 of threads that asked for a slot when none was free */
    uint64_t membership;                            /* the entry that says which group it has joined, or 0 */
    uint64_t lineage[4];                            /* the ids of its latest segment, and of its forebears' */
};

/* A slot of the thread table, which threads.h describes. */
struct imcore_thread {
    uintptr_t owner;
    union {
        struct imshm_ring *ring; /* its own */
        uintptr_t id;            /* of a thread that has none */
    };
};

/* Room to lay out the largest entry. */
struct imcore_entry_buffer {
    struct imshm_entry entry;
    char rest[(size_t)IMSHM_MAX_ENTRY_BLOCKS * IMSHM_BLOCK_BYTES - sizeof(struct imshm_entry)];
};

/* What belongs to one process. The kernel zeroes it in a child, however that was forked. */
struct imcore_process {
    struct imshm_header *header; /* NULL until this process has tried to make its segment */
    uint64_t id;                 /* that segment's random part */
    struct imshm_ring *shared_ring;
    uint32_t ring_count;
    uint32_t thread_count;   /* slots that are not empty */
    uint32_t reserved_bytes; /* of the header and the dictionary */
    uint32_t lock;
    struct imcore_thread threads[IMCORE_THREAD_SLOTS];
    struct imcore_entry_buffer buffer; /* for the holder of the lock: it would overflow a small stack */
    /* Since 0.2.0. */
    int32_t thread_id_offset; /* from a thread pointer to where libc keeps that thread's id, or 0 */
    bool ring_is_spare[IMSHM_MAX_RINGS];
};

typedef struct infermeter {
    union {
        struct imcore_inherited inherited;
        char whole_pages[IMCORE_GRAIN];
    };
    struct imcore_process process;
} infermeter;

/* Where each run of fields ends. tests/e2e/compat/ holds every field against each release's header. */
static_assert(offsetof(infermeter, inherited.dictionary) == 104 && offsetof(infermeter, inherited.off) == 35840 &&
                  offsetof(infermeter, inherited.turned_away) == 39944 && offsetof(infermeter, process.lock) == 65572 &&
                  offsetof(infermeter, process.buffer) == 69672 && offsetof(infermeter, process.ring_is_spare) == 81452,
              "the handle's layout is frozen");
static_assert(sizeof(infermeter) <= 81920, "a handle that 0.1.0 opened has no more pages than this");

/* What went wrong is a number, as a pointer to text could outlive the library that holds it. 0.1.0
 * indexes a table with it, so the list cannot grow: the errno value tells finer causes apart. */
enum { IMCORE_BAD_CHANNEL = 1, IMCORE_BAD_SETTING, IMCORE_BAD_ARGUMENT, IMCORE_NO_SEGMENT, IMCORE_NO_ROOM };

#define IMCORE_REPORT(m, what, error) IMSHM_STORE(&(m)->inherited.problem, (uint32_t)(what) << 16 | (uint32_t)(error))

#define IMCORE_NS(time) ((uint64_t)(time).tv_sec * 1000000000U + (uint64_t)(time).tv_nsec)

static inline uint64_t imcore_clock_ns(clockid_t clock_id) {
    struct timespec now;
    clock_gettime(clock_id, &now);
    return IMCORE_NS(now);
}

/* What the host had before a slow path took the lock. */
struct imcore_host {
    int error;
    int cancel_state;
    sigset_t signals;
};

static inline bool imcore_try_lock(uint32_t *lock) {
    /* Pairs with the release that unlocks it: we see all that the last holder wrote. */
    return IMSHM_EXCHANGE(lock, 1U) == 0;
}

/* Serialises the slow paths. With signals and cancellation held off, the holder always gets to
 * unlock, and a handler that records cannot wait on its own thread. */
IMCORE_COLD struct imcore_host imcore_lock(infermeter *m) {
    struct imcore_host host;
    sigset_t all;
    host.error = errno;
    sigfillset(&all);
    sigdelset(&all, SIGSYS); /* sandboxes answer system calls from its handler */
    sigprocmask(SIG_BLOCK, &all, &host.signals);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &host.cancel_state);
    while (!imcore_try_lock(&m->process.lock))
        usleep(20);
    return host;
}

IMCORE_COLD void imcore_unlock(infermeter *m, const struct imcore_host *host) {
    /* Pairs with imcore_try_lock: the next holder finds none of our work half done. */
    IMSHM_RELEASE(&m->process.lock, 0U);
    pthread_setcancelstate(host->cancel_state, NULL);
    sigprocmask(SIG_SETMASK, &host->signals, NULL);
    errno = host->error;
}
