#include "session.h"

#include "buffers.h"
#include "clock.h"
#include "lanes.h"

#include <stdatomic.h>

/* CUPTI has reported its own failures by callback since CUDA 12.4 at the latest. */
#define HAS_STATE_CALLBACKS (CUPTI_API_VERSION >= 22)

/* The runtime launches through these too. */
static const CUpti_CallbackId LAUNCH_CALLS[] = {
    CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel,
    CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz,
    CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx,
    CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz,
    CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel,
    CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel_ptsz,
    CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch,
    CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch_ptsz,
};

/* CUPTI takes up to 250 of its 3 MiB buffers on each GPU, and what leaks is not given back. */
enum { DEVICE_BUFFER_LIMIT = 8 };

static CUpti_SubscriberHandle subscriber;
static bool subscribed;
static bool tracing;
static bool left_tracing;         /* on, for another tool */
static const char *intrusion;     /* the sign that another tool is using CUPTI, once there is one */
static size_t their_buffer_limit; /* to be put back, or 0 */
static atomic_bool saw_launch;
static atomic_bool died;

/* This runs on the program's threads, and may make no CUDA call. */
static void CUPTIAPI on_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
    const CUpti_CallbackData *call = data;
    (void)unused;
    (void)id;
    if (domain != CUPTI_CB_DOMAIN_DRIVER_API) {
        died = true;
    } else if (call->callbackSite == CUPTI_API_ENTER) {
        lanes_note_launch(call->correlationId);
        if (!atomic_load_explicit(&saw_launch, memory_order_relaxed))
            saw_launch = true;
    }
}

static const char *likely_cause(CUptiResult result) {
    switch (result) {
    case CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED:
        return ": another profiler holds CUPTI";
    case CUPTI_ERROR_NOT_INITIALIZED:
        return ": the driver may be too old for this CUPTI";
    default:
        return "";
    }
}

static const char *explain(const char *call, CUptiResult result) {
    static char text[160];
    if (result == CUPTI_SUCCESS)
        return NULL;
    snprintf(text, sizeof text, "%s failed with CUPTI error %d%s", call, (int)result, likely_cause(result));
    return text;
}

#define TRY(call, ...) explain(#call, cupti.call(__VA_ARGS__))

static void set_buffer_limit(size_t limit) {
    cupti.cuptiActivitySetAttribute(CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT, &(size_t){sizeof limit}, &limit);
}

static void limit_device_buffers(void) {
    size_t limit = 0;
    if (cupti.version >= CUPTI_FREES_GRAPH_MEMORY)
        return;
    cupti.cuptiActivityGetAttribute(CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT, &(size_t){sizeof limit}, &limit);
    their_buffer_limit = limit;
    set_buffer_limit(DEVICE_BUFFER_LIMIT);
}

/* Nothing is changed until we know that no other tool is there. An older PyTorch shows by holding the
 * subscription, and a newer one only by its clock. */
const char *session_begin(void) {
    const char *problem = cupti_load();
    died = false;
    intrusion = NULL;
    if (!problem)
        problem = TRY(cuptiSubscribe, &subscriber, on_callback, NULL);
    if (problem)
        return problem;
    subscribed = true;
    if (!clock_is_sound()) {
        intrusion = "another profiler has given CUPTI a clock of its own, which stays until the process ends";
        return intrusion;
    }
#if HAS_STATE_CALLBACKS
    cupti.cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR);
#endif
    left_tracing = false;
    buffers_met_a_foreign_one(); /* asking clears it */
    limit_device_buffers();
    return TRY(cuptiActivityRegisterCallbacks, buffers_lend, buffers_take_back);
}

static const char *watch_launches(bool on) {
    const char *problem = NULL;
    for (size_t i = 0; !problem && i < sizeof LAUNCH_CALLS / sizeof *LAUNCH_CALLS; i++)
        problem = TRY(cuptiEnableCallback, on, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, LAUNCH_CALLS[i]);
    return problem;
}

const char *session_check(void) {
    if (died)
        return "CUPTI met a fatal error and has shut itself down";
    if (!intrusion && buffers_met_a_foreign_one())
        intrusion = "CUPTI handed us the buffers of another profiler, which was running already";
    if (!intrusion && !clock_is_still_sound())
        intrusion = "another profiler has started, and has given CUPTI a clock of its own";
    return intrusion;
}

bool session_is_trusted(void) {
    return !intrusion;
}

/* Launches are watched for a little longer at both ends, so that each traced kernel has its lane. The
 * plain KERNEL kind is not for us: it would make kernels run one at a time. */
static const char *start_tracing(void) {
    /* Such a CUPTI may give a kernel the id of a launch from an earlier window, in another lane. */
    if (cupti.version < CUPTI_KEEPS_GRAPH_IDS)
        lanes_forget_launches();
    const char *problem = watch_launches(true);
    return problem ? problem : TRY(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
}

static const char *stop_tracing(void) {
    const char *problem = TRY(cuptiActivityDisable, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    return problem ? problem : watch_launches(false);
}

const char *session_trace(bool on) {
    const char *problem = session_check();
    if (problem || on == tracing)
        return problem;
    problem = on ? start_tracing() : stop_tracing();
    if (!problem)
        tracing = on;
    return problem;
}

/* CUPTI puts the GPU's times on its clock as it flushes, so the clock is checked on both sides of that. */
const char *session_flush(void) {
    const char *problem = session_check();
    if (!problem)
        problem = TRY(cuptiActivityFlushAll, 0);
    return problem ? problem : session_check();
}

bool session_saw_launches(void) {
    return atomic_exchange(&saw_launch, false);
}

static void take_back_records(void) {
    if (tracing)
        cupti.cuptiActivityDisable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    cupti.cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    session_check();
}

/* Beside another tool we neither stop the kernel records nor flush, as either would spoil its profile. */
void session_end(void) {
    if (subscribed && !died) {
        if (session_check())
            left_tracing |= tracing;
        else
            take_back_records();
        if (their_buffer_limit)
            set_buffer_limit(their_buffer_limit);
        cupti.cuptiUnsubscribe(subscriber);
    }
    buffers_were_asked_for(); /* so that session_tidy sees only later requests */
    their_buffer_limit = 0;
    subscribed = false;
    tracing = false;
}

/* If the records still come to us then nobody else is reading them, and nobody else will stop them. */
void session_tidy(void) {
    if (!left_tracing || !buffers_were_asked_for())
        return;
    cupti.cuptiActivityDisable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    left_tracing = false;
}
