/* Preloaded into a daemon, to set its wall clock, and to make SQLite's disk or a name's lookup hang or fail. The file
 * that TROUBLES names holds a struct troubles, which the test changes while the daemon runs. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static volatile struct troubles {
    int64_t clock_seconds; /* added to the time */
    int64_t hangs;         /* reads, writes and lookups wait while this is set */
    int64_t write_error;   /* an errno, or 0 */
    int64_t hung_count;    /* of the calls that have waited */
} none, *troubles = &none;

__attribute__((constructor)) static void map_file(void) {
    const char *path = getenv("TROUBLES");
    long fd = path ? syscall(SYS_openat, AT_FDCWD, path, O_RDWR) : -1;
    if (fd < 0)
        abort();
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): a sanitizer's mmap is not ready yet */
    troubles = (void *)syscall(SYS_mmap, NULL, sizeof *troubles, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    syscall(SYS_close, fd);
}

static void wait_while_hung(void) {
    troubles->hung_count += troubles->hangs;
    while (troubles->hangs)
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 5000000}, NULL);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */
int clock_gettime(clockid_t clock, struct timespec *now) {
    int status = (int)syscall(SYS_clock_gettime, clock, now);
    if (!status && clock == CLOCK_REALTIME)
        now->tv_sec += troubles->clock_seconds;
    return status;
}

ssize_t pread64(int fd, void *bytes, size_t size, off64_t offset) {
    wait_while_hung();
    return syscall(SYS_pread64, fd, bytes, size, offset);
}

ssize_t pwrite64(int fd, const void *bytes, size_t size, off64_t offset) {
    wait_while_hung();
    if (!troubles->write_error)
        return syscall(SYS_pwrite64, fd, bytes, size, offset);
    errno = (int)troubles->write_error;
    return -1;
}

/* A name under .hangs.test is never found, and no server is asked for it. */
int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints, struct addrinfo **found) {
    if (name && strstr(name, ".hangs.test")) {
        wait_while_hung();
        return EAI_AGAIN;
    }
    __typeof__(getaddrinfo) *real = __extension__(__typeof__(getaddrinfo) *) dlsym(RTLD_NEXT, "getaddrinfo");
    return real(name, service, hints, found);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
