/* Uses infermeter/bench.h for test_bench_header.py. It is both C and C++.
 *
 *   bench_user FORMAT samples NAME SECONDS...    FORMAT is a value of infermeter_bench_format
 *   bench_user FORMAT slow|quick [WARMUPS RUNS]  the number of calls goes to standard error */
#include <infermeter/bench.h>

#include <locale.h>

static void quick(void *calls) {
    INFERMETER_BENCH_KEEP(++*(uint64_t *)calls);
}

/* Well over the length that needs no batch. */
static void slow(void *calls) {
    uint64_t end_ns = imcore_bench_clock_ns() + 10 * imcore_bench_shortest_run_ns();
    while (imcore_bench_clock_ns() < end_ns)
        continue;
    quick(calls);
}

int main(int argc, char **argv) {
    double seconds[1000] = {0};
    uint64_t calls = 0;
    infermeter_bench suite;
    infermeter_bench_init(&suite);
    if (strcmp(argv[2], "samples") == 0) {
        for (int i = 4; i < argc; i++)
            seconds[i - 4] = strtod(argv[i], NULL);
        infermeter_bench_add(&suite, argv[3], seconds, (size_t)argc - 4);
    } else {
        if (argc > 4)
            suite.warmups = strtoull(argv[3], NULL, 10), suite.runs = strtoull(argv[4], NULL, 10);
        infermeter_bench_run(&suite, argv[2], strcmp(argv[2], "slow") == 0 ? slow : quick, &calls);
        fprintf(stderr, "%ju\n", (uintmax_t)calls);
    }
    if (!setlocale(LC_NUMERIC, ""))
        return 2;
    bool printed = infermeter_bench_print(&suite, (infermeter_bench_format)strtol(argv[1], NULL, 10), stdout);
    if (!printed)
        perror("bench_user");
    infermeter_bench_free(&suite);
    return printed ? EXIT_SUCCESS : EXIT_FAILURE;
}
