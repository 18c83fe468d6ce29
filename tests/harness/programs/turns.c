/* Four threads that take strict turns, so that one piece of work lands in several rings. The argument picks
 * the work, and times are made up. It says "ready" when it has recorded, and lives until its input is closed. */
#include "require.h"

#include <infermeter.h>
#include <infermeter/request.h>
#include <infermeter/step.h>

#include <semaphore.h>

enum { THREADS = 4, TURNS = 300, STEP_NS = 8000000, GAP_NS = 80000 };

static infermeter *m;
static uint64_t start_ns;
static sem_t may_go[THREADS];
static void (*take_turn)(uint64_t turn);

static void step_at(uint64_t t) {
    infermeter_step step;
    infermeter_step_begin(m, &step, 1, t);
    infermeter_step_end(m, &step, t + STEP_NS);
}

/* One scheduler, which each step finds on another thread. */
static void moving(uint64_t turn) {
    step_at(start_ns + turn * (STEP_NS + GAP_NS));
}

/* A scheduler on each thread. */
static void side_by_side(uint64_t turn) {
    step_at(start_ns + turn / THREADS * (STEP_NS + GAP_NS) + turn % THREADS * STEP_NS / THREADS);
}

/* A request takes five turns, so each of its calls comes to be the first that the daemon reads. */
static void relay(uint64_t turn) {
    static infermeter_request r;
    uint64_t t = start_ns + turn * GAP_NS;
    char id[24];
    snprintf(id, sizeof id, "%lu", turn / 5);
    if (turn % 5 == 0)
        infermeter_request_begin(m, &r, 1, t);
    else if (turn % 5 == 1)
        infermeter_request_preempted(m, &r, t);
    else if (turn % 5 == 2)
        infermeter_request_resumed(m, &r, t);
    else if (turn % 5 == 3)
        infermeter_request_identify(m, &r, id, NULL);
    else
        infermeter_request_end(m, &r, INFERMETER_COMPLETED, t);
}

static void *run(void *own_semaphore) {
    for (uint64_t turn = (uint64_t)((sem_t *)own_semaphore - may_go); turn < TURNS; turn += THREADS) {
        sem_wait(own_semaphore);
        take_turn(turn);
        sem_post(&may_go[(turn + 1) % THREADS]);
    }
    return NULL;
}

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    take_turn = strcmp(argv[1], "relay") == 0 ? relay : strcmp(argv[1], "moving") == 0 ? moving : side_by_side;
    m = infermeter_open("m");
    start_ns = infermeter_now(m) - (uint64_t)TURNS * (STEP_NS + GAP_NS);
    pthread_t threads[THREADS];
    for (unsigned i = 0; i < THREADS; i++)
        sem_init(&may_go[i], 0, i == 0);
    for (unsigned i = 0; i < THREADS; i++)
        REQUIRE(pthread_create(&threads[i], NULL, run, &may_go[i]) == 0);
    for (unsigned i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    REQUIRE(puts("ready") >= 0 && fflush(stdout) == 0);
    while (getchar() != EOF)
        continue;
    return EXIT_SUCCESS;
}
