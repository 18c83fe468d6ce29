/* One handle, shared by code from a release's headers and from today's. The arguments are the side
 * that opens it, and a scenario. It says "ready" when it has recorded, and the other side closes the
 * handle at the end of its input. */
#include "../../../harness/programs/require.h"
#include "side.h"

#include <pthread.h>
#include <string.h>
#include <sys/wait.h>

enum { WAVES = 12, THREADS = 6, ROUNDS = 50 };

static const struct side *sides[2];
static struct infermeter *m;
static uint64_t events;
static pthread_barrier_t together;

/* Two of each: increments, steps, and requests that one side begins and the other ends. */
static void record_with_both(unsigned first) {
    uint64_t request[12];
    for (unsigned i = first; i < first + 2; i++) {
        sides[i % 2]->add(m, events);
        sides[i % 2]->step(m);
        sides[i % 2]->begin_request(m, request);
        sides[(i + 1) % 2]->end_request(m, request);
    }
}

static void one_thread(void) {
    for (unsigned round = 0; round < ROUNDS; round++)
        record_with_both(round);
}

static void *record_on_thread(void *first) {
    record_with_both((unsigned)(uintptr_t)first);
    pthread_barrier_wait(&together);
    for (unsigned round = 1; round < ROUNDS; round++)
        record_with_both(round);
    return NULL;
}

/* Either side makes a thread's first record. A wave's stacks are of the last wave's size or of a new
 * one, so it both takes over ended threads' slots and is given their rings. */
static void threads(void) {
    pthread_t running[THREADS];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_barrier_init(&together, NULL, THREADS);
    for (size_t wave = 0; wave < WAVES; wave++) {
        pthread_attr_setstacksize(&attributes, (wave / 2 + 1) << 18);
        for (uintptr_t i = 0; i < THREADS; i++)
            REQUIRE(pthread_create(&running[i], &attributes, record_on_thread, (void *)(i + wave)) == 0);
        for (int i = 0; i < THREADS; i++)
            pthread_join(running[i], NULL);
    }
}

/* Each side makes one child's segment. */
static void forks(void) {
    for (unsigned i = 0; i < 2; i++) {
        int status;
        if (fork() == 0) {
            record_with_both(i);
            _exit(sides[0]->error_text(m) ? EXIT_FAILURE : EXIT_SUCCESS);
        }
        REQUIRE(wait(&status) > 0 && status == 0);
    }
    record_with_both(0);
}

/* Series that one side registers, the other finds and removes, until their room has been used many times.
 * Only the gauges that 0.1.0 registers and today's code removes, a quarter of all, may keep theirs. */
static void removals(void) {
    for (unsigned i = 0; i < 8000; i++) {
        const struct side *one = sides[i % 2];
        const struct side *other = sides[(i + 1) % 2];
        char name[16];
        snprintf(name, sizeof name, "s%u", i);
        uint64_t series = (i % 4 < 2 ? one->counter : one->gauge)(m, name);
        REQUIRE(series && series == (i % 4 < 2 ? other->counter : other->gauge)(m, name));
        other->remove(m, series);
        REQUIRE((series >> 16 & 0xffffff) < 3000);
    }
    for (unsigned i = 0; i < 4; i++)
        sides[i % 2]->adjust(m, sides[i / 2]->gauge(m, i / 2 ? "second" : "first"));
    record_with_both(0);
}

/* Each side has words for what the other found wrong. */
static void errors(void) {
    for (unsigned i = 0; i < 2; i++) {
        REQUIRE(!sides[i]->counter(m, NULL));
        REQUIRE(strstr(sides[1 - i]->error_text(m), "NULL"));
    }
    record_with_both(0);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } SCENARIOS[] = {
        {"one_thread", one_thread}, {"threads", threads}, {"forks", forks}, {"removals", removals}, {"errors", errors}};
    REQUIRE(argc == 3);
    sides[0] = strcmp(argv[1], "today") == 0 ? &today : &released;
    sides[1] = sides[0] == &today ? &released : &today;
    m = sides[0]->open("m");
    events = sides[1]->counter(m, "events");
    for (size_t i = 0; i < sizeof SCENARIOS / sizeof *SCENARIOS; i++)
        if (strcmp(argv[2], SCENARIOS[i].name) == 0)
            SCENARIOS[i].run();
    REQUIRE(puts("ready") >= 0 && fflush(stdout) == 0);
    while (getchar() != EOF)
        continue;
    sides[1]->close(m);
    record_with_both(0);
    REQUIRE(!sides[0]->counter(m, "late"));
    return EXIT_SUCCESS;
}
