/* Producers for the daemon's benchmarks. Each prints a line when it has done its work, does it again
 * for each line of input, and ends with its input.
 *
 *   load groups N [COUNTERS]   changes N groups of a histogram, COUNTERS (4) counters and 2 gauges
 *   load steady RATE SECONDS   observes at that many records a second
 *   load steady_bulk RATE SECONDS   the same in bulk, which 0.1.0 lacks
 *   load burst N               observes N times without a pause
 *   load threads N RECORDS     the same from each of N threads
 *   load children N            forks N short lives, one at a time, that each change one series
 *   load models N              the same, but each is a model of its own with 4 phases and 4 lanes
 *   load phases N              records a span of each of N phases
 *   load entries N             registers N counters, each in the smallest entry that there is
 *   load crowd N               forks N producers that stay */
#include <infermeter.h>
#include <infermeter/step.h>
#if __has_include(<infermeter/bulk.h>)
#include <infermeter/bulk.h>
#endif

#include <math.h>
#include <sys/wait.h>

enum { GAUGES = 2, MAX_COUNTERS = 8, FAMILIES = 10 };

static infermeter *m;
static infermeter_histogram_id latency;
static double values[4096];
static long first, second;

static void groups(void) {
    static struct group {
        infermeter_histogram_id histogram;
        infermeter_counter_id counters[MAX_COUNTERS];
        infermeter_gauge_id gauges[GAUGES];
    } * all;
    long counters = second ? second : 4;
    bool registered = all;
    if (!registered)
        all = calloc((size_t)first, sizeof *all);
    for (long i = 0; i < first; i++) {
        char name[64], engine[24];
        const char *labels[] = {"model_name", "llama-3-8b", "engine", engine, NULL};
        for (long which = 0; !registered && which <= counters + GAUGES; which++) {
            snprintf(engine, sizeof engine, "%ld", i);
            snprintf(name, sizeof name, "bench_%ld_%s", which * FAMILIES + i % FAMILIES,
                     !which              ? "seconds"
                     : which <= counters ? "total"
                                         : "ratio");
            if (!which)
                all[i].histogram = infermeter_histogram(m, name, "Help.", labels, NULL, 0);
            else if (which <= counters)
                all[i].counters[which - 1] = infermeter_counter(m, name, "Help.", labels);
            else
                all[i].gauges[which - counters - 1] = infermeter_gauge(m, name, "Help.", labels, INFERMETER_GAUGE_LAST);
        }
        infermeter_observe(m, all[i].histogram, values[lrand48() % 4096]);
        for (long c = 0; c < counters; c++)
            infermeter_add(m, all[i].counters[c], 17);
        for (long g = 0; g < GAUGES; g++)
            infermeter_set(m, all[i].gauges[g], drand48());
    }
}

static void observe(long count) {
    for (long i = 0; i < count; i++)
        infermeter_observe(m, latency, values[i % 4096]);
}

/* A millisecond's worth at a time. After being held up it catches up at once, as a real load would. */
static void keep_up(void (*record)(long count)) {
    uint64_t start_ns = infermeter_now(m);
    for (long ms = 1; ms <= second * 1000; ms++) {
        uint64_t due_ns = start_ns + (uint64_t)ms * 1000000;
        record(first / 1000);
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                        &(struct timespec){(time_t)(due_ns / 1000000000), (long)(due_ns % 1000000000)}, NULL);
    }
}

static void steady(void) {
    keep_up(observe);
}

#ifdef INFERMETER_BULK_H
static void observe_in_bulk(long count) {
    enum { IN_A_CALL = 250 };
    for (long i = 0; i < count; i += IN_A_CALL)
        infermeter_observe_all(m, latency, values + i % (4096 - IN_A_CALL), IN_A_CALL);
}

static void steady_bulk(void) {
    keep_up(observe_in_bulk);
}
#endif

static void burst(void) {
    observe(first);
}

static pthread_barrier_t all_done;

static void *run_thread(void *unused) {
    observe(second);
    pthread_barrier_wait(&all_done);
    return unused;
}

static void threads(void) {
    pthread_t running[128];
    long count = first;
    pthread_barrier_init(&all_done, NULL, (unsigned)count);
    for (long i = 0; i < count; i++)
        pthread_create(&running[i], NULL, run_thread, NULL);
    for (long i = 0; i < count; i++)
        pthread_join(running[i], NULL);
    pthread_barrier_destroy(&all_done);
}

static void children(void) {
    for (long i = 0; i < first; i++) {
        if (fork() == 0) {
            observe(1);
            _exit(EXIT_SUCCESS);
        }
        wait(NULL);
    }
}

static void record_spans(long phases, long lanes) {
    uint64_t now_ns = infermeter_now(m);
    for (long i = 0; i < phases; i++) {
        char name[24];
        snprintf(name, sizeof name, "%ld", i);
        infermeter_phase_span(m, infermeter_phase(m, name), now_ns - 1000, now_ns);
        if (i < lanes)
            infermeter_lane_span(m, infermeter_lane(m, name), now_ns - 1000, now_ns);
    }
}

static void models(void) {
    for (long i = 0; i < first; i++) {
        if (fork() == 0) {
            char name[32];
            snprintf(name, sizeof name, "model-%ld", i);
            m = infermeter_open(name);
            record_spans(4, 4);
            infermeter_close(m);
            _exit(EXIT_SUCCESS);
        }
        wait(NULL);
    }
}

static void phases(void) {
    record_spans(first, 0);
}

static void entries(void) {
    for (long i = 0; i < first; i++) {
        char number[24];
        snprintf(number, sizeof number, "%ld", i);
        if (!infermeter_counter(m, "c", "", (const char *[]){"n", number, NULL}).ref) {
            fprintf(stderr, "load: entry %ld was refused: %s\n", i, strerror(infermeter_error(m)));
            exit(EXIT_FAILURE);
        }
    }
}

/* The parent reads to the end of the pipe, which comes when every child has recorded. They end with the input. */
static void crowd(void) {
    int recorded[2];
    char byte;
    if (pipe(recorded) != 0)
        exit(EXIT_FAILURE);
    for (long i = 0; i < first; i++) {
        if (fork() == 0) {
            observe(1);
            close(recorded[1]);
            _exit(read(STDIN_FILENO, &byte, 1) < 0);
        }
    }
    close(recorded[1]);
    if (read(recorded[0], &byte, 1) != 0)
        exit(EXIT_FAILURE);
    close(recorded[0]);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
        enum { NOTHING, A_HANDLE, A_HISTOGRAM } needs;
    } LOADS[] = {
        {"groups", groups, A_HANDLE},
        {"steady", steady, A_HISTOGRAM},
        {"burst", burst, A_HISTOGRAM},
        {"threads", threads, A_HISTOGRAM},
        {"children", children, A_HISTOGRAM},
        {"models", models, NOTHING},
        {"phases", phases, A_HANDLE},
        {"entries", entries, A_HANDLE},
        {"crowd", crowd, A_HISTOGRAM},
#ifdef INFERMETER_BULK_H
        {"steady_bulk", steady_bulk, A_HISTOGRAM},
#endif
    };
    size_t load = 0;
    while (argc > 2 && load < sizeof LOADS / sizeof *LOADS && strcmp(argv[1], LOADS[load].name) != 0)
        load++;
    if (argc < 3 || load == sizeof LOADS / sizeof *LOADS)
        return EXIT_FAILURE;
    first = strtol(argv[2], NULL, 10);
    second = argc > 3 ? strtol(argv[3], NULL, 10) : 0;
    for (size_t i = 0; i < 4096; i++)
        values[i] = 0.05 * exp(2 * (drand48() + drand48() + drand48() - 1.5));
    if (LOADS[load].needs >= A_HANDLE)
        m = infermeter_open(NULL);
    if (LOADS[load].needs >= A_HISTOGRAM)
        latency = infermeter_histogram(m, "latency_seconds", "Help.", NULL, NULL, 0);
    do {
        LOADS[load].run();
        puts("done");
        fflush(stdout);
    } while (getchar() != EOF);
    infermeter_close(m);
    return EXIT_SUCCESS;
}
