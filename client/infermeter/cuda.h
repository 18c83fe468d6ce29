/* Lanes timed on the GPU, at level `lanes` and above.
 *
 *     cudaSetDevice(0);
 *     infermeter_cuda *gpu = infermeter_cuda_open(m);
 *     infermeter_cuda_lane_id decode = infermeter_cuda_lane(gpu, "decode");
 *     while (serving) {
 *         infermeter_cuda_collect(gpu);
 *         infermeter_cuda_begin(gpu, decode, stream);
 *         cudaGraphLaunch(graph, stream);
 *         infermeter_cuda_end(gpu, decode);
 *     }
 *
 * A bracket records a pair of CUDA events from a fixed pool, and a later step collects the pair once
 * the GPU has passed it. Nothing here waits for the GPU, and a bracket that cannot be timed is counted.
 *
 * An infermeter_cuda serves one CUDA context and one thread at a time: open one for each. NULL is
 * always off, and so is one inherited by a forked child. The driver is found at run time, so this
 * header needs neither CUDA's headers nor its libraries. Define INFERMETER_NVTX before including it,
 * and each bracket is also an NVTX range of the same name. */
#ifndef INFERMETER_CUDA_H
#define INFERMETER_CUDA_H

#include <infermeter.h>

#include <dlfcn.h>
#ifdef INFERMETER_NVTX
#include <nvtx3/nvToolsExt.h>
#endif

/* Says that this producer's requests run on a GPU, by the UUID that nvidia-smi -L prints, so that
 * they share in its energy. infermeter_cuda_open does this for its own, and a host's only GPU needs
 * no naming. */
static inline void infermeter_use_gpu(infermeter *m, const char *uuid) {
    imcore_register(m, IMSHM_DEVICE, 0, uuid, NULL, NULL, NULL, 0);
}

/* Level `kernel`, for programs that link with -linfermeter-cupti. */
#ifdef __cplusplus
extern "C" {
#endif
/* Starts the thread that traces this process's kernels into `m` whenever its level is `kernel`.
 * Returns 0 or an errno value: EBUSY if tracing has started already, as it has when injected. */
int infermeter_cupti_start(infermeter *m);
/* Records what the GPU has finished, and ends that thread. Exit does this too, but that is too late
 * for a handle that has been closed. */
void infermeter_cupti_stop(void);
#ifdef __cplusplus
}
#endif

enum { INFERMETER_CUDA_PAIRS = 256, INFERMETER_CUDA_LANES = 32, INFERMETER_CUDA_NAME_BYTES = 128 };

/* clang-format off */
typedef struct { uint32_t number; } infermeter_cuda_lane_id;
/* clang-format on */

/* What cudaStream_t and CUstream point to, and the same for events. */
struct CUstream_st;
struct CUevent_st;

/* The driver's own numbers, which tests/harness/doubles/cuda.c holds against cuda.h. */
enum { IMCUDA_NOT_READY = 600, IMCUDA_CAPTURE_IMPLICIT = 906, IMCUDA_MODE_RELAXED = 2, IMCUDA_PER_THREAD_STREAM = 2 };
enum { IMCUDA_ABI = 0x49430001, IMCUDA_NO_DRIVER = 1, IMCUDA_NO_CONTEXT, IMCUDA_NO_EVENTS, IMCUDA_BAD_LANE };
enum { IMCUDA_UUID_BYTES = 48 };

struct imcuda_driver {
    int (*current_device)(int *device);
    int (*device_uuid)(unsigned char *bytes, int device);
    int (*create)(struct CUevent_st **event, unsigned flags);
    int (*destroy)(struct CUevent_st *event);
    int (*record)(struct CUevent_st *event, struct CUstream_st *stream);
    int (*query)(struct CUevent_st *event);
    int (*elapsed)(float *milliseconds, struct CUevent_st *start, struct CUevent_st *end);
    int (*is_capturing)(struct CUstream_st *stream, int *status);
    int (*exchange_capture_mode)(int *mode);
};

struct imcuda_pair {
    struct CUevent_st *start;
    struct CUevent_st *end;
    struct CUstream_st *stream;
    uint64_t lane_ref;
    uint64_t began_ns; /* this and ended_ns are on the host's clock */
    uint64_t ended_ns;
};

struct imcuda_lane {
    uint64_t ref;
    uint64_t nvtx_range;
    uint64_t opened;          /* its place in the order of begins, or 0 while it is closed */
    struct imcuda_pair *pair; /* NULL unless it is open and being timed */
    uint32_t traced_as;       /* the CUPTI library's number for it */
    bool has_range;
    char name[INFERMETER_CUDA_NAME_BYTES];
};

/* The fields are the client's own. The kernel zeroes them in a forked child, where CUDA cannot work. */
typedef struct infermeter_cuda {
    uint32_t abi;
    uint32_t problem;
    uint32_t lane_count;
    uint32_t free_count;
    uint32_t pending_count;
    bool has_events;
    infermeter *m;
    uint64_t begins;
    struct imcuda_driver driver;
    uint32_t (*tracer_lane)(const char *name); /* these two are NULL without the CUPTI library */
    void (*tracer_enter)(uint32_t lane);
    struct imcuda_pair last; /* the latest collected, and where its span ended */
    uint64_t last_end_ns;
    struct imcuda_pair pairs[INFERMETER_CUDA_PAIRS];
    struct imcuda_pair *free[INFERMETER_CUDA_PAIRS];
    struct imcuda_pair *pending[INFERMETER_CUDA_PAIRS];
    struct imcuda_lane lanes[INFERMETER_CUDA_LANES];
} infermeter_cuda;

static_assert(offsetof(infermeter_cuda, pairs) == 184 && sizeof(infermeter_cuda) == 21944, "ABI");

#define IMCUDA_USABLE(gpu) ((gpu) && (gpu)->abi == IMCUDA_ABI)

/* Stores a function's address at `slot`. Its newest version is named last. */
static inline bool imcuda_find(void *library, void *slot, const char *name, const char *newer_name) {
    void *address = newer_name ? dlsym(library, newer_name) : NULL;
    if (!address)
        address = dlsym(library, name);
    memcpy(slot, &address, sizeof address);
    return address != NULL;
}

IMCORE_COLD bool imcuda_load_driver(struct imcuda_driver *driver) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    return library && imcuda_find(library, &driver->current_device, "cuCtxGetDevice", NULL) &&
           imcuda_find(library, &driver->device_uuid, "cuDeviceGetUuid", "cuDeviceGetUuid_v2") &&
           imcuda_find(library, &driver->create, "cuEventCreate", NULL) &&
           imcuda_find(library, &driver->destroy, "cuEventDestroy_v2", NULL) &&
           imcuda_find(library, &driver->record, "cuEventRecord", NULL) &&
           imcuda_find(library, &driver->query, "cuEventQuery", NULL) &&
           imcuda_find(library, &driver->elapsed, "cuEventElapsedTime", "cuEventElapsedTime_v2") &&
           imcuda_find(library, &driver->is_capturing, "cuStreamIsCapturing", NULL) &&
           imcuda_find(library, &driver->exchange_capture_mode, "cuThreadExchangeStreamCaptureMode", NULL);
}

/* Linked or injected, the CUPTI library is in the process by now, and answers to its soname. */
IMCORE_COLD void imcuda_find_tracer(infermeter_cuda *gpu) {
    void *library = dlopen("libinfermeter-cupti.so", RTLD_NOW | RTLD_NOLOAD);
    bool found = library && imcuda_find(library, &gpu->tracer_lane, "imcupti_lane", NULL);
    if (found)
        imcuda_find(library, &gpu->tracer_enter, "imcupti_enter", NULL);
    dlerror(); /* the host is not to find our failures there */
}

/* Writes a device's UUID as nvidia-smi does. We go by UUID, as CUDA and NVML number devices differently. */
IMCORE_COLD bool imcuda_device_uuid(const struct imcuda_driver *driver, int device, char text[IMCUDA_UUID_BYTES]) {
    unsigned char bytes[16];
    if (driver->device_uuid(bytes, device))
        return false;
    char *end = text + snprintf(text, 4, "GPU");
    for (int i = 0; i < 16; i++)
        end += snprintf(end, 4, i <= 10 && i % 2 == 0 && i != 2 ? "-%02x" : "%02x", bytes[i]);
    return true;
}

/* Names the GPU of this thread's context. Returns 0, or what went wrong. */
IMCORE_COLD uint32_t imcuda_name_device(infermeter *m, struct imcuda_driver *driver) {
    int device = 0;
    char uuid[IMCUDA_UUID_BYTES];
    if (!imcuda_load_driver(driver))
        return IMCUDA_NO_DRIVER;
    if (driver->current_device(&device))
        return IMCUDA_NO_CONTEXT;
    if (imcuda_device_uuid(driver, device, uuid))
        infermeter_use_gpu(m, uuid);
    return 0;
}

/* Returns 0, or what went wrong. */
IMCORE_COLD uint32_t imcuda_prepare(infermeter_cuda *gpu) {
    uint32_t problem = imcuda_name_device(gpu->m, &gpu->driver);
    if (problem)
        return problem;
    for (struct imcuda_pair *pair = gpu->pairs; gpu->free_count < INFERMETER_CUDA_PAIRS; pair++) {
        int status = gpu->driver.create(&pair->start, 0);
        if (!status)
            status = gpu->driver.create(&pair->end, 0);
        if (status)
            return IMCUDA_NO_EVENTS;
        gpu->free[gpu->free_count++] = pair;
    }
    return 0;
}

/* Call it with the CUDA context current, as it is after cudaSetDevice. It makes its events at any
 * level, so that the level can be raised later. The result needs no check. */
IMCORE_COLD infermeter_cuda *infermeter_cuda_open(infermeter *m) {
    int host_error = errno;
    void *memory = IMCORE_USABLE(m) ? imcore_map_private(NULL, sizeof(infermeter_cuda), PROT_READ | PROT_WRITE) : NULL;
    infermeter_cuda *gpu = (infermeter_cuda *)memory;
    if (gpu) {
        madvise(gpu, sizeof *gpu, IMCORE_WIPEONFORK);
        gpu->abi = IMCUDA_ABI;
        gpu->m = m;
        gpu->problem = imcuda_prepare(gpu);
        gpu->has_events = !gpu->problem;
        imcuda_find_tracer(gpu);
    }
    errno = host_error;
    return gpu;
}

/* The latest thing that went wrong in opening or registering, or NULL if nothing has. */
static inline const char *infermeter_cuda_error_text(const infermeter_cuda *gpu) {
    const char *texts[] = {NULL, "there is no CUDA driver: libcuda.so.1 cannot be loaded",
                           "no CUDA context is current: call cudaSetDevice before infermeter_cuda_open",
                           "the CUDA driver refused to create events",
                           "a lane's name is NULL or over 127 bytes, or there are over 32 lanes"};
    return IMCUDA_USABLE(gpu) ? texts[gpu->problem] : "the handle is NULL, of another ABI, or from before a fork";
}

/* Registers a lane. It is the same series as infermeter_lane gives for that name. */
IMCORE_COLD infermeter_cuda_lane_id infermeter_cuda_lane(infermeter_cuda *gpu, const char *name) {
    infermeter_cuda_lane_id id = {0};
    if (!IMCUDA_USABLE(gpu))
        return id;
    uint32_t i = 0;
    while (name && i < gpu->lane_count && strcmp(gpu->lanes[i].name, name) != 0)
        i++;
    if (!name || strlen(name) >= INFERMETER_CUDA_NAME_BYTES || i == INFERMETER_CUDA_LANES) {
        gpu->problem = IMCUDA_BAD_LANE;
        infermeter_lane(gpu->m, NULL); /* so that the daemon counts the refusal */
        return id;
    }
    if (i == gpu->lane_count) {
        struct imcuda_lane *lane = &gpu->lanes[gpu->lane_count++];
        memcpy(lane->name, name, strlen(name) + 1);
        lane->ref = infermeter_lane(gpu->m, name).ref;
        lane->traced_as = gpu->tracer_enter ? gpu->tracer_lane(name) : 0;
    }
    id.number = i + 1;
    return id;
}

static inline void imcuda_count(infermeter_cuda *gpu, enum imshm_tally what) {
    struct imshm_header *header = imcore_active(gpu->m);
    if (header)
        IMCORE_TALLY(header, what, 1);
}

/* Events give a length and no time of day. For the timeline, a span is put where it most likely was:
 * not before its begin, nor before the end of the bracket ahead of it on the stream, nor in the future. */
static inline void imcuda_emit(infermeter_cuda *gpu, const struct imcuda_pair *pair, float milliseconds) {
    uint64_t now_ns = infermeter_now(gpu->m);
    uint64_t start_ns = pair->began_ns;
    double length = (double)milliseconds * 1e6;
    if (!IMSHM_AMOUNT_IS_VALID(imshm_bits(length)) || length >= (double)now_ns) {
        imcuda_count(gpu, IMSHM_INVALID_GPU_TIME);
        return;
    }
    uint64_t length_ns = (uint64_t)length;
    if (gpu->last.stream == pair->stream && gpu->last.ended_ns <= start_ns && gpu->last_end_ns > start_ns)
        start_ns = gpu->last_end_ns;
    if (start_ns > now_ns - length_ns)
        start_ns = now_ns - length_ns;
    gpu->last = *pair;
    gpu->last_end_ns = start_ns + length_ns;
    imcore_span(gpu->m, pair->lane_ref, start_ns, start_ns + length_ns);
}

/* Returns false while the GPU has not got that far. */
static inline bool imcuda_finish(infermeter_cuda *gpu, struct imcuda_pair *pair) {
    float milliseconds = 0;
    int status = gpu->driver.query(pair->end);
    if (!status)
        status = gpu->driver.elapsed(&milliseconds, pair->start, pair->end);
    if (status == IMCUDA_NOT_READY)
        return false;
    if (status)
        imcuda_count(gpu, IMSHM_DROPPED_GPU_CALL_FAILED);
    else
        imcuda_emit(gpu, pair, milliseconds);
    gpu->free[gpu->free_count++] = pair;
    return true;
}

static inline void imcuda_finish_pending(infermeter_cuda *gpu) {
    const struct imcuda_pair *unfinished = NULL;
    uint32_t still_pending = 0;
    for (uint32_t i = 0; i < gpu->pending_count; i++) {
        struct imcuda_pair *pair = gpu->pending[i];
        /* A stream runs in order, so there is no need to ask about what is behind an unfinished pair. */
        bool behind = unfinished && unfinished->stream == pair->stream;
        bool finished = !behind && imcuda_finish(gpu, pair);
        if (finished)
            continue;
        unfinished = pair;
        gpu->pending[still_pending++] = pair;
    }
    gpu->pending_count = still_pending;
}

/* Records the brackets that the GPU has finished. Call it at the start of each step. */
static inline void infermeter_cuda_collect(infermeter_cuda *gpu) {
    if (!IMCUDA_USABLE(gpu) || !gpu->pending_count)
        return;
    int host_error = errno;
    /* In the default mode, asking about any event would spoil a capture on any thread. */
    int mode = IMCUDA_MODE_RELAXED;
    int status = gpu->driver.exchange_capture_mode(&mode);
    if (!status) {
        imcuda_finish_pending(gpu);
        gpu->driver.exchange_capture_mode(&mode);
    }
    errno = host_error;
}

/* Records an event, or counts why not and frees its pair. An event recorded into a graph could never
 * be asked about. */
static inline bool imcuda_record(infermeter_cuda *gpu, struct imcuda_pair *pair, struct CUevent_st *event) {
    int host_error = errno;
    int capturing = 0;
    int status = gpu->driver.is_capturing(pair->stream, &capturing);
    if (status == IMCUDA_CAPTURE_IMPLICIT)
        capturing = 1;
    if (!status && !capturing)
        status = gpu->driver.record(event, pair->stream);
    errno = host_error;
    if (!status && !capturing)
        return true;
    imcuda_count(gpu, capturing ? IMSHM_DROPPED_GPU_CAPTURING : IMSHM_DROPPED_GPU_CALL_FAILED);
    gpu->free[gpu->free_count++] = pair;
    return false;
}

/* Tells the CUPTI library which open lane began last, as this thread's launches now belong to it. */
static inline void imcuda_tell_tracer(const infermeter_cuda *gpu) {
    const struct imcuda_lane *innermost = &gpu->lanes[0];
    if (!gpu->tracer_enter)
        return;
    for (uint32_t i = 1; i < gpu->lane_count; i++)
        if (gpu->lanes[i].opened > innermost->opened)
            innermost = &gpu->lanes[i];
    gpu->tracer_enter(innermost->opened ? innermost->traced_as : 0);
}

static inline void imcuda_close_lane(infermeter_cuda *gpu, struct imcuda_lane *lane) {
#ifdef INFERMETER_NVTX
    if (lane->has_range)
        nvtxRangeEnd(lane->nvtx_range);
#endif
    lane->has_range = false;
    lane->pair = NULL;
    lane->opened = 0;
    imcuda_tell_tracer(gpu);
}

static inline struct imcuda_pair *imcuda_start_pair(infermeter_cuda *gpu, uint64_t ref, struct CUstream_st *stream) {
    if (!gpu->free_count)
        infermeter_cuda_collect(gpu);
    if (!gpu->has_events || !gpu->free_count) {
        imcuda_count(gpu, gpu->has_events ? IMSHM_DROPPED_GPU_POOL_EMPTY : IMSHM_DROPPED_GPU_CALL_FAILED);
        return NULL;
    }
#if defined(CUDA_API_PER_THREAD_DEFAULT_STREAM) || defined(__CUDA_API_PER_THREAD_DEFAULT_STREAM)
    if (!stream)
        stream = (struct CUstream_st *)(uintptr_t)IMCUDA_PER_THREAD_STREAM;
#endif
    struct imcuda_pair *pair = gpu->free[--gpu->free_count];
    pair->stream = stream;
    pair->lane_ref = ref;
    pair->began_ns = imcore_clock_ns(CLOCK_MONOTONIC);
    return imcuda_record(gpu, pair, pair->start) ? pair : NULL;
}

static inline struct imcuda_lane *imcuda_lane_of(infermeter_cuda *gpu, infermeter_cuda_lane_id id) {
    if (!IMCUDA_USABLE(gpu) || !id.number)
        return NULL;
    if (id.number <= gpu->lane_count)
        return &gpu->lanes[id.number - 1];
    imcuda_count(gpu, IMSHM_INVALID_HANDLE);
    return NULL;
}

/* Opens a lane on a stream. Different lanes may nest or overlap. Around a graph, bracket its launch:
 * a bracket on a capturing stream is skipped. */
static inline void infermeter_cuda_begin(infermeter_cuda *gpu, infermeter_cuda_lane_id id, struct CUstream_st *stream) {
    struct imcuda_lane *lane = imcuda_lane_of(gpu, id);
    if (!lane)
        return;
    if (lane->opened) {
        imcuda_count(gpu, IMSHM_INVALID_BRACKET);
        if (lane->pair)
            gpu->free[gpu->free_count++] = lane->pair;
        imcuda_close_lane(gpu, lane);
    }
    /* Noted at every level, so that a bracket is balanced even if the level changes inside it. */
    gpu->begins++;
    lane->opened = gpu->begins;
    infermeter_level level = infermeter_get_level(gpu->m);
    if (level == INFERMETER_LEVEL_OFF)
        return;
    imcuda_tell_tracer(gpu);
#ifdef INFERMETER_NVTX
    lane->nvtx_range = nvtxRangeStartA(lane->name);
    lane->has_range = true;
#endif
    if (level >= INFERMETER_LEVEL_LANES)
        lane->pair = imcuda_start_pair(gpu, lane->ref, stream);
}

/* Closes the lane, on the stream that it was opened on. */
static inline void infermeter_cuda_end(infermeter_cuda *gpu, infermeter_cuda_lane_id id) {
    struct imcuda_lane *lane = imcuda_lane_of(gpu, id);
    if (!lane)
        return;
    if (!lane->opened)
        imcuda_count(gpu, IMSHM_INVALID_BRACKET);
    bool recorded = lane->pair && imcuda_record(gpu, lane->pair, lane->pair->end);
    if (recorded) {
        lane->pair->ended_ns = imcore_clock_ns(CLOCK_MONOTONIC);
        gpu->pending[gpu->pending_count++] = lane->pair;
    }
    imcuda_close_lane(gpu, lane);
}

/* Collects once more, counts what is unfinished, and frees `gpu`. Call it while the context lives, and
 * before infermeter_close. Synchronise first to lose nothing. */
IMCORE_COLD void infermeter_cuda_close(infermeter_cuda *gpu) {
    if (!IMCUDA_USABLE(gpu))
        return;
    int host_error = errno;
    infermeter_cuda_collect(gpu);
    for (uint32_t i = 0; i < gpu->pending_count; i++)
        imcuda_count(gpu, IMSHM_DROPPED_GPU_CALL_FAILED);
    for (uint32_t i = 0; i < gpu->lane_count; i++) {
        if (gpu->lanes[i].opened)
            imcuda_count(gpu, IMSHM_INVALID_BRACKET);
        imcuda_close_lane(gpu, &gpu->lanes[i]);
    }
    for (uint32_t i = 0; i < INFERMETER_CUDA_PAIRS; i++) {
        if (gpu->pairs[i].start)
            gpu->driver.destroy(gpu->pairs[i].start);
        if (gpu->pairs[i].end)
            gpu->driver.destroy(gpu->pairs[i].end);
    }
    munmap(gpu, sizeof *gpu);
    errno = host_error;
}

#endif
