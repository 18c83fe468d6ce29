/* The autoscaler pack in a toy controller. Each line of standard input is the load on one variant,
 * in requests a second. It decides on replicas, and takes it that they are there by the next line. */
#include <infermeter/autoscaler.h>

#include <math.h>

static const char USAGE[] = "Usage: autoscaler_loop < LOADS\n\n"
                            "Decides on replicas for each line of input, which is a load in requests a second.\n";

enum { REQUESTS_PER_REPLICA = 10, MAX_REPLICAS = 8 };

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], "--help") == 0) {
        fputs(USAGE, stdout);
        return EXIT_SUCCESS;
    }
    if (argc > 1) {
        fputs(USAGE, stderr);
        return 2;
    }

    infermeter *m = infermeter_open(NULL);
    infermeter_autoscaler_id autoscaler = infermeter_autoscaler(m);
    infermeter_autoscaler_variant_id variant = infermeter_autoscaler_variant(m, "llama-8b", "serving", "H100");
    infermeter_autoscaler_scaling_id up = infermeter_autoscaler_scaling(m, "llama-8b", "serving", "up", "load");
    infermeter_autoscaler_scaling_id down = infermeter_autoscaler_scaling(m, "llama-8b", "serving", "down", "load");

    int32_t current = 0;
    for (char line[256]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        char *end;
        uint64_t start = infermeter_now(m);
        double needed = ceil(strtod(line, &end) / REQUESTS_PER_REPLICA);
        if (end == line || !(needed >= 0)) {
            infermeter_autoscaler_optimize(m, &autoscaler, INFERMETER_AUTOSCALER_ERROR, 0, start, infermeter_now(m));
            puts("not a load");
            continue;
        }
        int32_t desired = (int32_t)fmin(needed, MAX_REPLICAS);
        infermeter_autoscaler_set_replicas(m, &variant, current, desired);
        if (desired != current)
            infermeter_autoscaler_scale(m, desired > current ? &up : &down);
        infermeter_autoscaler_optimize(m, &autoscaler,
                                       desired < needed ? INFERMETER_AUTOSCALER_PARTIAL : INFERMETER_AUTOSCALER_SUCCESS,
                                       1, start, infermeter_now(m));
        printf("%d -> %d replicas\n", current, desired);
        current = desired;
    }
    infermeter_close(m);
    return EXIT_SUCCESS;
}
