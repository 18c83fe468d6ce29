/* Preloaded into systemd, so that it takes a tmpfs for the cgroup tree and leaves the real one alone.
 * What cgroups enforce, such as MemoryMax, is therefore not tested. */
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdbool.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_cgroup(const char *path) {
    return strncmp(path, "/sys/fs/cgroup", strlen("/sys/fs/cgroup")) == 0;
}

static int open_or_discard(int directory, const char *path, int flags, mode_t mode) {
    bool discard = is_cgroup(path) && (flags & O_ACCMODE) != O_RDONLY;
    return (int)syscall(SYS_openat, directory, discard ? "/dev/null" : path, flags, mode);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
int statfs64(const char *path, struct statfs64 *answer) {
    int status = (int)syscall(SYS_statfs, path, answer);
    if (status == 0 && is_cgroup(path))
        answer->f_type = CGROUP2_SUPER_MAGIC;
    return status;
}

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & (O_CREAT | O_TMPFILE) ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return open_or_discard(AT_FDCWD, path, flags, mode);
}

int openat64(int directory, const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & (O_CREAT | O_TMPFILE) ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return open_or_discard(directory, path, flags, mode);
}

#ifdef POSIX_SPAWN_SETCGROUP
/* The kernel would refuse to start a process in a folder that is no cgroup. */
int posix_spawnattr_setflags(posix_spawnattr_t *attributes, short flags) {
    int (*real)(posix_spawnattr_t *, short);
    *(void **)&real = dlsym(RTLD_NEXT, "posix_spawnattr_setflags");
    return real(attributes, (short)(flags & ~POSIX_SPAWN_SETCGROUP));
}
#endif
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
