#include "clock.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>

enum { SCHEDSTAT_FILE = 1 << 30 };

int __real_clock_gettime(clockid_t clock, struct timespec *now);
int __wrap_clock_gettime(clockid_t clock, struct timespec *now);
long __real_syscall(long number, ...);
long __wrap_syscall(long number, ...);

static uint64_t zero_ns;
static double elapsed;
static double cpu_waited;

void clock_start(uint64_t start_ns) {
    zero_ns = start_ns;
}

double clock_seconds(void) {
    return elapsed;
}

uint64_t clock_ns_at(double seconds) {
    return zero_ns + (uint64_t)(seconds * 1e9);
}

void clock_advance(double seconds) {
    elapsed += seconds;
}

void clock_count_cpu_wait(double seconds) {
    cpu_waited += seconds;
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *now) {
    if (clock != CLOCK_MONOTONIC)
        return __real_clock_gettime(clock, now);
    uint64_t ns = clock_ns_at(elapsed);
    *now = (struct timespec){.tv_sec = (time_t)(ns / 1000000000), .tv_nsec = (long)(ns % 1000000000)};
    return 0;
}

/* Like libc's own, it passes on six arguments whatever the call takes. */
long __wrap_syscall(long number, ...) {
    long a[6];
    va_list arguments;
    va_start(arguments, number);
    for (size_t i = 0; i < 6; i++)
        a[i] = va_arg(arguments, long);
    va_end(arguments);
    if (number == SYS_openat && strcmp((const char *)a[1], "/proc/thread-self/schedstat") == 0)
        return SCHEDSTAT_FILE;
    if (number == SYS_read && a[0] == SCHEDSTAT_FILE)
        return snprintf((char *)a[1], (size_t)a[2], "1 %" PRIu64 " 1\n", (uint64_t)(cpu_waited * 1e9));
    if (number == SYS_close && a[0] == SCHEDSTAT_FILE)
        return 0;
    return __real_syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}
