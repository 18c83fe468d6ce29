/* Threads, and waiting by the monotonic clock, which nobody can set. */
#pragma once

#include "base/clock.h"

#include <pthread.h>

/* The name shows in top and in /proc. Returns 0 or an errno. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *data), void *data);

void thread_condition_init(pthread_cond_t *condition);

/* Returns false once the time has come. */
bool thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t until_ns);

/* Returns false if the thread has not ended by then. It can still be joined or detached. */
bool thread_join_within(pthread_t thread, uint64_t patience_ns);
