// A toy engine with a prefill lane of plain launches and a decode lane that replays a captured graph.
//
//     build/infermeterd &
//     INFERMETER_LEVEL=kernel build/examples/cuda_lanes 30
//     curl -s localhost:9478/metrics | grep -E 'gpu_|energy'
#define INFERMETER_NVTX // the lanes show in Nsight too
#include <infermeter/cuda.h>
#include <infermeter/step.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>

static const char USAGE[] = "Usage: cuda_lanes [SECONDS]\n\n"
                            "Runs a toy engine on the first GPU for SECONDS (10 by default), and records its lanes.\n";

constexpr int WIDTH = 1 << 16;
constexpr int THREADS = 256;
constexpr int LAYERS = 16;
constexpr int PROMPT_TOKENS = 512;
constexpr int OUTPUT_TOKENS = 64;

static void check(cudaError_t error) {
    if (error == cudaSuccess)
        return;
    std::fprintf(stderr, "cuda_lanes: CUDA does not work here: %s\n", cudaGetErrorString(error));
    std::exit(EXIT_FAILURE);
}

__global__ void attention(float *state, int rounds) {
    float &value = state[blockIdx.x * blockDim.x + threadIdx.x];
    for (int i = 0; i < rounds; i++)
        value = __sinf(value) + 0.5F;
}

__global__ void feed_forward(float *state, int rounds) {
    float &value = state[blockIdx.x * blockDim.x + threadIdx.x];
    for (int i = 0; i < rounds; i++)
        value = value * 0.999F + 0.001F;
}

static void forward(cudaStream_t stream, float *state, int rounds) {
    for (int layer = 0; layer < LAYERS; layer++) {
        attention<<<WIDTH / THREADS, THREADS, 0, stream>>>(state, rounds);
        feed_forward<<<WIDTH / THREADS, THREADS, 0, stream>>>(state, 2 * rounds);
    }
}

static cudaGraphExec_t capture_decode(cudaStream_t stream, float *state) {
    cudaGraph_t graph;
    cudaGraphExec_t decode;
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    forward(stream, state, 2000);
    check(cudaStreamEndCapture(stream, &graph));
    check(cudaGraphInstantiate(&decode, graph, 0));
    check(cudaGraphDestroy(graph));
    return decode;
}

static bool parse_seconds(const char *text, double *seconds) {
    char *end;
    *seconds = std::strtod(text, &end);
    return end != text && !*end && *seconds >= 0;
}

int main(int argc, char **argv) {
    double seconds = 10;
    if (argc == 2 && std::strcmp(argv[1], "--help") == 0) {
        std::fputs(USAGE, stdout);
        return EXIT_SUCCESS;
    }
    if (argc > 2 || (argc > 1 && !parse_seconds(argv[1], &seconds))) {
        std::fputs(USAGE, stderr);
        return 2;
    }

    auto until = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
    cudaStream_t stream;
    float *state;
    check(cudaSetDevice(0));
    check(cudaStreamCreate(&stream));
    check(cudaMalloc(&state, WIDTH * sizeof *state));
    check(cudaMemsetAsync(state, 0, WIDTH * sizeof *state, stream));

    infermeter *m = infermeter_open("cuda-example");
    infermeter_cupti_start(m); // loads nothing until the level is `kernel`
    infermeter_cuda *gpu = infermeter_cuda_open(m);
    infermeter_cuda_lane_id prefill = infermeter_cuda_lane(gpu, "prefill");
    infermeter_cuda_lane_id decode = infermeter_cuda_lane(gpu, "decode");
    cudaGraphExec_t decode_graph = capture_decode(stream, state);

    while (std::chrono::steady_clock::now() < until) {
        infermeter_request request;
        infermeter_request_begin(m, &request, PROMPT_TOKENS, infermeter_now(m));
        infermeter_request_scheduled(m, &request, infermeter_now(m));
        for (int token = 0; token < OUTPUT_TOKENS; token++) {
            INFERMETER_STEP_SCOPE(m, PROMPT_TOKENS + token);
            infermeter_cuda_lane_id lane = token == 0 ? prefill : decode;
            infermeter_cuda_collect(gpu);
            infermeter_cuda_begin(gpu, lane, stream);
            if (token == 0)
                forward(stream, state, 20000);
            else
                check(cudaGraphLaunch(decode_graph, stream)); // the bracket goes around the launch, not the capture
            infermeter_cuda_end(gpu, lane);
            check(cudaStreamSynchronize(stream)); // the engine's own wait for its token
            infermeter_request_output(m, &request, 1, infermeter_now(m));
        }
        infermeter_request_end(m, &request, INFERMETER_LENGTH, infermeter_now(m));
    }

    infermeter_cuda_close(gpu);
    infermeter_cupti_stop();
    infermeter_close(m);
    return EXIT_SUCCESS;
}
