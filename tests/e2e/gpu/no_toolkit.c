/* A user of infermeter/cuda.h who has nothing from NVIDIA. It is valid C and C++. */
#include <infermeter/cuda.h>

int main(void) {
    infermeter *m = infermeter_open("m");
    infermeter_cuda *gpu = infermeter_cuda_open(m);
    infermeter_cuda_lane_id decode = infermeter_cuda_lane(gpu, "decode");
    infermeter_use_gpu(m, "GPU-00000000-0000-0000-0000-000000000000");
    errno = EDOM;
    for (int step = 0; step < 3; step++) {
        infermeter_cuda_collect(gpu);
        infermeter_cuda_begin(gpu, decode, NULL);
        infermeter_cuda_end(gpu, decode);
        infermeter_cuda_begin(NULL, decode, NULL);
        infermeter_tokens(m, 1);
    }
    bool kept_errno = errno == EDOM;
    puts(infermeter_cuda_error_text(gpu));
    infermeter_cuda_close(gpu);
    infermeter_close(m);
    return kept_errno ? EXIT_SUCCESS : EXIT_FAILURE;
}
