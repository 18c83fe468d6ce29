#include "base/thread.h"

int thread_start(pthread_t *thread, const char *name, void *(*run)(void *data), void *data) {
    int error = pthread_create(thread, NULL, run, data);
    if (!error)
        pthread_setname_np(*thread, name);
    return error;
}

void thread_condition_init(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

bool thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t until_ns) {
    struct timespec until = {(time_t)(until_ns / NS_PER_SECOND), (long)(until_ns % NS_PER_SECOND)};
    return pthread_cond_timedwait(condition, lock, &until) == 0;
}

/* pthread_timedjoin_np goes by the wall clock, and ThreadSanitizer does not know pthread_clockjoin_np. */
bool thread_join_within(pthread_t thread, uint64_t patience_ns) {
    uint64_t until_ns = monotonic_ns() + patience_ns;
    while (pthread_tryjoin_np(thread, NULL) != 0) {
        if (monotonic_ns() >= until_ns)
            return false;
        nanosleep(&(struct timespec){.tv_nsec = NS_PER_MS}, NULL);
    }
    return true;
}
