/* Things that a host may do while it records. The first argument picks one; each counts what it
 * attempted in the counter `events` and the histogram `samples`. */
#include "require.h"

#include <infermeter.h>

#include <dlfcn.h>
#include <sys/time.h>
#include <sys/wait.h>

static infermeter *m;
static infermeter_counter_id events;
static infermeter_histogram_id samples;
static char **args;

static long number(int i) {
    return strtol(args[i], NULL, 10);
}

static void open_metrics(void) {
    m = infermeter_open("m");
    events = infermeter_counter(m, "events", NULL, NULL);
    samples = infermeter_histogram(m, "samples", NULL, NULL, NULL, 0);
}

static void record(long times) {
    for (; times > 0; times--) {
        infermeter_add(m, events, 1);
        infermeter_observe(m, samples, 1);
    }
}

static void wait_for(pid_t child) {
    int status;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

/* Says that it has got this far, and waits until the test closes our input. */
static void linger(void) {
    char byte;
    REQUIRE(write(STDOUT_FILENO, "ready\n", 6) == 6);
    while (read(STDIN_FILENO, &byte, 1) > 0)
        continue;
}

static pthread_barrier_t together;

static void *record_together(void *times) {
    record(1);
    pthread_barrier_wait(&together);
    record(*(long *)times - 1);
    return NULL;
}

/* WAVES THREADS RECORDS */
static void threads(void) {
    static pthread_t running[512];
    long times = number(2);
    pthread_barrier_init(&together, NULL, (unsigned)number(1));
    for (long wave = 0; wave < number(0); wave++) {
        for (long i = 0; i < number(1); i++)
            REQUIRE(pthread_create(&running[i], NULL, record_together, &times) == 0);
        for (long i = 0; i < number(1); i++)
            pthread_join(running[i], NULL);
    }
    linger();
}

/* CHILDREN fork|raw: a raw clone runs no atfork handlers. */
static void forks(void) {
    infermeter_request open_in_parent;
    infermeter_gauge_id gauge = infermeter_gauge(m, "gauge", NULL, NULL, INFERMETER_GAUGE_SUM);
    infermeter_request_begin(m, &open_in_parent, 1, infermeter_now(m));
    infermeter_set(m, gauge, 7);
    record(10);
    for (long i = 0; i < number(0); i++) {
        pid_t child = strcmp(args[1], "raw") == 0 ? (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) : fork();
        if (child == 0) {
            record(1);
            infermeter_request_end(m, &open_in_parent, INFERMETER_ERROR, infermeter_now(m));
            _exit(infermeter_error(m));
        }
        wait_for(child);
    }
    infermeter_request_end(m, &open_in_parent, INFERMETER_COMPLETED, infermeter_now(m));
    linger();
}

static void *register_for_ever(void *unused) {
    for (unsigned i = 0;; i++) {
        char name[32];
        snprintf(name, sizeof name, "%u", i % 500);
        infermeter_counter(m, "churn", NULL, (const char *[]){"n", name, NULL});
    }
    return unused;
}

/* CHILDREN: most are forked while another thread holds the registration lock. */
static void forks_while_registering(void) {
    pthread_t registrar;
    REQUIRE(pthread_create(&registrar, NULL, register_for_ever, NULL) == 0);
    for (long i = 0; i < number(0); i++) {
        pid_t child = fork();
        if (child == 0) {
            infermeter_add(m, infermeter_counter(m, "events", NULL, NULL), 1);
            _exit(EXIT_SUCCESS);
        }
        wait_for(child);
    }
}

/* The parent's gauge must go with it, though the child lives on with everything that it inherited. */
static void daemonise(void) {
    infermeter_set(m, infermeter_gauge(m, "gauge", NULL, NULL, INFERMETER_GAUGE_SUM), 7);
    record(2);
    if (fork() != 0)
        _exit(EXIT_SUCCESS);
    setsid();
    record(3);
    for (int fd = 3; fd < 1024; fd++)
        close(fd);
    record(4);
    linger();
}

static void *record_in_library(void *path) {
    void *library = dlopen(path, RTLD_NOW);
    void (*plugin_record)(infermeter *);
    REQUIRE(library);
    *(void **)&plugin_record = dlsym(library, "plugin_record");
    plugin_record(m);
    REQUIRE(dlclose(library) == 0 && !dlopen(path, RTLD_NOW | RTLD_NOLOAD));
    return NULL;
}

/* LIBRARY: the thread that recorded ends after the code that it ran has gone. */
static void unload(void) {
    for (int i = 0; i < 3; i++) {
        pthread_t thread;
        REQUIRE(pthread_create(&thread, NULL, record_in_library, args[0]) == 0);
        pthread_join(thread, NULL);
        record(1);
    }
}

static volatile sig_atomic_t handled;

static void record_in_handler(int signal_number) {
    (void)signal_number;
    record(1);
    handled++;
}

/* SIGNALS: prints how many times it recorded. */
static void signals(void) {
    long attempts = 1, wanted = number(0);
    record(1);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = record_in_handler}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 50}, {0, 50}}, NULL);
    for (; handled < wanted; attempts++)
        record(1);
    signal(SIGALRM, SIG_IGN);
    printf("%ld\n", attempts + handled);
}

static void *record_until_off(void *handle) {
    infermeter_gauge_id gauge = infermeter_gauge(handle, "gauge", NULL, NULL, INFERMETER_GAUGE_SUM);
    infermeter_counter_id counter = infermeter_counter(handle, "racing", NULL, NULL);
    pthread_barrier_wait(&together);
    while (infermeter_enabled(handle)) {
        infermeter_add(handle, counter, 1);
        infermeter_set(handle, gauge, 1);
    }
    return NULL;
}

/* TIMES: opens and closes handles that two other threads are using. */
static void close_under_threads(void) {
    pthread_barrier_init(&together, NULL, 3);
    for (long i = 0; i < number(0); i++) {
        infermeter *handle = infermeter_open("closing");
        pthread_t running[2];
        for (int t = 0; t < 2; t++)
            REQUIRE(pthread_create(&running[t], NULL, record_until_off, handle) == 0);
        pthread_barrier_wait(&together);
        infermeter_add(handle, infermeter_counter(handle, "events", NULL, NULL), 1);
        infermeter_close(handle);
        infermeter_close(handle);
        for (int t = 0; t < 2; t++)
            pthread_join(running[t], NULL);
        REQUIRE(infermeter_counter(handle, "late", NULL, NULL).ref == 0);
    }
    linger();
}

/* POSITION RECORDS: dies with the next record written but not published. */
static void die_mid_record(void) {
    struct imshm_ring *ring = imcore_claim(m, 1, IMCORE_DROP);
    ring->head = ring->tail = ring->limit = strtoull(args[0], NULL, 10);
    IMCORE_LEAVE(ring);
    for (long i = 0; i < number(1); i++)
        infermeter_observe(m, samples, 1);
    ring->busy = 1;
    if (IMSHM_RING_FITS(ring, 2)) {
        uint64_t *record_words = IMSHM_RING_AT(ring, m->inherited.ring_bytes, ring->head);
        record_words[0] = samples.ref | 2 << 8 | IMSHM_OBSERVE;
        record_words[1] = imshm_bits(1e9);
    }
    raise(SIGKILL);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } HOSTS[] = {{"threads", threads},
                 {"forks", forks},
                 {"forks_while_registering", forks_while_registering},
                 {"daemonise", daemonise},
                 {"unload", unload},
                 {"signals", signals},
                 {"close_under_threads", close_under_threads},
                 {"die_mid_record", die_mid_record}};
    REQUIRE(argc >= 2);
    args = argv + 2;
    open_metrics();
    for (size_t i = 0; i < sizeof HOSTS / sizeof *HOSTS; i++) {
        if (strcmp(argv[1], HOSTS[i].name) != 0)
            continue;
        HOSTS[i].run();
        fflush(stdout);
        _exit(EXIT_SUCCESS);
    }
    return EXIT_FAILURE;
}
