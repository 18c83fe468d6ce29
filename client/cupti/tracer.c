/* libinfermeter-cupti.so: the ways in, and the thread that does all the work. A program either calls
 * infermeter_cupti_start, or has the CUDA driver inject us through CUDA_INJECTION64_PATH. */
#include "lanes.h"
#include "sampler.h"
#include "settings.h"

#pragma GCC visibility push(default)
#include <infermeter/cuda.h>
#pragma GCC visibility pop

#include <semaphore.h>
#include <stdatomic.h>

enum { STOP_PATIENCE_SECONDS = 5 };

static struct {
    /* The process that has the thread, or 0. A forked child has neither it nor CUPTI's own threads, so
     * a flush there would never return. */
    _Atomic pid_t owner;
    atomic_bool running;
    pthread_t thread;
    sem_t stop;
    _Atomic pid_t injected_into;
    infermeter *injected; /* the handle that we opened ourselves, if we did */
} tracer;

static void close_at_exit(void) {
    if (tracer.owner != getpid())
        return;
    infermeter_cupti_stop();
    /* A thread that is stuck in CUPTI may yet wake and use the handle. */
    if (!tracer.owner)
        infermeter_close(tracer.injected);
}

static void *run(void *sampler) {
    bool ahead_of_cupti = false;
    struct timespec next;
    pthread_setname_np(pthread_self(), "infermeter");
    do {
        uint64_t next_ns = sampler_tick(sampler);
        next = (struct timespec){(time_t)(next_ns / 1000000000), (long)(next_ns % 1000000000)};
        /* Exit handlers run last to first, and ours must flush before CUPTI's own take it apart. */
        if (!ahead_of_cupti && sampler_is_attached(sampler))
            ahead_of_cupti = atexit(close_at_exit) == 0;
    } while (sem_clockwait(&tracer.stop, CLOCK_MONOTONIC, &next) != 0);
    sampler_free(sampler);
    return NULL;
}

static int start_thread(struct sampler *sampler) {
    sigset_t all;
    sigset_t before;
    sem_init(&tracer.stop, 0, 0);
    sigfillset(&all); /* the program's signals are for its own threads */
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int error = pthread_create(&tracer.thread, NULL, run, sampler);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        sampler_free(sampler);
    return error;
}

int infermeter_cupti_start(infermeter *m) {
    pid_t nobody = 0;
    if (!IMCORE_USABLE(m))
        return EBADF;
    if (!atomic_compare_exchange_strong(&tracer.owner, &nobody, getpid()))
        return EBUSY;
    struct sampler *sampler = sampler_new(m);
    int error = sampler ? start_thread(sampler) : ENOMEM;
    tracer.running = !error;
    if (error)
        tracer.owner = 0;
    else
        atexit(close_at_exit);
    return error;
}

void infermeter_cupti_stop(void) {
    struct timespec deadline;
    if (tracer.owner != getpid() || !atomic_exchange(&tracer.running, false))
        return;
    sem_post(&tracer.stop);
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += STOP_PATIENCE_SECONDS;
    /* A thread that is stuck in CUPTI must not hold up the program. It stays the owner. */
    if (pthread_clockjoin_np(tracer.thread, NULL, CLOCK_MONOTONIC, &deadline) == 0)
        tracer.owner = 0;
}

/* For a program that was injected and has a handle of its own: the kernels go to that one from now on.
 * The program must call infermeter_cupti_stop before it closes it. Returns whether they do. */
EXPORTED bool imcupti_adopt(infermeter *m);
bool imcupti_adopt(infermeter *m) {
    if (tracer.injected_into != getpid())
        return false;
    if (tracer.injected)
        infermeter_cupti_stop();
    if (tracer.owner)
        return false;
    infermeter_close(tracer.injected);
    tracer.injected = NULL;
    return infermeter_cupti_start(m) == 0;
}

/* The driver calls this while it starts, perhaps twice. Calling CUDA from here could deadlock. */
EXPORTED int InitializeInjection(void);
int InitializeInjection(void) {
    if (tracer.owner || tracer.injected_into)
        return 1;
    tracer.injected_into = getpid();
    /* An engine's plugin sets this. It knows the model, and which of the server's processes do the work. */
    if (getenv("_INFERMETER_SERVER_HAS_METERS"))
        return 1;
    char *model = setting_text("INFERMETER_MODEL");
    tracer.injected = infermeter_open(model);
    free(model);
    infermeter_cupti_start(tracer.injected);
    return 1;
}
