/* Hosts with more processes, handles or threads than a small /dev/shm has rings for. The first
 * argument picks one. Each says "ready" when it has recorded, and lives until its input is closed. */
#include "require.h"

#include <infermeter.h>
#include <infermeter/step.h>

#include <sys/wait.h>

enum { MAX_THREADS = 512, STEPS = 400 };

static infermeter *m;
static char **args;
static pthread_barrier_t together;

static unsigned number(int i) {
    return (unsigned)strtoul(args[i], NULL, 10);
}

static void record(infermeter *handle) {
    infermeter_add(handle, infermeter_counter(handle, "events", NULL, NULL), 1);
    infermeter_set(handle, infermeter_gauge(handle, "alive", NULL, NULL, INFERMETER_GAUGE_SUM), 1);
    infermeter_observe(handle, infermeter_histogram(handle, "samples", NULL, NULL, NULL, 0), 1);
    infermeter_tokens(handle, 3);
}

static void wait_for_end_of_input(void) {
    while (getchar() != EOF)
        continue;
}

/* WORKERS: they all make their segments at once. */
static void workers(void) {
    int start[2];
    int done[2];
    char byte = 0;
    REQUIRE(pipe(start) == 0 && pipe(done) == 0);
    for (unsigned i = 0; i < number(0); i++) {
        if (fork() != 0)
            continue;
        close(start[1]);
        REQUIRE(read(start[0], &byte, 1) == 0);
        record(m);
        REQUIRE(write(done[1], &byte, 1) == 1);
        close(done[1]);
        wait_for_end_of_input();
        _exit(EXIT_SUCCESS);
    }
    close(start[1]);
    close(done[1]);
    for (unsigned i = 0; i < number(0); i++)
        REQUIRE(read(done[0], &byte, 1) == 1);
}

/* HANDLES */
static void handles(void) {
    for (unsigned i = 0; i < number(0); i++)
        record(infermeter_open("m"));
}

static void take_step(void) {
    INFERMETER_STEP_SCOPE(m, 1);
}

/* The barriers keep a wave's threads all alive at once. */
static void *step_once(void *unused) {
    take_step();
    pthread_barrier_wait(&together);
    return unused;
}

static void *keep_stepping(void *unused) {
    for (int i = 0; i < STEPS; i++)
        take_step();
    printf("%d\n", gettid());
    pthread_barrier_wait(&together);
    return unused;
}

/* Runs threads to their end, on the stacks that libc chooses or else on consecutive parts of `stacks`. */
static void run_wave(unsigned count, void *(*run)(void *), char *stacks, size_t stack_bytes) {
    static pthread_t threads[MAX_THREADS];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_barrier_init(&together, NULL, count);
    for (unsigned i = 0; i < count; i++) {
        REQUIRE(!stacks || pthread_attr_setstack(&attributes, stacks + i * stack_bytes, stack_bytes) == 0);
        REQUIRE(pthread_create(&threads[i], &attributes, run, NULL) == 0);
    }
    for (unsigned i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&together);
}

/* FIRST SECOND libc|same|other|unmapped: one wave of threads steps once and ends. A second keeps stepping,
 * and prints its ids. It lives where libc puts it, where the last of the first did, or somewhere new. */
static void waves(void) {
    size_t stack_bytes = 256 << 10;
    size_t first_bytes = number(0) * stack_bytes;
    char *first = NULL;
    char *second = NULL;
    if (strcmp(args[2], "libc") != 0) {
        first = imcore_map_private(NULL, first_bytes + number(1) * stack_bytes, PROT_READ | PROT_WRITE);
        second = first + first_bytes - (strcmp(args[2], "same") == 0 ? number(1) * stack_bytes : 0);
    }
    run_wave(number(0), step_once, first, stack_bytes);
    if (strcmp(args[2], "unmapped") == 0)
        REQUIRE(munmap(first, first_bytes) == 0);
    run_wave(number(1), keep_stepping, second, stack_bytes);
}

static struct imshm_ring *ring_of_successor;

static void *look_for_ring(void *unused) {
    take_step();
    REQUIRE(imcore_own_ring(m) && imcore_own_ring(m) != ring_of_successor);
    return unused;
}

/* It records without a step, so nothing but the ended thread's id is known of its slot. */
static void *succeed(void *unused) {
    infermeter_tokens(m, 1);
    ring_of_successor = imcore_own_ring(m);
    pthread_t other;
    REQUIRE(pthread_create(&other, NULL, look_for_ring, NULL) == 0 && pthread_join(other, NULL) == 0);
    REQUIRE(ring_of_successor && imcore_own_ring(m) == ring_of_successor);
    return unused;
}

/* A thread that takes over an ended one's slot must keep its ring when a third looks for a spare one. */
static void successor(void) {
    size_t stack_bytes = 256 << 10;
    char *stack = imcore_map_private(NULL, stack_bytes, PROT_READ | PROT_WRITE);
    run_wave(1, step_once, stack, stack_bytes);
    struct imshm_ring *ring = IMCORE_RING(m, m->process.header, 0);
    run_wave(1, succeed, stack, stack_bytes);
    REQUIRE(ring_of_successor == ring && !m->process.ring_is_spare[0]);
}

static void *hold_a_slot(void *unused) {
    take_step();
    pthread_barrier_wait(&together);
    pthread_barrier_wait(&together);
    return unused;
}

static void *step_and_go(void *unused) {
    take_step();
    return unused;
}

static void run_thread(void *(*run)(void *), pthread_t *thread, char *stack, size_t stack_bytes) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    REQUIRE(pthread_attr_setstack(&attributes, stack, stack_bytes) == 0);
    REQUIRE(pthread_create(thread, &attributes, run, NULL) == 0);
}

/* However many threads a full table has turned away, a new one gets a ring once the holders have ended. */
static void after_a_full_table(void) {
    enum { HOLDERS = IMCORE_MAX_THREADS, VISITORS = 5 * IMCORE_TURNED_AWAY_SLOTS };
    size_t stack_bytes = 256 << 10;
    char *stacks = imcore_map_private(NULL, (HOLDERS + 2) * stack_bytes, PROT_READ | PROT_WRITE);
    pthread_t holders[HOLDERS];
    pthread_t thread;
    pthread_barrier_init(&together, NULL, HOLDERS + 1);
    for (size_t i = 0; i < HOLDERS; i++)
        run_thread(hold_a_slot, &holders[i], stacks + (i + 2) * stack_bytes, stack_bytes);
    pthread_barrier_wait(&together);
    for (int i = 0; i < VISITORS; i++) {
        run_thread(step_and_go, &thread, stacks, stack_bytes);
        pthread_join(thread, NULL);
    }
    pthread_barrier_wait(&together);
    for (size_t i = 0; i < HOLDERS; i++)
        pthread_join(holders[i], NULL);
    run_thread(look_for_ring, &thread, stacks + stack_bytes, stack_bytes);
    pthread_join(thread, NULL);
}

static void *step_and_stay(void *unused) {
    step_once(unused);
    pause();
    return unused;
}

/* Slots of ended threads must not pile up behind those of threads that stay, until the table seems full. */
static void visitors(void) {
    enum { RESIDENTS = 16, VISITORS = 4000 };
    size_t stack_bytes = 132 << 10;
    char *stacks = imcore_map_private(NULL, VISITORS * stack_bytes, PROT_READ | PROT_WRITE);
    pthread_t resident;
    pthread_barrier_init(&together, NULL, RESIDENTS + 1);
    for (int i = 0; i < RESIDENTS; i++)
        REQUIRE(pthread_create(&resident, NULL, step_and_stay, NULL) == 0);
    pthread_barrier_wait(&together);
    pthread_barrier_destroy(&together);
    for (size_t i = 0; i < VISITORS; i++)
        run_wave(1, step_once, stacks + i * stack_bytes, stack_bytes);
    printf("%u\n", m->process.thread_count);
}

/* With the table full, a thread that is noted as turned away does not ask again, in whichever place that is. */
static void turned_away(void) {
    uint32_t *places = IMCORE_TURNED_AWAY(m, (uint32_t)gettid());
    m->process.shared_ring = imcore_add_ring(m, m->process.header);
    for (int place = 0; place < 4; place++) {
        m->process.thread_count = IMCORE_MAX_THREADS;

        memset(places, 0xff, 4 * sizeof *places);
        places[place] = (uint32_t)gettid() + 1;
        for (int i = 0; i < 1000; i++)
            take_step();
        REQUIRE(places[(place + 1) % 4] == UINT32_MAX);
    }
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } HOSTS[] = {{"workers", workers},
                 {"handles", handles},
                 {"waves", waves},
                 {"successor", successor},
                 {"visitors", visitors},
                 {"turned_away", turned_away},
                 {"after_a_full_table", after_a_full_table}};
    REQUIRE(argc >= 2);
    args = argv + 2;
    m = infermeter_open("m");
    for (size_t i = 0; i < sizeof HOSTS / sizeof *HOSTS; i++) {
        if (strcmp(argv[1], HOSTS[i].name) != 0)
            continue;
        HOSTS[i].run();
        REQUIRE(puts("ready") >= 0 && fflush(stdout) == 0);
        wait_for_end_of_input();
        while (wait(NULL) > 0)
            continue;
        return EXIT_SUCCESS;
    }
    return EXIT_FAILURE;
}
