#include "gpu/sampler.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/gpu_release.h"
#include "base/least.h"
#include "base/log.h"
#include "base/thread.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

enum { STOP_PATIENCE_SECONDS = 1 };
/* How often a resting thread looks whether a release has been asked for, or is over. */
#define RELEASE_POLL_NS (200 * NS_PER_MS)

struct sampler {
    pthread_t thread;
    struct nvml *nvml;
    uint64_t interval_ns;
    int marks;
    struct gpu_sweep draft; /* the thread's own */

    uv_mutex_t lock; /* guards what follows, and is never held across an NVML call */
    uv_cond_t stopping;
    uv_async_t *wake; /* NULL once stopped */
    struct gpu_sweep latest;
};

static void copy_sweep(struct gpu_sweep *to, const struct gpu_sweep *from) {
    memcpy(to, from, offsetof(struct gpu_sweep, readings) + from->count * sizeof *from->readings);
}

/* Publishes the draft and rests until the next sweep is due. Returns whether to go on. */
static bool publish_and_rest(struct sampler *sampler, uint64_t began_ns) {
    /* However slow NVML is, we leave the driver's lock alone for half an interval. */
    uint64_t spent_ns = sampler->draft.finished_ns - began_ns;
    uint64_t half_ns = sampler->interval_ns / 2;
    uint64_t due_ns = sampler->draft.finished_ns + sampler->interval_ns - least(spent_ns, half_ns);
    uv_mutex_lock(&sampler->lock);
    copy_sweep(&sampler->latest, &sampler->draft);
    if (sampler->wake)
        uv_async_send(sampler->wake);
    for (uint64_t now_ns; sampler->wake && (now_ns = monotonic_ns()) < due_ns;) {
        if (gpu_mark_is_held(sampler->marks, GPU_MARK_RELEASE_WANTED) != sampler->draft.is_released)
            break;
        uv_cond_timedwait(&sampler->stopping, &sampler->lock, least(due_ns - now_ns, RELEASE_POLL_NS));
    }
    bool going_on = sampler->wake != NULL;
    uv_mutex_unlock(&sampler->lock);
    return going_on;
}

static bool may_use_nvml(const struct sampler *sampler) {
    if (gpu_mark_is_held(sampler->marks, GPU_MARK_RELEASE_WANTED))
        return false;
    gpu_mark_set(sampler->marks, GPU_MARK_IN_USE, true);
    return !gpu_mark_is_held(sampler->marks, GPU_MARK_RELEASE_WANTED);
}

static void sweep_or_release(struct sampler *sampler) {
    if (may_use_nvml(sampler)) {
        nvml_sweep(sampler->nvml, &sampler->draft);
        return;
    }
    nvml_release(sampler->nvml, &sampler->draft);
    gpu_mark_set(sampler->marks, GPU_MARK_IN_USE, false);
}

static void *run(void *data) {
    struct sampler *sampler = data;
    uint64_t began_ns;
    do {
        began_ns = monotonic_ns();
        sweep_or_release(sampler);
    } while (publish_and_rest(sampler, began_ns));
    nvml_free(sampler->nvml);
    return NULL;
}

static void destroy(struct sampler *sampler) {
    if (sampler->marks >= 0)
        close(sampler->marks);
    uv_cond_destroy(&sampler->stopping);
    uv_mutex_destroy(&sampler->lock);
    free(sampler);
}

struct sampler *sampler_start(struct nvml *nvml, uint64_t interval_ns, uv_async_t *wake) {
    struct sampler *sampler = alloc_zeroed(sizeof *sampler);
    sigset_t all, before;
    sampler->nvml = nvml;
    sampler->interval_ns = interval_ns;
    sampler->wake = wake;
    sampler->marks = gpu_marks_open();
    uv_mutex_init(&sampler->lock);
    uv_cond_init(&sampler->stopping);
    /* Signals belong to the loop: one sent to a thread that is stuck in the driver would wait with it. */
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int error = thread_start(&sampler->thread, "nvml", run, sampler);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!error)
        return sampler;
    nvml_free(nvml);
    destroy(sampler);
    errno = error;
    return NULL;
}

bool sampler_take(struct sampler *sampler, struct gpu_sweep *sweep) {
    uv_mutex_lock(&sampler->lock);
    bool is_new = sampler->latest.finished_ns != sweep->finished_ns;
    if (is_new)
        copy_sweep(sweep, &sampler->latest);
    uv_mutex_unlock(&sampler->lock);
    return is_new;
}

void sampler_stop(struct sampler *sampler) {
    uv_mutex_lock(&sampler->lock);
    sampler->wake = NULL;
    uv_cond_signal(&sampler->stopping);
    uv_mutex_unlock(&sampler->lock);
    if (thread_join_within(sampler->thread, STOP_PATIENCE_SECONDS * NS_PER_SECOND)) {
        destroy(sampler);
    } else {
        LOG(LOG_LEVEL_WARN, "stopping while an NVML call has not returned");
        pthread_detach(sampler->thread);
    }
}
