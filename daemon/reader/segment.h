/* One segment file: judging it, mapping it safely, and cleaning up after it. */
#pragma once

#include "catalog/loss.h"
#include "shm_protocol/ring.h"

#include <signal.h>
#include <sys/types.h>

struct segment {
    int fd;
    ino_t inode;
    struct imshm_header *shared; /* untrusted: copy, then check the copy */
    size_t mapped_bytes;
    /* The fields of the header that never change, as checked when it was mapped. */
    uint64_t opened_ns;       /* on our clock */
    uint64_t clock_offset_ns; /* the producer's clock less ours, modulo 2^64 */
    uint32_t pid, ring_bytes, rings_offset, ring_stride;
    char command[17];
    /* Set when touching it raised SIGBUS. From then on it reads as zeros. */
    volatile sig_atomic_t truncated;
    enum loss damage; /* once set, nothing more is read */
    bool has_ended;   /* its producer has, and we hold its lock */
    struct segment *prev, *next;
};

struct segment_verdict {
    enum {
        SEGMENT_MAPPED,
        SEGMENT_GONE,
        SEGMENT_EMPTY,     /* nobody is known to hold it: just created, or what is left of one */
        SEGMENT_PREPARING, /* its producer lives, and has yet to sign it */
        SEGMENT_LATER,     /* the daemon is short of descriptors or memory */
        SEGMENT_REJECTED
    } state;
    enum loss cause; /* of a rejection */
    char detail[128];
    uint64_t changed_unix_ns; /* of a rejected file, if it is known */
};

/* Installs the SIGBUS handler, without which any producer could kill the reader with ftruncate. */
void segment_guard_start(void);

/* On SEGMENT_MAPPED, `segment` must stay where it is until segment_close. */
struct segment_verdict segment_open(struct segment *segment, int directory, const char *name);
void segment_close(struct segment *segment);

/* Whether the same file is mapped through another name, so that reading it would count it twice. */
bool segment_is_duplicate(const struct segment *segment);

/* Whether the producer has ended. If so, we now hold its lock, until segment_close. */
bool segment_lock_if_ended(struct segment *segment);

/* Why it can be read no further, or LOSS_NONE. What was copied from it before a LOSS_NONE is real. */
static inline enum loss segment_damage(struct segment *segment) {
    __atomic_signal_fence(__ATOMIC_SEQ_CST); /* the SIGBUS handler may have run during that copy */
    return segment->truncated ? LOSS_TRUNCATED : segment->damage;
}

/* Disposes of an ended producer's segment. Another user's cannot be unlinked, so it is emptied. */
void segment_remove(const struct segment *segment, int directory, const char *name);

/* The same for a file that is not mapped, if nobody holds it. Returns whether it was unlinked. */
bool segment_remove_if_dead(int directory, const char *name, bool only_if_empty);

static inline struct imshm_ring *segment_ring(const struct segment *segment, uint32_t index) {
    return (struct imshm_ring *)(void *)((char *)segment->shared + segment->rings_offset +
                                         (size_t)index * segment->ring_stride);
}
