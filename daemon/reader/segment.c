#include "reader/segment.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "shm_protocol/locks.h"

#include "base/containers.h"
#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static struct segment *mapped;

/* Puts zeros in the segment's place and lets the access run again. Unlike a longjmp, this cannot
 * leave the store half updated. The signal is synchronous, so the list is not being changed. */
static void on_sigbus(int number, siginfo_t *info, void *context) {
    (void)context;
    for (struct segment *segment = mapped; segment; segment = segment->next) {
        if ((uintptr_t)info->si_addr - (uintptr_t)segment->shared >= segment->mapped_bytes)
            continue;
        segment->truncated = 1;
        int flags = MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
        if (mmap(segment->shared, segment->mapped_bytes, PROT_READ | PROT_WRITE, flags, -1, 0) != MAP_FAILED)
            return;
    }
    signal(number, SIG_DFL);
    raise(number);
}

void segment_guard_start(void) {
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_sigbus, .sa_flags = SA_SIGINFO}, NULL);
}

static bool is_trusted(const struct stat *file) {
    return S_ISREG(file->st_mode) && file->st_nlink <= 1 && !(file->st_mode & S_IWOTH) &&
           (file->st_uid == geteuid() || file->st_uid == 0 || file->st_gid == getegid() || group_member(file->st_gid));
}

/* Never with O_CREAT, which the kernel refuses for other people's files in a sticky directory. */
static int open_file(int directory, const char *name) {
    return openat(directory, name, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
}

static struct segment_verdict reject(enum loss cause, const struct stat *file) {
    struct segment_verdict verdict = {SEGMENT_REJECTED, cause, "",
                                      (uint64_t)file->st_ctim.tv_sec * NS_PER_SECOND + (uint64_t)file->st_ctim.tv_nsec};
    snprintf(verdict.detail, sizeof verdict.detail, "uid %u, gid %u, mode %04o, %jd bytes", file->st_uid, file->st_gid,
             file->st_mode & 07777, (intmax_t)file->st_size);
    return verdict;
}

static bool geometry_is_sound(const struct imshm_header *header) {
    uint32_t bytes = header->ring_bytes;
    return bytes >= IMSHM_MIN_RING_BYTES && bytes <= IMSHM_MAX_RING_BYTES && !(bytes & (bytes - 1)) &&
           header->rings_offset > IMSHM_HEADER_BYTES && header->rings_offset <= IMSHM_MAX_DICTIONARY_END &&
           header->ring_stride >= bytes + IMSHM_RING_OVERHEAD && header->ring_stride <= bytes + (1U << 20) &&
           (header->rings_offset | header->ring_stride) % IMSHM_HEADER_BYTES == 0;
}

/* Within one time namespace the clocks are the same. Across two, the wall clock links them, which
 * is as good as long as nobody has stepped it since the segment was opened. */
static uint64_t clock_offset(const struct imshm_header *header) {
    struct stat ours;
    if (!header->time_namespace || stat("/proc/self/ns/time", &ours) != 0 || ours.st_ino == header->time_namespace)
        return 0;
    return (clock_ns(CLOCK_REALTIME) - monotonic_ns()) - (header->opened_unix_ns - header->opened_ns);
}

static struct segment_verdict map(struct segment *segment, const struct imshm_header *header, const struct stat *file) {
    if (!geometry_is_sound(header))
        return reject(LOSS_CORRUPT, file);
    size_t bytes = header->rings_offset + (size_t)IMSHM_MAX_RINGS * header->ring_stride;
    if ((size_t)file->st_size < bytes)
        return reject(LOSS_TRUNCATED, file);
    void *base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, segment->fd, 0);
    if (base == MAP_FAILED)
        return (struct segment_verdict){.state = SEGMENT_LATER};
    madvise(base, bytes, MADV_DONTDUMP);
    uint64_t offset_ns = clock_offset(header);
    *segment = (struct segment){.fd = segment->fd,
                                .inode = file->st_ino,
                                .shared = base,
                                .mapped_bytes = bytes,
                                .opened_ns = header->opened_ns - offset_ns,
                                .clock_offset_ns = offset_ns,
                                .pid = header->pid,
                                .ring_bytes = header->ring_bytes,
                                .rings_offset = header->rings_offset,
                                .ring_stride = header->ring_stride};
    memcpy(segment->command, header->command, sizeof header->command);
    DL_APPEND(mapped, segment);
    return (struct segment_verdict){.state = SEGMENT_MAPPED};
}

/* The lock is tested before anything is read: a producer that is gone by then has written all that
 * it ever will, so an unsigned file is not one that was signed a moment later. But a free lock
 * means "gone" only if the file had a size before the test. Otherwise it may mean "not yet". */
static struct segment_verdict judge(struct segment *segment, bool was_empty) {
    bool held = imshm_is_locked(segment->fd, 0);
    if (was_empty && !held)
        return (struct segment_verdict){.state = SEGMENT_EMPTY};
    uint64_t signature = 0;
    struct imshm_header header = {0};
    struct stat file;
    /* pread cannot raise SIGBUS. The signature comes first, as it publishes the rest. */
    ssize_t got = pread(segment->fd, &signature, sizeof signature, 0);
    if (got < 0 || fstat(segment->fd, &file) != 0)
        return (struct segment_verdict){.state = SEGMENT_LATER};
    /* Pairs with the producer's release of the signature: the header that we read next is whole. */
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    if (!is_trusted(&file))
        return reject(LOSS_UNTRUSTED, &file);
    /* The copy may have caught the signature's store half way, so a live one is read until it holds. */
    bool whole = pread(segment->fd, &header, sizeof header, 0) == sizeof header;
    if (held && (!signature || signature != header.signature))
        return (struct segment_verdict){.state = SEGMENT_PREPARING};
    if (!got)
        return (struct segment_verdict){.state = SEGMENT_EMPTY};
    if (!signature)
        return reject(LOSS_EMPTY, &file);
    if ((uint32_t)signature != IMSHM_MAGIC)
        return reject(LOSS_NOT_A_SEGMENT, &file);
    if ((uint16_t)(signature >> 32) != IMSHM_MAJOR) {
        struct segment_verdict verdict = {SEGMENT_REJECTED, LOSS_VERSION, "", 0};
        snprintf(verdict.detail, sizeof verdict.detail, "the segment is version %u.%u and the daemon reads %d.x",
                 (uint16_t)(signature >> 32), (uint16_t)(signature >> 48), IMSHM_MAJOR);
        return verdict;
    }
    return whole ? map(segment, &header, &file) : reject(LOSS_TRUNCATED, &file);
}

struct segment_verdict segment_open(struct segment *segment, int directory, const char *name) {
    struct stat file;
    if (fstatat(directory, name, &file, AT_SYMLINK_NOFOLLOW) != 0)
        return (struct segment_verdict){.state = errno == ENOENT ? SEGMENT_GONE : SEGMENT_LATER};
    /* A producer sets the group and mode before the size, so those of an empty file say nothing yet. */
    bool empty = S_ISREG(file.st_mode) && file.st_size == 0;
    if (!is_trusted(&file))
        return empty ? (struct segment_verdict){.state = SEGMENT_EMPTY} : reject(LOSS_UNTRUSTED, &file);
    *segment = (struct segment){.fd = open_file(directory, name)};
    if (segment->fd < 0) {
        if (errno != EACCES && errno != EPERM)
            return (struct segment_verdict){.state = errno == ENOENT ? SEGMENT_GONE : SEGMENT_LATER};
        return empty ? (struct segment_verdict){.state = SEGMENT_EMPTY} : reject(LOSS_UNREADABLE, &file);
    }
    struct segment_verdict verdict = judge(segment, empty);
    if (verdict.state != SEGMENT_MAPPED)
        close(segment->fd);
    return verdict;
}

void segment_close(struct segment *segment) {
    DL_DELETE(mapped, segment);
    munmap(segment->shared, segment->mapped_bytes);
    close(segment->fd);
}

bool segment_is_duplicate(const struct segment *segment) {
    for (const struct segment *other = mapped; other; other = other->next)
        if (other != segment && other->inode == segment->inode)
            return true;
    return false;
}

bool segment_lock_if_ended(struct segment *segment) {
    if (!segment->has_ended)
        segment->has_ended = imshm_try_lock(segment->fd, F_WRLCK, 0);
    return segment->has_ended;
}

static bool remove_file(int fd, int directory, const char *name) {
    struct stat ours, named;
    if (fstat(fd, &ours) != 0)
        return false;
    bool has_name = fstatat(directory, name, &named, AT_SYMLINK_NOFOLLOW) == 0 && named.st_ino == ours.st_ino;
    if (has_name && unlinkat(directory, name, 0) == 0)
        return true;
    if (ours.st_size && ftruncate(fd, 0) != 0)
        LOG(LOG_LEVEL_WARN, "a dead segment could not be emptied", LOG_TEXT("subject", name),
            LOG_TEXT("detail", strerror(errno)));
    return false;
}

void segment_remove(const struct segment *segment, int directory, const char *name) {
    remove_file(segment->fd, directory, name);
}

bool segment_remove_if_dead(int directory, const char *name, bool only_if_empty) {
    struct stat file;
    int fd = open_file(directory, name);
    if (fd < 0)
        return false;
    bool unlinked = fstat(fd, &file) == 0 && is_trusted(&file) && imshm_try_lock(fd, F_WRLCK, 0) &&
                    (!only_if_empty || lseek(fd, 0, SEEK_END) == 0) && remove_file(fd, directory, name);
    close(fd);
    return unlinked;
}
