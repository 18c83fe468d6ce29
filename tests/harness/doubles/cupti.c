/* A stand-in for libcupti, which traces the stand-in driver. Kernels come out of order, between records
 * of another kind, and only full buffers come back unasked, from another thread. Kernels of a few
 * nanoseconds stand for faults: 1 has times of zero, 2 ends before it starts, and 3 is dropped.
 *
 *     CUPTI_DOUBLE_REFUSE=cuptiSubscribe:39   that call fails with that result
 *     CUPTI_DOUBLE_CALLS=FILE                 gets a line for each call that changes something
 *     CUPTI_DOUBLE_ITERATOR=LIBRARY           cuptiActivityGetNextRecord is that library's
 *     CUPTI_DOUBLE_FAULT=silent|fatal         another tool takes the records; CUPTI dies at a launch
 *     CUPTI_DOUBLE_FAULT=stale                a graph gets the id of the launch before it
 *     CUPTI_DOUBLE_VERSION=130001             it has the faults that NVIDIA lists for that release
 *
 * As in the real one, the buffer callbacks and the clock are those of the tool that set them last. */
#include "cuda_double.h"

#include <cupti.h>

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#if CUPTI_API_VERSION >= 130100
typedef CUpti_ActivityKernel11 kernel_record;
#elif CUPTI_API_VERSION >= 130000
typedef CUpti_ActivityKernel10 kernel_record;
#else
typedef CUpti_ActivityKernel9 kernel_record;
#endif

enum { ZERO_TIMES = 1, BACKWARDS, DROPPED };
enum { KEEPS_GRAPH_IDS = 130101, FREES_GRAPH_MEMORY = 130300 };
enum { DEVICE_BUFFER_BYTES = 3200000, DEVICE_BUFFER_RECORDS = 100000 };

static CUpti_CallbackFunc _Atomic subscriber;
static void *subscriber_data;
static CUpti_BuffersCallbackRequestFunc _Atomic request;
static CUpti_BuffersCallbackCompleteFunc _Atomic complete;
static CUpti_TimestampCallbackFunc _Atomic their_clock;
static atomic_size_t device_buffer_limit = 250;
static atomic_bool was_stopped;
static size_t leaked_records;
static uint32_t first_id;
static atomic_bool tracing, dead, watched[CUPTI_DRIVER_TRACE_CBID_SIZE];
static atomic_size_t dropped;
static _Atomic pid_t owner;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct buffer {
    uint8_t *bytes;
    size_t size, filled;
} current;

static bool has_fault(const char *name) {
    const char *fault = getenv("CUPTI_DOUBLE_FAULT");
    return fault && strcmp(fault, name) == 0;
}

static uint32_t release(void) {
    const char *text = getenv("CUPTI_DOUBLE_VERSION");
    return text ? (uint32_t)strtoul(text, NULL, 10) : FREES_GRAPH_MEMORY;
}

static uint64_t wall_clock_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static CUptiResult admit(const char *call) {
    const char *refusal = getenv("CUPTI_DOUBLE_REFUSE");
    const char *path = getenv("CUPTI_DOUBLE_CALLS");
    FILE *calls = path ? fopen(path, "ae") : NULL;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    if (calls) {
        fprintf(calls, "%d %ld.%09ld %s\n", getpid(), now.tv_sec, now.tv_nsec, call);
        fclose(calls);
    }
    while (owner && owner != getpid())
        pause(); /* a child waits for a worker thread that it does not have */
    if (dead)
        abort();
    bool refused = refusal && strncmp(refusal, call, strlen(call)) == 0 && refusal[strlen(call)] == ':';
    return refused ? (CUptiResult)strtol(refusal + strlen(call) + 1, NULL, 10) : CUPTI_SUCCESS;
}

static bool on_launch(uint32_t callback_id, uint32_t correlation_id) {
    CUpti_CallbackFunc callback = subscriber;
    bool traced = tracing;
    if (!callback || !watched[callback_id])
        return traced;
    if (has_fault("fatal") && !atomic_exchange(&dead, true))
        callback(subscriber_data, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR, &(CUpti_StateData){0});
    for (CUpti_ApiCallbackSite site = CUPTI_API_ENTER; site <= CUPTI_API_EXIT; site++)
        callback(subscriber_data, CUPTI_CB_DOMAIN_DRIVER_API, callback_id,
                 &(CUpti_CallbackData){.callbackSite = site, .correlationId = correlation_id});
    return traced && !dead && !has_fault("silent");
}

static void *hand_back(void *unused) {
    if (current.bytes)
        complete(NULL, 0, current.bytes, current.size, current.filled);
    current = (struct buffer){0};
    return unused;
}

static void append(const void *record, size_t size) {
    pthread_t worker;
    if (current.bytes && current.filled + size > current.size && !pthread_create(&worker, NULL, hand_back, NULL))
        pthread_join(worker, NULL);
    if (!current.bytes)
        request(&current.bytes, &current.size, &(size_t){0});
    if (!current.bytes || (uintptr_t)current.bytes % 8)
        abort(); /* as CUPTI before 12.9 can */
    memcpy(current.bytes + current.filled, record, size);
    current.filled += size;
}

/* A memory node's slot in a device buffer is never freed. Returns whether any slot is left. */
static bool take_device_slot(const struct double_kernel *kernel) {
    if (leaked_records >= device_buffer_limit * DEVICE_BUFFER_RECORDS)
        return false;
    if (kernel->is_memory_node && release() < FREES_GRAPH_MEMORY && leaked_records++ % DEVICE_BUFFER_RECORDS == 0)
        cuda_double_leak(DEVICE_BUFFER_BYTES);
    return true;
}

/* Once tracing has been stopped, an old release gives a graph the id of a launch from before that. */
static uint32_t reported_id(const struct double_kernel *kernel) {
    if (!first_id)
        first_id = kernel->correlation_id;
    if (kernel->graph && was_stopped && release() < KEEPS_GRAPH_IDS)
        return first_id;
    return kernel->graph && has_fault("stale") ? kernel->correlation_id - 1 : kernel->correlation_id;
}

/* The one other clock in the tests counts three to the nanosecond. */
static uint64_t on_the_clock(uint64_t ns) {
    return their_clock ? 3 * ns : ns;
}

static void on_finished(const struct double_kernel *kernel) {
    uint64_t fault = take_device_slot(kernel) ? kernel->end_ns - kernel->start_ns : ZERO_TIMES;
    if (kernel->is_memory_node)
        return;
    kernel_record record = {.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                            .start = on_the_clock(kernel->start_ns),
                            .end = on_the_clock(fault == BACKWARDS ? kernel->start_ns - 1 : kernel->end_ns),
                            .deviceId = kernel->device,
                            .streamId = kernel->stream,
                            .correlationId = reported_id(kernel),
                            .name = kernel->name,
                            .graphId = kernel->graph};
    if (fault == ZERO_TIMES)
        record.start = record.end = 0;
    pthread_mutex_lock(&lock);
    if (kernel->correlation_id % 3 == 0)
        append(&(CUpti_ActivityAPI){.kind = CUPTI_ACTIVITY_KIND_DRIVER, .start = 1, .end = 2},
               sizeof(CUpti_ActivityAPI));
    if (fault == DROPPED)
        dropped++;
    else
        append(&record, sizeof record);
    pthread_mutex_unlock(&lock);
}

static void start_watching(void) {
    static const struct double_observer OBSERVER = {on_launch, on_finished};
    owner = getpid();
    cuda_double_observe(&OBSERVER);
}

CUptiResult cuptiGetVersion(uint32_t *version) {
    *version = release();
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t *timestamp) {
    CUpti_TimestampCallbackFunc clock = their_clock;
    *timestamp = clock ? clock() : wall_clock_ns();
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc funcTimestamp) {
    their_clock = funcTimestamp;
    return admit(__func__);
}

static CUptiResult admit_attribute(CUpti_ActivityAttribute attribute, const size_t *size) {
    bool is_known = attribute == CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT && *size == sizeof(size_t);
    return is_known ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiActivityGetAttribute(CUpti_ActivityAttribute attr, size_t *valueSize, void *value) {
    CUptiResult result = admit_attribute(attr, valueSize);
    if (!result)
        *(size_t *)value = device_buffer_limit;
    return result;
}

CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attr, size_t *valueSize, void *value) {
    CUptiResult result = admit_attribute(attr, valueSize);
    if (!result)
        device_buffer_limit = *(const size_t *)value;
    return result;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *userdata) {
    CUptiResult result = admit(__func__);
    if (result || subscriber)
        return result ? result : CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    subscriber_data = userdata;
    subscriber = callback;
    *handle = (CUpti_SubscriberHandle)&subscriber;
    start_watching();
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
    subscriber = (CUpti_CallbackFunc)0;
    for (size_t i = 0; i < CUPTI_DRIVER_TRACE_CBID_SIZE; i++)
        watched[i] = false;
    return handle ? admit(__func__) : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain,
                                CUpti_CallbackId cbid) {
    CUptiResult result = handle && subscriber ? admit(__func__) : CUPTI_ERROR_INVALID_PARAMETER;
    if (!result && domain == CUPTI_CB_DOMAIN_DRIVER_API)
        watched[cbid] = enable;
    return result;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc funcBufferRequested,
                                           CUpti_BuffersCallbackCompleteFunc funcBufferCompleted) {
    request = funcBufferRequested;
    complete = funcBufferCompleted;
    start_watching();
    return admit(__func__);
}

static CUptiResult switch_kind(const char *call, CUpti_ActivityKind kind, bool on) {
    CUptiResult result = kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL ? admit(call) : CUPTI_ERROR_INVALID_KIND;
    if (result)
        return result;
    tracing = on;
    was_stopped = was_stopped || !on;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    return switch_kind(__func__, kind, true);
}
CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
    return switch_kind(__func__, kind, false);
}

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
    CUptiResult result = flag <= CUPTI_ACTIVITY_FLAG_FLUSH_FORCED ? admit(__func__) : CUPTI_ERROR_INVALID_PARAMETER;
    pthread_mutex_lock(&lock);
    if (!result)
        hand_back(NULL);
    pthread_mutex_unlock(&lock);
    return result;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t streamId, size_t *count) {
    *count = atomic_exchange(&dropped, 0);
    return context || streamId ? CUPTI_ERROR_INVALID_PARAMETER : CUPTI_SUCCESS;
}

static __typeof__(cuptiActivityGetNextRecord) *real_iterator;

__attribute__((constructor)) static void find_real_iterator(void) {
    const char *path = getenv("CUPTI_DOUBLE_ITERATOR");
    void *library = path ? dlopen(path, RTLD_NOW) : NULL;
    if (library)
        *(void **)&real_iterator = dlsym(library, "cuptiActivityGetNextRecord");
    if (path && !real_iterator)
        abort();
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t validBufferSizeBytes, CUpti_Activity **record) {
    if (real_iterator)
        return real_iterator(buffer, validBufferSizeBytes, record);
    uint8_t *next = *record ? (uint8_t *)*record : buffer;
    if (*record)
        next += (*record)->kind == CUPTI_ACTIVITY_KIND_DRIVER ? sizeof(CUpti_ActivityAPI) : sizeof(kernel_record);
    if (next >= buffer + validBufferSizeBytes)
        return CUPTI_ERROR_MAX_LIMIT_REACHED;
    *record = (CUpti_Activity *)(void *)next;
    return CUPTI_SUCCESS;
}
