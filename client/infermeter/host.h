/* About the host process: labels for one handle, its daemon, its wait for a CPU, and whether its health can be
 * judged. */
#ifndef INFERMETER_HOST_H
#define INFERMETER_HOST_H

#include <infermeter.h>

/* As infermeter_open, with labels for all that this handle records: keys and values in turn, then NULL.
 * They go with those of INFERMETER_LABELS, and win where both have a key. */
IMCORE_COLD infermeter *infermeter_open_labelled(const char *model, const char *const *labels) {
    int host_error = errno;
    infermeter *m = (infermeter *)imcore_map_private(NULL, sizeof *m, PROT_READ | PROT_WRITE);
    if (m)
        imcore_start(m, model, labels);
    errno = host_error;
    return m;
}

/* Whether a daemon holds this handle's channel now. Having none is no error: records wait for one while
 * there is room. It makes system calls. */
IMCORE_COLD bool infermeter_has_daemon(const infermeter *m) {
    if (!IMCORE_USABLE(m) || !m->inherited.channel[0])
        return false;
    int host_error = errno;
    int directory = open(IMSHM_DIRECTORY, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool is_served = directory >= 0 && imshm_is_locked(directory, imshm_channel_byte(m->inherited.channel));
    if (directory >= 0)
        close(directory);
    errno = host_error;
    return is_served;
}

/* Says that this producer cannot record all that health needs, as when a plugin has lost a hook. Its
 * engine is then never stalled or starved, and `reason` is shown. It is as slow as registering. */
static inline void infermeter_skip_health(infermeter *m, const char *reason) {
    imcore_register(m, IMSHM_UNJUDGED, 0, reason, NULL, NULL, NULL, 0);
}

/* The time that this thread has spent ready to run and not running. The file is opened each time, as a
 * host may close any descriptor. Raw system calls are no points of cancellation. */
static inline bool imcore_read_cpu_wait(uint64_t *waited_ns) {
    char text[64] = "";
    int host_error = errno;
    long file = syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        syscall(SYS_read, file, text, sizeof text - 1);
        syscall(SYS_close, file);
    }
    errno = host_error;
    const char *second_field = strchr(text, ' ');
    /* A kernel that keeps no such figures gives three zeros. */
    if (!second_field || strcmp(text, "0 0 0\n") == 0)
        return false;
    *waited_ns = 0;
    for (const char *digit = second_field + 1; *digit >= '0' && *digit <= '9'; digit++)
        *waited_ns = *waited_ns * 10 + (uint64_t)(*digit - '0');
    return true;
}

/* Records how long this thread has waited for a CPU since it last called this: 0, the first time. Call it
 * after a step. Alone among the recording calls it makes system calls, and takes a few microseconds. */
static inline void infermeter_sample_cpu_wait(infermeter *m) {
    const uint64_t longest_ns = (UINT64_C(1) << 48) - 1;
    struct imshm_header *header = imcore_active(m);
    if (!header)
        return;
    uint64_t waited_ns;
    if (!imcore_read_cpu_wait(&waited_ns)) {
        IMCORE_TALLY(header, IMSHM_DROPPED_NO_SCHEDSTAT, 1);
        return;
    }
    uint64_t t = imcore_clock_ns(CLOCK_MONOTONIC);
    /* If there is no room, the next sample takes this one's time too. */
    struct imshm_ring *ring = imcore_claim(m, 2, IMCORE_DROP);
    if (!ring)
        return;
    if (ring == IMSHM_LOAD(&m->process.shared_ring)) {
        IMCORE_LEAVE(ring);
        IMCORE_TALLY(header, IMSHM_DROPPED_NO_RING, 1); /* it has nowhere to keep its last reading */
        return;
    }
    uint64_t thread_id = imcore_thread_id(m, imcore_self());
    if (!thread_id)
        thread_id = (uint64_t)syscall(SYS_gettid);
    bool is_known = IMSHM_LOAD(&ring->cpu_wait[0]) == thread_id && IMSHM_LOAD(&ring->cpu_wait[1]) <= waited_ns;
    uint64_t new_ns = is_known ? waited_ns - IMSHM_LOAD(&ring->cpu_wait[1]) : 0;
    IMSHM_STORE(&ring->cpu_wait[0], thread_id);
    IMSHM_STORE(&ring->cpu_wait[1], waited_ns);
    imshm_ring_put(ring, m->inherited.ring_bytes, IMSHM_ARGUMENT(IMCORE_MIN(new_ns, longest_ns)) | IMSHM_CPU_WAIT, &t,
                   1);
    IMCORE_LEAVE(ring);
}

#endif
