/* Taking pages of /dev/shm. The host needs it too (NCCL and PyTorch do), and dies of SIGBUS when it
 * is full, so the client leaves a share of it free. */
#pragma once

#include "handle.h"

#include <sys/statvfs.h>

/* Each is the divisor of the share that stays free. 1 GiB is always enough. */
enum imcore_share { IMCORE_LEAVE_QUARTER = 4, IMCORE_LEAVE_SIXTEENTH = 16 };

/* MADV_WIPEONFORK, MADV_POPULATE_WRITE and GRND_NONBLOCK, which older C libraries do not name. */
enum { IMCORE_WIPEONFORK = 18, IMCORE_POPULATE_WRITE = 23, IMCORE_NO_WAIT = 1 };

#define IMCORE_MIN(a, b) ((a) < (b) ? (a) : (b))
#define IMCORE_ROUND_UP(bytes) (((bytes) + IMCORE_GRAIN - 1) / IMCORE_GRAIN * IMCORE_GRAIN)
#define IMCORE_RING_SPAN(m) ((m)->inherited.ring_bytes + IMSHM_RING_OVERHEAD)
#define IMCORE_RING_OFFSET(m, index) (IMSHM_MAX_DICTIONARY_END + (size_t)(index)*IMCORE_ROUND_UP(IMCORE_RING_SPAN(m)))

/* Whether `bytes` more can be taken, and still leave the share free. */
IMCORE_COLD bool imcore_has_room(uint64_t bytes, enum imcore_share share) {
    struct statvfs shm;
    if (statvfs(IMSHM_DIRECTORY, &shm) != 0 || shm.f_blocks == 0)
        return true; /* it has no limit that we can learn */
    uint64_t to_leave = IMCORE_MIN(shm.f_blocks * shm.f_frsize / (unsigned)share, UINT64_C(1) << 30);
    return shm.f_bavail * shm.f_frsize >= to_leave + bytes;
}

/* Sizes a new segment's rings so that 16 would fit. So each producer leaves room for those after it. */
IMCORE_COLD void imcore_choose_ring_size(infermeter *m) {
    if (!m->inherited.wanted_ring_bytes)
        m->inherited.wanted_ring_bytes = m->inherited.ring_bytes;
    uint32_t bytes = m->inherited.wanted_ring_bytes;
    while (bytes > IMSHM_MIN_RING_BYTES && !imcore_has_room(UINT64_C(16) * bytes, IMCORE_LEAVE_QUARTER))
        bytes /= 2;
    m->inherited.ring_bytes = bytes;
}

/* Backs addresses with pages, so that touching them cannot raise SIGBUS. */
IMCORE_COLD bool imcore_populate(char *start, size_t bytes) {
    if (mprotect(start, bytes, PROT_READ | PROT_WRITE) != 0)
        return false;
    if (madvise(start, bytes, IMCORE_POPULATE_WRITE) == 0)
        return true;
    /* Before Linux 5.14, have the kernel touch each page: it gets EFAULT where we would get SIGBUS.
     * This call reads its argument first, and only then refuses the operation -1 with EINVAL. */
    for (size_t at = 0; errno == EINVAL && at < bytes; at += 4096)
        syscall(SYS_rt_sigprocmask, -1, start + at, NULL, 8);
    return errno == EINVAL;
}

/* Takes all of a part of the segment, or none of it. The rest stays PROT_NONE, which keeps a host's
 * mlockall from filling it in. Other processes may be at it too, so we look again after each grain. */
IMCORE_COLD bool imcore_reserve(void *segment, size_t offset, size_t bytes, enum imcore_share share) {
    char *start = (char *)segment + offset;
    size_t taken = 0;
    while (imcore_has_room(bytes - taken, share)) {
        if (taken == bytes)
            return true;
        size_t step = IMCORE_MIN(bytes - taken, (size_t)IMCORE_GRAIN);
        bool populated = imcore_populate(start + taken, step);
        taken += step;
        if (!populated)
            break;
    }
    madvise(start, taken, MADV_REMOVE);
    errno = ENOSPC;
    return false;
}

static inline bool imcore_reserve_ring(infermeter *m, struct imshm_header *header, uint32_t index) {
    return imcore_reserve(header, IMCORE_RING_OFFSET(m, index), IMCORE_RING_SPAN(m), IMCORE_LEAVE_QUARTER);
}
