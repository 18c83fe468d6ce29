/* Makes the CUDA calls and brackets that arrive on standard input, in the line format of
 * harness/producer.py. The tests run it on the stand-ins, and `make gpu-check` on a real GPU.
 * Streams and lanes are passed by number, and stream 0 is the null stream. */
#define INFERMETER_NVTX
#include <infermeter/cuda.h>

#include "launching.h"

#include <sys/wait.h>

enum { SCRATCH_BYTES = 256, STREAMS = 3, MAX_WORDS = 6 };

static infermeter *m;
static infermeter_cuda *gpu;
static infermeter_request request;
static CUstream streams[STREAMS];
static CUevent marks[2];
static CUgraphExec graph;
static const char *words[MAX_WORDS];
static char *module_path;
static CUdeviceptr scratch;
static uint64_t longest_step_ns; /* of the latest run */

static uint64_t number(size_t i) {
    return words[i] ? strtoull(words[i], NULL, 10) : 0;
}
static CUstream stream(size_t i) {
    return streams[number(i) % STREAMS];
}
static infermeter_cuda_lane_id lane(size_t i) {
    return (infermeter_cuda_lane_id){(uint32_t)number(i)};
}
static uint64_t clock_now(void) {
    return imcore_clock_ns(CLOCK_MONOTONIC);
}

static void start(void) {
    module_path = strdup(words[0]);
    start_cuda(module_path);
    CHECK(cuMemAlloc(&scratch, SCRATCH_BYTES));
    for (size_t i = 1; i < STREAMS; i++)
        CHECK(cuStreamCreate(&streams[i], CU_STREAM_DEFAULT));
    for (size_t i = 0; i < 2; i++)
        CHECK(cuEventCreate(&marks[i], CU_EVENT_DEFAULT));
    gpu = infermeter_cuda_open(m);
}

/* LANE STREAM NANOSECONDS: one kernel in a bracket. */
static void bracket(void) {
    infermeter_cuda_begin(gpu, lane(0), stream(1));
    launch(stream(1), ATTENTION, number(2));
    infermeter_cuda_end(gpu, lane(0));
}

/* LANE: one step of a decode loop. */
static void step(void) {
    infermeter_cuda_collect(gpu);
    infermeter_cuda_begin(gpu, lane(0), streams[1]);
    CHECK(cuGraphLaunch(graph, streams[1]));
    infermeter_cuda_end(gpu, lane(0));
    CHECK(cuCtxSynchronize());
    infermeter_tokens(m, 1);
}

/* LANE MILLISECONDS: steps for that long, and gives steps per thousand seconds. */
static uint64_t run_for(void) {
    uint64_t began_ns = clock_now();
    uint64_t ended_ns = began_ns;
    uint64_t steps = 0;
    longest_step_ns = 0;
    do {
        uint64_t step_began_ns = ended_ns;
        step();
        steps++;
        ended_ns = clock_now();
        if (ended_ns - step_began_ns > longest_step_ns)
            longest_step_ns = ended_ns - step_began_ns;
    } while (ended_ns - began_ns < number(1) * 1000000);
    return (uint64_t)((double)steps * 1e12 / (double)(ended_ns - began_ns));
}

/* NANOSECONDS: one kernel on each of two GPUs at once. */
static void launch_on_two_gpus(void) {
    static CUcontext contexts[2];
    static CUmodule modules[2];
    static CUstream own_streams[2];
    for (int device = 1; device >= 0 && !contexts[0]; device--) {
        CHECK(cuDevicePrimaryCtxRetain(&contexts[device], device));
        CHECK(cuCtxSetCurrent(contexts[device]));
        CHECK(cuModuleLoad(&modules[device], module_path));
        CHECK(cuStreamCreate(&own_streams[device], CU_STREAM_DEFAULT));
    }
    for (int device = 1; device >= 0; device--) {
        CHECK(cuCtxSetCurrent(contexts[device]));
        module = modules[device];
        launch(own_streams[device], ATTENTION, number(0));
    }
    for (int device = 1; device >= 0; device--) {
        CHECK(cuCtxSetCurrent(contexts[device]));
        CHECK(cuCtxSynchronize());
    }
}

static uint64_t free_gpu_bytes(void) {
    size_t free_bytes;
    size_t total_bytes;
    CHECK(cuMemGetInfo(&free_bytes, &total_bytes));
    return free_bytes;
}

/* HABITS starts a profile with the stand-in for PyTorch's profiler. None stops it, and gives its kernels. */
static uint64_t profile(void) {
    void *library = dlopen("libkineto.so", RTLD_NOW);
    void (*start_profile)(unsigned habits);
    unsigned (*stop_profile)(void);
    if (!library || !imcuda_find(library, &start_profile, "kineto_start", NULL) ||
        !imcuda_find(library, &stop_profile, "kineto_stop", NULL))
        abort();
    if (!words[0])
        return stop_profile();
    start_profile((unsigned)number(0));
    return 0;
}

static uint64_t between_marks_ns(void) {
    float milliseconds;
    /* Not by the header's name for it, which a driver before CUDA 12.8 lacks. */
    CHECK((CUresult)gpu->driver.elapsed(&milliseconds, marks[0], marks[1]));
    return (uint64_t)(milliseconds * 1e6);
}

/* The child uses what it inherited and exits in the ordinary way. Gives its wait status. */
static uint64_t fork_and_wait(void) {
    int status = 0;
    pid_t child = fork();
    if (!child) {
        alarm(20);
        infermeter_cuda_begin(gpu, lane(0), NULL);
        infermeter_cuda_end(gpu, lane(0));
        infermeter_cuda_collect(gpu);
        infermeter_cuda_close(gpu);
        infermeter_cupti_stop();
        exit(EXIT_SUCCESS);
    }
    return waitpid(child, &status, 0) == child ? (uint64_t)status : UINT64_MAX;
}

static void begin_request(void) {
    infermeter_request_begin(m, &request, 1, infermeter_now(m));
    infermeter_request_scheduled(m, &request, infermeter_now(m));
}

#define ON(call, action)           \
    if (strcmp(name, call) == 0) { \
        action;                    \
        return answer;             \
    }

static uint64_t obey(const char *name) {
    uint64_t answer = 0;
    ON("open", m = infermeter_open(words[0]))
    ON("start", start())
    ON("trace", answer = (uint64_t)infermeter_cupti_start(m))
    ON("untrace", infermeter_cupti_stop())
    ON("lane", answer = infermeter_cuda_lane(gpu, words[0]).number)
    ON("begin", infermeter_cuda_begin(gpu, lane(0), stream(1)))
    ON("end", infermeter_cuda_end(gpu, lane(0)))
    ON("bracket", bracket())
    ON("collect", infermeter_cuda_collect(gpu))
    ON("close_cuda", infermeter_cuda_close(gpu))
    ON("launch", launch(stream(0), words[1], number(2)))
    ON("synchronize", CHECK(cuCtxSynchronize()))
    ON("capture", CHECK(cuStreamBeginCapture(streams[1], CU_STREAM_CAPTURE_MODE_GLOBAL)))
    ON("finish_capture", graph = finish_capture(streams[1]))
    ON("step", step())
    ON("run_for", answer = run_for())
    ON("longest_step", answer = longest_step_ns)
    ON("memory_node", CHECK(cuMemsetD8Async(scratch, 0, SCRATCH_BYTES, streams[1])))
    ON("free_gpu_bytes", answer = free_gpu_bytes())
    ON("launch_on_two_gpus", launch_on_two_gpus())
    ON("profile", answer = profile())
    ON("mark", CHECK(cuEventRecord(marks[number(0) % 2], streams[1])))
    ON("between_marks", answer = between_marks_ns())
    ON("begin_request", begin_request())
    ON("end_request", infermeter_request_end(m, &request, INFERMETER_COMPLETED, infermeter_now(m)))
    ON("fork", answer = fork_and_wait())
    fprintf(stderr, "cuda_driver: no call is named %s\n", name);
    exit(EXIT_FAILURE);
}

int main(void) {
    for (char line[2048]; fgets(line, sizeof line, stdin);) {
        char *rest = line;
        uint64_t answer = 0;
        line[strcspn(line, "\n")] = '\0';
        unsigned long times = strtoul(strsep(&rest, "\t"), NULL, 10);
        const char *name = strsep(&rest, "\t");
        for (size_t i = 0; i < MAX_WORDS; i++)
            words[i] = strsep(&rest, "\t");
        while (name && times--)
            answer = obey(name);
        printf("%lu\n", answer);
        fflush(stdout);
    }
    return EXIT_SUCCESS;
}
