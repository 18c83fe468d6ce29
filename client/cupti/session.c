#include "session.h"

#include "buffers.h"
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

static CUpti_SubscriberHandle subscriber;
static bool subscribed;
static bool tracing;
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

/* Subscribing comes first, as nothing else tells us that another tool is there. */
const char *session_begin(void) {
    const char *problem = cupti_load();
    died = false;
    if (!problem)
        problem = TRY(cuptiSubscribe, &subscriber, on_callback, NULL);
    if (problem)
        return problem;
    subscribed = true;
#if HAS_STATE_CALLBACKS
    cupti.cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR);
#endif
    return TRY(cuptiActivityRegisterCallbacks, buffers_lend, buffers_take_back);
}

static const char *watch_launches(bool on) {
    const char *problem = NULL;
    for (size_t i = 0; !problem && i < sizeof LAUNCH_CALLS / sizeof *LAUNCH_CALLS; i++)
        problem = TRY(cuptiEnableCallback, on, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, LAUNCH_CALLS[i]);
    return problem;
}

static const char *check_alive(void) {
    return died ? "CUPTI met a fatal error and has shut itself down" : NULL;
}

/* Launches are watched for a little longer at both ends, so that each traced kernel has its lane. The
 * plain KERNEL kind is not for us: it would make kernels run one at a time. */
static const char *start_tracing(void) {
    const char *problem = watch_launches(true);
    return problem ? problem : TRY(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
}

static const char *stop_tracing(void) {
    const char *problem = TRY(cuptiActivityDisable, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    return problem ? problem : watch_launches(false);
}

const char *session_trace(bool on) {
    const char *problem = check_alive();
    if (problem || on == tracing)
        return problem;
    problem = on ? start_tracing() : stop_tracing();
    if (!problem)
        tracing = on;
    return problem;
}

const char *session_flush(void) {
    return died ? check_alive() : TRY(cuptiActivityFlushAll, 0);
}

bool session_saw_launches(void) {
    return atomic_exchange(&saw_launch, false);
}

void session_end(void) {
    if (subscribed && !died) {
        if (tracing)
            cupti.cuptiActivityDisable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
        cupti.cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
        cupti.cuptiUnsubscribe(subscriber);
    }
    subscribed = false;
    tracing = false;
}
