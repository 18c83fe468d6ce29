/* Records fixed kernel totals for the model "m" as the CUPTI library would, for the views that show them. */
#include <infermeter.h>

static void add(infermeter *m, const char *name, const char *const *labels, double amount) {
    infermeter_counter_id counter = {imcore_register(m, IMSHM_COUNTER | IMSHM_BUILTIN, 0, name, NULL, labels, NULL, 0)};
    infermeter_add(m, counter, amount);
}

static void add_kernel(infermeter *m, const char *kernel, double seconds) {
    const char *labels[] = {"lane", "decode", "kernel", kernel, NULL};
    add(m, "infermeter_gpu_kernel_seconds_total", labels, seconds);
    add(m, "infermeter_gpu_kernel_launches_total", labels, 1000);
}

int main(void) {
    infermeter *m = infermeter_open("m");
    add(m, "infermeter_gpu_sampled_seconds_total", NULL, 2);
    add(m, "infermeter_gpu_lane_busy_seconds_total", (const char *[]){"lane", "decode", NULL}, 1);
    add_kernel(m, "norm", 0.25);
    add_kernel(m, "gemm<half>", 0.75);
    infermeter_close(m);
    return EXIT_SUCCESS;
}
