/* A stand-in for libcuda.so.1, for one thread. Its GPU has a clock of its own, so that times are exact:
 * a kernel's first argument is the nanoseconds that it takes, each stream runs its kernels back to
 * back, and nothing finishes until the program synchronises.
 *
 * There are two devices. CUDA_DOUBLE_GPU and CUDA_DOUBLE_SLICE say which of the stand-in NVML's is the first,
 * CUDA_DOUBLE_VERSION is the driver's, such as 12080, and CUDA_DOUBLE_REFUSE names a call that fails. A call in a
 * forked child, or one that a real driver would hang or break on, aborts. */
#include "cuda_double.h"

#include <cuda.h>
#include <cupti_driver_cbid.h>
#include <infermeter/cuda.h>

#include <stdatomic.h>

static_assert(IMCUDA_NOT_READY == (int)CUDA_ERROR_NOT_READY &&
                  IMCUDA_CAPTURE_IMPLICIT == (int)CUDA_ERROR_STREAM_CAPTURE_IMPLICIT &&
                  IMCUDA_MODE_RELAXED == (int)CU_STREAM_CAPTURE_MODE_RELAXED && CU_STREAM_CAPTURE_STATUS_NONE == 0,
              "the client's numbers are CUDA's");

enum {
    DEVICES = 2,
    MAX_STREAMS = 8,
    MAX_EVENTS = 8192,
    MAX_NODES = 512,
    MAX_GRAPHS = 8,
    MAX_FUNCTIONS = 64,
    MAX_QUEUED = 1 << 16
};

#define MEMORY_BYTES (UINT64_C(80) << 30)

struct CUctx_st {
    char unused;
};

struct CUfunc_st {
    char name[1024];
};

struct CUgraph_st {
    struct double_kernel nodes[MAX_NODES]; /* each from 0 to its length */
    size_t count;
};

struct CUstream_st {
    uint64_t clock_ns;
    struct CUgraph_st *capture;
    bool capture_spoiled;
};

struct CUevent_st {
    uint64_t at_ns, round;
    bool recorded, captured;
};

static struct CUstream_st streams[MAX_STREAMS]; /* the first is the null stream */
static struct CUevent_st events[MAX_EVENTS];
static struct CUgraph_st graphs[MAX_GRAPHS];
static struct CUfunc_st functions[MAX_FUNCTIONS];
static struct double_kernel queued[MAX_QUEUED];
static size_t stream_count = 1, event_count, graph_count, function_count, queued_count;

static const struct double_observer *_Atomic observer;
static uint64_t round_number, synchronised_ns;
static uint32_t correlation_id = UINT32_MAX - 20; /* it wraps early in every test */
static CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
static struct CUctx_st contexts[DEVICES];
static _Thread_local CUcontext current;
static _Atomic uint64_t used_bytes;
static const char *refused;
static _Atomic pid_t owner;

void cuda_double_observe(const struct double_observer *new_observer) {
    observer = new_observer;
}

void cuda_double_leak(uint64_t bytes) {
    used_bytes += bytes;
}

static long setting(const char *name, long fallback) {
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : fallback;
}

static void require(bool condition, const char *complaint) {
    if (condition)
        return;
    fprintf(stderr, "stand-in CUDA: %s\n", complaint);
    abort();
}

static CUresult admit(const char *call) {
    if (!owner)
        return CUDA_ERROR_NOT_INITIALIZED;
    require(owner == getpid(), "a forked child called CUDA");
    return refused && strcmp(refused, call) == 0 ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS;
}

#define ADMIT()                             \
    do {                                    \
        CUresult refusal = admit(__func__); \
        if (refusal)                        \
            return refusal;                 \
    } while (0)

static CUstream stream_of(CUstream stream) {
    return stream ? stream : &streams[0];
}

static bool any_capture(void) {
    for (size_t i = 0; i < stream_count; i++)
        if (streams[i].capture)
            return true;
    return false;
}

/* Unless the thread's mode is relaxed, a call that might wait spoils every capture under way. */
static CUresult unsafe_call(void) {
    if (mode == CU_STREAM_CAPTURE_MODE_RELAXED || !any_capture())
        return CUDA_SUCCESS;
    for (size_t i = 0; i < stream_count; i++)
        streams[i].capture_spoiled = streams[i].capture != NULL;
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

CUresult cuInit(unsigned Flags) {
    const char *path = getenv("CUDA_INJECTION64_PATH");
    void *injected = path && !owner ? dlopen(path, RTLD_NOW) : NULL;
    int (*initialize)(void) = NULL;
    if (injected)
        *(void **)&initialize = dlsym(injected, "InitializeInjection");
    for (int i = 0; initialize && i < 2; i++)
        require(initialize() == 1, "the injection failed");
    if (owner)
        return CUDA_SUCCESS;
    refused = getenv("CUDA_DOUBLE_REFUSE");
    owner = getpid();
    synchronised_ns = imcore_clock_ns(CLOCK_REALTIME);
    for (size_t i = 0; i < MAX_STREAMS; i++)
        streams[i].clock_ns = synchronised_ns;
    return Flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *driverVersion) {
    *driverVersion = (int)setting("CUDA_DOUBLE_VERSION", 13000);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    ADMIT();
    *count = DEVICES;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev) {
    ADMIT();
    if (dev < 0 || dev >= DEVICES)
        return CUDA_ERROR_INVALID_DEVICE;
    *pctx = &contexts[dev];
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *pctx) {
    ADMIT();
    *pctx = current;
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *free, size_t *total) {
    ADMIT();
    *total = MEMORY_BYTES;
    *free = MEMORY_BYTES - used_bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize) {
    ADMIT();
    used_bytes += bytesize;
    *dptr = used_bytes;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx) {
    ADMIT();
    current = ctx;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    ADMIT();
    *device = current ? (CUdevice)(current - contexts) : 0;
    return current ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice dev) {
    ADMIT();
    memcpy(uuid->bytes, (unsigned char[16]){0xd0, 0xb1, 0xe0, 0, 0, 0, 0x40, 0, 0x80}, 16);
    uuid->bytes[14] = (char)setting("CUDA_DOUBLE_SLICE", 0);
    uuid->bytes[15] = (char)(dev + setting("CUDA_DOUBLE_GPU", 0));
    return CUDA_SUCCESS;
}

CUresult cuModuleLoad(CUmodule *module, const char *fname) {
    ADMIT();
    *module = (CUmodule)functions;
    return fname ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name) {
    ADMIT();
    for (*hfunc = functions; *hfunc < functions + function_count; ++*hfunc)
        if (strcmp((*hfunc)->name, name) == 0)
            return CUDA_SUCCESS;
    require(hmod && function_count++ < MAX_FUNCTIONS, "too many functions");
    snprintf((*hfunc)->name, sizeof(*hfunc)->name, "%s", name);
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags) {
    ADMIT();
    require(Flags <= CU_STREAM_NON_BLOCKING && stream_count < MAX_STREAMS, "too many streams");
    *phStream = &streams[stream_count++];
    return CUDA_SUCCESS;
}

static bool announce(uint32_t callback_id) {
    const struct double_observer *watching = observer;
    correlation_id += correlation_id == UINT32_MAX ? 2 : 1;
    return watching && watching->launching(callback_id, correlation_id);
}

static void enqueue(CUstream stream, struct double_kernel kernel, bool traced) {
    kernel.start_ns = stream->clock_ns;
    kernel.end_ns += stream->clock_ns;
    stream->clock_ns = kernel.end_ns;
    kernel.correlation_id = correlation_id;
    kernel.stream = (uint32_t)(stream - streams);
    kernel.device = (uint32_t)(current - contexts);
    require(queued_count < MAX_QUEUED, "too many kernels in flight");
    if (traced)
        queued[queued_count++] = kernel;
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ, unsigned blockDimX,
                        unsigned blockDimY, unsigned blockDimZ, unsigned sharedMemBytes, CUstream hStream,
                        void **kernelParams, void **extra) {
    ADMIT();
    if (gridDimX * gridDimY * gridDimZ * blockDimX * blockDimY * blockDimZ == 0 || sharedMemBytes || extra)
        return CUDA_ERROR_INVALID_VALUE;
    struct double_kernel kernel = {.name = f->name, .end_ns = *(unsigned long long *)kernelParams[0]};
    struct CUgraph_st *graph = stream_of(hStream)->capture;
    bool traced = announce(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel);
    require(!graph || graph->count < MAX_NODES, "too many nodes");
    if (graph)
        graph->nodes[graph->count++] = kernel;
    else
        enqueue(stream_of(hStream), kernel, traced);
    return CUDA_SUCCESS;
}

/* Only as a node of a graph. */
CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream) {
    ADMIT();
    struct CUgraph_st *graph = stream_of(hStream)->capture;
    require(graph && graph->count < MAX_NODES && dstDevice && N && !uc, "a memset that is not a graph's");
    graph->nodes[graph->count++] = (struct double_kernel){.is_memory_node = true};
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode captureMode) {
    ADMIT();
    require(hStream && captureMode == CU_STREAM_CAPTURE_MODE_GLOBAL && graph_count < MAX_GRAPHS, "too many graphs");
    hStream->capture = &graphs[graph_count++];
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph) {
    ADMIT();
    *phGraph = hStream->capture;
    hStream->capture = NULL;
    return hStream->capture_spoiled ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus) {
    ADMIT();
    if (!hStream && any_capture())
        return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    *captureStatus = stream_of(hStream)->capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *wanted) {
    ADMIT();
    CUstreamCaptureMode before = mode;
    mode = *wanted;
    *wanted = before;
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiate(CUgraphExec *phGraphExec, CUgraph hGraph, unsigned long long flags) {
    ADMIT();
    *phGraphExec = (CUgraphExec)hGraph;
    return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

/* There is one callback for the launch, and every node carries its correlation id. */
CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream) {
    ADMIT();
    CUgraph graph = (CUgraph)hGraphExec;
    bool traced = announce(CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch);
    for (size_t i = 0; i < graph->count; i++) {
        graph->nodes[i].graph = (uint32_t)(graph - graphs) + 1;
        enqueue(stream_of(hStream), graph->nodes[i], traced);
    }
    return CUDA_SUCCESS;
}

/* Kernels are reported last first. The wait is as long as the work, so that a demo looks alive. */
CUresult cuCtxSynchronize(void) {
    ADMIT();
    require(mode == CU_STREAM_CAPTURE_MODE_GLOBAL, "the thread's capture mode was not put back");
    uint64_t began_ns = synchronised_ns;
    for (size_t i = 0; i < stream_count; i++)
        if (streams[i].clock_ns > synchronised_ns)
            synchronised_ns = streams[i].clock_ns;
    for (size_t i = 0; i < MAX_STREAMS; i++)
        streams[i].clock_ns = synchronised_ns;
    usleep((useconds_t)((synchronised_ns - began_ns) / 1000));
    while (queued_count)
        observer->finished(&queued[--queued_count]);
    round_number++;
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags) {
    ADMIT();
    require(Flags == CU_EVENT_DEFAULT && event_count < MAX_EVENTS, "too many events");
    *phEvent = &events[event_count++];
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent hEvent) {
    ADMIT();
    *hEvent = (struct CUevent_st){0};
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream) {
    ADMIT();
    require(hStream || !any_capture(), "the null stream was used during a capture");
    *hEvent =
        (struct CUevent_st){stream_of(hStream)->clock_ns, round_number, true, stream_of(hStream)->capture != NULL};
    return CUDA_SUCCESS;
}

/* An event that was never recorded counts as done. */
CUresult cuEventQuery(CUevent hEvent) {
    ADMIT();
    if (hEvent->captured)
        return CUDA_ERROR_CAPTURED_EVENT;
    CUresult status = unsafe_call();
    return status ? status : hEvent->recorded && hEvent->round == round_number ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *pMilliseconds, CUevent hStart, CUevent hEnd) {
    ADMIT();
    if (!hStart->recorded || !hEnd->recorded)
        return CUDA_ERROR_INVALID_HANDLE;
    CUresult status = cuEventQuery(hStart);
    *pMilliseconds = (float)((double)(int64_t)(hEnd->at_ns - hStart->at_ns) / 1e6);
    return status ? status : cuEventQuery(hEnd);
}
