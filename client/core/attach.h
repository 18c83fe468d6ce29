/* Making this process's segment, reserving its pages, and letting it go. */
#pragma once

#include "sweep.h"

#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>

/* MADV_WIPEONFORK, MADV_POPULATE_WRITE and GRND_NONBLOCK, which older C libraries do not name. */
enum { IMCORE_WIPEONFORK = 18, IMCORE_POPULATE_WRITE = 23, IMCORE_NO_WAIT = 1 };

#define IMCORE_ROUND_UP(bytes) (((bytes) + IMCORE_GRAIN - 1) / IMCORE_GRAIN * IMCORE_GRAIN)
#define IMCORE_RING_SPAN(m) ((m)->kept.ring_bytes + IMSHM_RING_OVERHEAD)
#define IMCORE_RING_OFFSET(m, index) (IMSHM_MAX_DICTIONARY_END + (size_t)(index)*IMCORE_ROUND_UP(IMCORE_RING_SPAN(m)))

static inline void *imcore_map_private(void *at, size_t bytes, int protection) {
    void *memory =
        mmap(at, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0), -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

/* Backs part of the segment with pages, so that touching it cannot raise SIGBUS. The rest stays
 * PROT_NONE, which keeps a host's mlockall from filling it in. */
IMCORE_COLD bool imcore_reserve(void *segment, size_t offset, size_t bytes) {
    char *start = (char *)segment + offset;
    if (!mprotect(start, bytes, PROT_READ | PROT_WRITE) && !madvise(start, bytes, IMCORE_POPULATE_WRITE))
        return true;
    /* Before Linux 5.14, have the kernel touch each page: it gets EFAULT where we would get SIGBUS.
     * This call reads its argument first, and only then refuses the operation -1 with EINVAL. */
    for (size_t at = 0; errno == EINVAL && at < bytes; at += 4096)
        syscall(SYS_rt_sigprocmask, -1, start + at, NULL, 8);
    if (errno == EINVAL)
        return true;
    madvise(start, bytes, MADV_REMOVE); /* the host may need the part that we did get */
    errno = ENOSPC;
    return false;
}

/* Returns a new, empty, locked file and its name, or -1. A sweeper may take it for a dead one
 * before it is locked, so the lock counts only if the file still has its name. */
IMCORE_COLD int imcore_create_file(infermeter *m, int dir, char *name) {
    struct stat file;
    for (int attempt = 0; attempt < 16; attempt++) {
        m->process.id = imcore_clock_ns(CLOCK_REALTIME); /* stays if there is no entropy yet */
        syscall(SYS_getrandom, &m->process.id, sizeof m->process.id, IMCORE_NO_WAIT);
        snprintf(name, IMCORE_NAME_BYTES, IMSHM_PREFIX "%s.%016lx", m->kept.channel, m->process.id);
        int fd = openat(dir, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (fd < 0 || (imshm_try_lock(fd, F_WRLCK, 0) && !fstat(fd, &file) && file.st_nlink))
            return fd;
        close(fd);
    }
    return -1;
}

/* Sizes and maps the file, or sets errno. The mapping alone will hold the lock: closing descriptors
 * cannot release it, and a child forked after the open cannot prolong it. */
IMCORE_COLD struct imshm_header *imcore_map_file(infermeter *m, int fd) {
    size_t bytes = IMCORE_RING_OFFSET(m, IMSHM_MAX_RINGS);
    bool grouped = m->kept.group != (gid_t)-1 && !fchown(fd, (uid_t)-1, m->kept.group);
    struct rlimit file_limit;
    errno = EFBIG; /* past the limit, ftruncate would kill the host with SIGXFSZ */
    if (!getrlimit(RLIMIT_FSIZE, &file_limit) && file_limit.rlim_cur < bytes)
        return NULL;
    if (fchmod(fd, grouped ? 0660 : 0600) || ftruncate(fd, (off_t)bytes))
        return NULL;
    void *base = mmap(NULL, bytes, PROT_NONE, MAP_SHARED, fd, 0);
    if (base == MAP_FAILED)
        return NULL;
    /* The first ring is reserved now, so that an open that succeeds can record. */
    m->process.reserved_bytes = IMCORE_ROUND_UP(m->kept.dictionary_end);
    if (!madvise(base, bytes, MADV_DONTFORK) && !madvise(base, bytes, MADV_DONTDUMP) &&
        imcore_reserve(base, 0, m->process.reserved_bytes) &&
        imcore_reserve(base, IMCORE_RING_OFFSET(m, 0), IMCORE_RING_SPAN(m)))
        return (struct imshm_header *)base;
    munmap(base, bytes);
    return NULL;
}

IMCORE_COLD void imcore_fill_segment(infermeter *m, struct imshm_header *header, uint64_t discarded) {
    struct stat time_namespace;
    memcpy(header, m->kept.dictionary, m->kept.dictionary_end);
    header->opened_ns = imcore_clock_ns(CLOCK_MONOTONIC);
    header->opened_unix_ns = imcore_clock_ns(CLOCK_REALTIME);
    header->time_namespace = stat("/proc/self/ns/time", &time_namespace) ? 0 : time_namespace.st_ino;
    header->pid = (uint32_t)getpid();
    header->ring_bytes = m->kept.ring_bytes;
    header->rings_offset = IMSHM_MAX_DICTIONARY_END;
    header->ring_stride = IMCORE_ROUND_UP(IMCORE_RING_SPAN(m));
    prctl(PR_GET_NAME, header->command);
    header->level = m->kept.level;
    header->dictionary_end = m->kept.dictionary_end;
    header->tally[IMSHM_DISCARDED] = discarded;
    /* Pairs with the daemon's acquire: it reads nothing else until it sees this. */
    IMSHM_RELEASE(&header->signature, IMSHM_SIGNATURE);
}

/* Returns the new segment, or NULL with the reason reported. */
IMCORE_COLD struct imshm_header *imcore_create_segment(infermeter *m) {
    char name[IMCORE_NAME_BYTES];
    int dir = open(IMSHM_DIRECTORY, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    uint64_t discarded = dir < 0 ? 0 : imcore_sweep(dir, m->kept.channel);
    int fd = dir < 0 ? -1 : imcore_create_file(m, dir, name);
    struct imshm_header *header = fd < 0 ? NULL : imcore_map_file(m, fd);
    if (header)
        imcore_fill_segment(m, header, discarded);
    if (!header)
        IMCORE_REPORT(m, errno == ENOSPC ? IMCORE_NO_ROOM : IMCORE_NO_SEGMENT, errno);
    if (!header && fd >= 0)
        unlinkat(dir, name, 0);
    if (fd >= 0)
        close(fd);
    if (dir >= 0)
        close(dir);
    return header;
}

/* With the lock held: this process's segment, made now if need be; NULL if it has none. */
IMCORE_COLD struct imshm_header *imcore_segment(infermeter *m) {
    struct imshm_header *made = m->process.header || m->kept.closed ? NULL : imcore_create_segment(m);
    /* Pairs with the acquire in imcore_header: other threads see a finished segment. */
    if (!m->process.header)
        IMSHM_RELEASE(&m->process.header, made ? made : &m->kept.off);
    return m->process.header == &m->kept.off ? NULL : m->process.header;
}

/* An open comes here, and so does a forked child's first call. */
IMCORE_COLD struct imshm_header *imcore_attach(infermeter *m) {
    struct imcore_host host = imcore_lock(m);
    imcore_segment(m);
    imcore_unlock(m, &host);
    return IMSHM_ACQUIRE(&m->process.header);
}

/* Other threads may be in the middle of a record, so the addresses must stay valid. Mapping private
 * pages over them releases the lock and the shared pages all the same. Used and unused parts alternate. */
IMCORE_COLD void imcore_detach(infermeter *m, struct imshm_header *header) {
    size_t edge[] = {0, m->process.reserved_bytes, IMCORE_RING_OFFSET(m, 0),
                     IMCORE_RING_OFFSET(m, m->process.ring_count), IMCORE_RING_OFFSET(m, IMSHM_MAX_RINGS)};
    IMSHM_RELEASE(&header->closed, 1U);
    for (int i = 0; i < 4; i++)
        imcore_map_private((char *)header + edge[i], edge[i + 1] - edge[i], i % 2 ? PROT_NONE : PROT_READ | PROT_WRITE);
}
