/* Preloaded into the soak's daemon, it logs how much of the heap is in use. Resident memory also counts what the
 * allocator keeps free, which swings by more than a slow leak adds. */
#include "../harness/programs/require.h"

#include <malloc.h>
#include <pthread.h>
#include <signal.h>

enum { INTERVAL_US = 100000, BYTES_PER_KIB = 1024 };

static void *log_heap(void *unused) {
    for (;;) {
        struct mallinfo2 heap = mallinfo2();
        fprintf(stderr, "heap in use: %zu KiB\n", (heap.uordblks + heap.hblkhd) / BYTES_PER_KIB);
        usleep(INTERVAL_US);
    }
    return unused;
}

/* The thread starts with every signal blocked, so that it takes none of the daemon's. */
__attribute__((constructor)) static void start_gauge(void) {
    sigset_t all;
    sigset_t before;
    pthread_t thread;
    sigfillset(&all);
    REQUIRE(pthread_sigmask(SIG_SETMASK, &all, &before) == 0);
    REQUIRE(pthread_create(&thread, NULL, log_heap, NULL) == 0);
    REQUIRE(pthread_sigmask(SIG_SETMASK, &before, NULL) == 0);
}
