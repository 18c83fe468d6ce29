/* Makes the CUDA calls and brackets that arrive on standard input, in the line format of
 * harness/producer.py. The tests run it on the stand-ins, and `make gpu-check` on a real GPU.
 * Streams and lanes are passed by number, and stream 0 is the null stream. */
#define INFERMETER_NVTX
#include <infermeter/cuda.h>

#include "launching.h"

#include <sys/wait.h>

enum { STREAMS = 3, MAX_WORDS = 6 };

static infermeter *m;
static infermeter_cuda *gpu;
static infermeter_request request;
static CUstream streams[STREAMS];
static CUevent marks[2];
static CUgraphExec graph;
static const char *words[MAX_WORDS];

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
    start_cuda(words[0]);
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
    uint64_t began_ns = clock_now(), steps = 0;
    for (; clock_now() - began_ns < number(1) * 1000000; steps++)
        step();
    return (uint64_t)((double)steps * 1e12 / (double)(clock_now() - began_ns));
}

static uint64_t between_marks_ns(void) {
    float milliseconds;
    CHECK(cuEventElapsedTime(&milliseconds, marks[0], marks[1]));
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
