/* What the test programs need of the CUDA driver API, real or stand-in. Any failure ends the program. */
#pragma once

#include <cuda.h>

#include <stdio.h>
#include <stdlib.h>

#define CHECK(call)                                                                    \
    do {                                                                               \
        CUresult result = call;                                                        \
        if (result)                                                                    \
            fprintf(stderr, "%s: CUDA error %d\n", #call, result), exit(EXIT_FAILURE); \
    } while (0)

/* kernels.ptx has these. */
#define ATTENTION "_Z9attentiony"
#define FEED_FORWARD "_Z12feed_forwardy"
#define SAMPLE "_Z6sampley"

static CUmodule module;

static inline void start_cuda(const char *module_path) {
    CUcontext context;
    CHECK(cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuModuleLoad(&module, module_path));
}

static inline void launch(CUstream stream, const char *kernel, unsigned long long ns) {
    CUfunction function;
    CHECK(cuModuleGetFunction(&function, module, kernel));
    CHECK(cuLaunchKernel(function, 132, 1, 1, 128, 1, 1, 0, stream, (void *[]){&ns}, NULL));
}

static inline CUgraphExec finish_capture(CUstream stream) {
    CUgraph graph;
    CUgraphExec runnable;
    CHECK(cuStreamEndCapture(stream, &graph));
    CHECK(cuGraphInstantiate(&runnable, graph, 0));
    return runnable;
}
