/* Making this process's segment, and letting it go. */
#pragma once

#include "room.h"
#include "sweep.h"

#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>

/* A third of the thread table stays empty, so that a search for an absent thread ends soon. */
enum { IMCORE_MAX_THREADS = IMCORE_THREAD_SLOTS * 2 / 3 };

static inline void *imcore_map_private(void *at, size_t bytes, int protection) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0);
    void *memory = mmap(at, bytes, protection, flags, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

/* Returns a new, empty, locked file and its name, or -1 with errno set. A sweeper may take it for a
 * dead one before it is locked, so the lock counts only if the file still has its name. */
IMCORE_COLD int imcore_create_file(infermeter *m, int directory, char *name) {
    struct stat file;
    for (int attempt = 0; attempt < 16; attempt++) {
        m->process.id = imcore_clock_ns(CLOCK_REALTIME); /* stays if there is no entropy yet */
        syscall(SYS_getrandom, &m->process.id, sizeof m->process.id, IMCORE_NO_WAIT);
        snprintf(name, IMCORE_NAME_BYTES, IMSHM_PREFIX "%s.%016lx", m->inherited.channel, m->process.id);
        int fd = openat(directory, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (fd < 0)
            return -1;
        bool locked = imshm_try_lock(fd, F_WRLCK, 0);
        if (locked && fstat(fd, &file) == 0 && file.st_nlink)
            return fd;
        unlinkat(directory, name, 0); /* where locks do not work, no sweeper could */
        close(fd);
    }
    errno = ENOLCK;
    return -1;
}

/* Gives the file its group, its mode and, last, its size; or sets errno. */
IMCORE_COLD bool imcore_size_file(int fd, gid_t group, size_t bytes) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < bytes) {
        errno = EFBIG; /* ftruncate would kill the host with SIGXFSZ */
        return false;
    }
    bool grouped = false;
    if (group != (gid_t)-1)
        grouped = fchown(fd, (uid_t)-1, group) == 0;
    if (fchmod(fd, grouped ? 0660 : 0600) != 0)
        return false;
    return ftruncate(fd, (off_t)bytes) == 0;
}

/* Maps the file, or sets errno. The mapping alone will hold the lock: closing descriptors cannot
 * release it, and a child forked after the open cannot prolong it. */
IMCORE_COLD struct imshm_header *imcore_map_file(infermeter *m, int fd) {
    size_t bytes = IMCORE_RING_OFFSET(m, IMSHM_MAX_RINGS);
    if (!imcore_size_file(fd, m->inherited.group, bytes))
        return NULL;
    void *base = mmap(NULL, bytes, PROT_NONE, MAP_SHARED, fd, 0);
    if (base == MAP_FAILED)
        return NULL;
    m->process.reserved_bytes = IMCORE_ROUND_UP(m->inherited.dictionary_end);
    bool usable = madvise(base, bytes, MADV_DONTFORK) == 0;
    usable = usable && madvise(base, bytes, MADV_DONTDUMP) == 0;
    usable = usable && imcore_reserve(base, 0, m->process.reserved_bytes, IMCORE_LEAVE_SIXTEENTH);
    if (usable)
        return (struct imshm_header *)base;
    munmap(base, bytes);
    return NULL;
}

IMCORE_COLD void imcore_fill_segment(infermeter *m, struct imshm_header *header, uint64_t discarded) {
    memmove(&m->inherited.lineage[1], m->inherited.lineage, sizeof m->inherited.lineage - sizeof(uint64_t));
    m->inherited.lineage[0] = m->process.id;
    uint32_t end = m->inherited.dictionary_end;
    memcpy(header, m->inherited.dictionary, end);
    for (uint32_t block = IMSHM_HEADER_BYTES / IMSHM_BLOCK_BYTES; block < end / IMSHM_BLOCK_BYTES;) {
        IMSHM_ENTRY(header, block)->pins = 0; /* the private copy has a link here */
        block += IMSHM_ENTRY(header, block)->blocks;
    }
    struct stat time_namespace;
    header->opened_ns = imcore_clock_ns(CLOCK_MONOTONIC);
    header->opened_unix_ns = imcore_clock_ns(CLOCK_REALTIME);
    header->time_namespace = stat("/proc/self/ns/time", &time_namespace) == 0 ? time_namespace.st_ino : 0;
    header->pid = (uint32_t)getpid();
    header->ring_bytes = m->inherited.ring_bytes;
    header->rings_offset = IMSHM_MAX_DICTIONARY_END;
    header->ring_stride = IMCORE_ROUND_UP(IMCORE_RING_SPAN(m));
    prctl(PR_GET_NAME, header->command);
    header->level = m->inherited.level;
    header->dictionary_end = end;
    header->tally[IMSHM_DISCARDED] = discarded;
    /* Pairs with the daemon's acquire: it reads nothing else until it sees this. */
    IMSHM_RELEASE(&header->signature, IMSHM_SIGNATURE);
}

/* Returns the new segment, or NULL with the reason reported. */
IMCORE_COLD struct imshm_header *imcore_create_segment(infermeter *m) {
    char name[IMCORE_NAME_BYTES];
    int directory = open(IMSHM_DIRECTORY, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0) {
        IMCORE_REPORT(m, IMCORE_NO_SEGMENT, errno);
        return NULL;
    }
    uint64_t discarded = imcore_sweep_channel(directory, m->inherited.channel);
    imcore_choose_ring_size(m);
    int fd = imcore_create_file(m, directory, name);
    struct imshm_header *header = fd < 0 ? NULL : imcore_map_file(m, fd);
    if (header) {
        /* Now, so that an open without an error can record samples. */
        if (!imcore_reserve_ring(m, header, 0)) {
            IMCORE_REPORT(m, IMCORE_NO_ROOM, ENOSPC);
            /* Every release takes the first ring for granted, so no thread may ask: the table counts as full. */
            m->process.thread_count = IMCORE_MAX_THREADS;
        }
        imcore_fill_segment(m, header, discarded);
    } else {
        IMCORE_REPORT(m, errno == ENOSPC ? IMCORE_NO_ROOM : IMCORE_NO_SEGMENT, errno);
        if (fd >= 0)
            unlinkat(directory, name, 0);
    }
    if (fd >= 0)
        close(fd);
    close(directory);
    return header;
}

/* With the lock held: this process's segment, made now if need be; NULL if it has none. */
IMCORE_COLD struct imshm_header *imcore_segment(infermeter *m) {
    if (!m->process.header) {
        struct imshm_header *header = m->inherited.closed ? NULL : imcore_create_segment(m);
        /* Pairs with the acquire in imcore_header: other threads see a finished segment. */
        IMSHM_RELEASE(&m->process.header, header ? header : &m->inherited.off);
    }
    return m->process.header == &m->inherited.off ? NULL : m->process.header;
}

/* An open comes here, and so does a forked child's first call. Returns the segment or the stand-in. */
IMCORE_COLD struct imshm_header *imcore_attach(infermeter *m) {
    struct imcore_host host = imcore_lock(m);
    struct imshm_header *header = imcore_segment(m);
    imcore_unlock(m, &host);
    return header ? header : &m->inherited.off;
}

/* Other threads may be in the middle of a record, so the addresses must stay valid. Mapping private
 * pages over them releases the lock and the shared pages all the same. Used and unused parts alternate. */
IMCORE_COLD void imcore_detach(infermeter *m, struct imshm_header *header) {
    size_t edge[] = {0, m->process.reserved_bytes, IMCORE_RING_OFFSET(m, 0),
                     IMCORE_RING_OFFSET(m, m->process.ring_count), IMCORE_RING_OFFSET(m, IMSHM_MAX_RINGS)};
    /* Pairs with the daemon's acquire: when it sees the close, it sees this thread's last records. */
    IMSHM_RELEASE(&header->closed, 1U);
    for (int i = 0; i < 4; i++)
        imcore_map_private((char *)header + edge[i], edge[i + 1] - edge[i], i % 2 ? PROT_NONE : PROT_READ | PROT_WRITE);
}
