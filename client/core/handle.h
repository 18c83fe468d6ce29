/* The handle. All state hangs off it, because a header cannot own any: each shared object that
 * includes it would get its own globals, and destructors or TLS break dlopen and dlclose. */
#pragma once

#include "../../shm_protocol/dictionary.h"
#include "../../shm_protocol/locks.h"
#include "../../shm_protocol/ring.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>

#ifndef MAP_ANONYMOUS
#error "infermeter.h needs -D_DEFAULT_SOURCE under a strict -std=c11 (pkg-config supplies it)"
#endif

#define IMCORE_HOT static inline __attribute__((always_inline))
#define IMCORE_COLD static __attribute__((noinline, cold, unused))
#define IMCORE_LIKELY(condition) __builtin_expect(!!(condition), 1)

/* The ABI changes with the layout of the handle, and a header treats a handle of another ABI as off.
 * A grain is a whole number of pages on every supported machine. */
enum { IMCORE_ABI = 0x494d0001, IMCORE_GRAIN = 65536, IMCORE_THREAD_SLOTS = 256, IMCORE_BUCKETS = 8192 };

/* What went wrong is kept as a number: a pointer to text could outlive the library that holds it. */
enum { IMCORE_BAD_CHANNEL = 1, IMCORE_BAD_SETTING, IMCORE_BAD_ARGUMENT, IMCORE_NO_SEGMENT, IMCORE_NO_ROOM };
#define IMCORE_REPORT(m, what, error) IMSHM_STORE(&(m)->kept.problem, (uint32_t)(what) << 16 | (uint32_t)(error))
#define IMCORE_TALLY(header, which, amount) IMSHM_FETCH_ADD(&(header)->tally[which], amount)
#define IMCORE_USABLE(m) ((m) && (m)->kept.abi == IMCORE_ABI)

/* What a forked child inherits. It holds no pointer into the segment. */
struct imcore_kept {
    uint32_t abi, ring_bytes, dictionary_end, closed, problem;
    uint32_t first_tag;    /* arbitrary, so that one handle's series are not mistaken for another's */
    uint32_t level, group; /* for each new segment */
    char channel[IMSHM_MAX_CHANNEL + 1];
    char *dictionary; /* a private copy, at the segment's offsets and with empty cells */
    /* Chains through `writer_link`: live entries by hash, and vacant ones by size. The queues that
     * lead to the vacant chains belong to infermeter/remove.h. */
    uint32_t buckets[IMCORE_BUCKETS], vacant[IMSHM_MAX_ENTRY_BLOCKS + 1], removed[IMSHM_MAX_ENTRY_BLOCKS + 1][3];
    struct imshm_header off; /* all zero: stands in for the segment when there is none */
};

struct imcore_thread {
    uintptr_t owner;         /* a thread pointer, with bit 0 set if it has no ring of its own */
    struct imshm_ring *ring; /* never given back: a later thread at the same address inherits it */
};

/* An entry being laid out. */
struct imcore_draft {
    struct imshm_entry entry;
    char rest[(size_t)IMSHM_MAX_ENTRY_BLOCKS * IMSHM_BLOCK_BYTES - sizeof(struct imshm_entry)];
};

/* What belongs to one process. The kernel zeroes it in a child, however that was forked. */
struct imcore_process {
    struct imshm_header *header; /* NULL until this process has tried to make its segment */
    uint64_t id;                 /* that segment's random part */
    struct imshm_ring *shared_ring;
    uint32_t ring_count, thread_count, reserved_bytes, lock;
    struct imcore_thread threads[IMCORE_THREAD_SLOTS];
    struct imcore_draft draft; /* for the holder of the lock: it would overflow a small stack */
};

typedef struct infermeter {
    union {
        struct imcore_kept kept;
        char whole_pages[IMCORE_GRAIN];
    };
    struct imcore_process process;
} infermeter;

#define IMCORE_NS(time) ((uint64_t)(time).tv_sec * 1000000000U + (uint64_t)(time).tv_nsec)

static inline uint64_t imcore_clock_ns(clockid_t clock_id) {
    struct timespec now;
    clock_gettime(clock_id, &now);
    return IMCORE_NS(now);
}

/* What the host had before a slow path took the lock. */
struct imcore_host {
    int error, cancel_state;
    sigset_t signals;
};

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
    while (IMSHM_EXCHANGE(&m->process.lock, 1U))
        usleep(20);
    return host;
}

IMCORE_COLD void imcore_unlock(infermeter *m, const struct imcore_host *host) {
    IMSHM_RELEASE(&m->process.lock, 0U);
    pthread_setcancelstate(host->cancel_state, NULL);
    sigprocmask(SIG_SETMASK, &host->signals, NULL);
    errno = host->error;
}
