/* ranks GROUP WORK_US ROUNDS SEED SLOW_RANK [stop|spin|kill RANK]
 *
 * Four processes coupled by a barrier, whose work is a sleep that varies by up to 2%. The slow rank, if it
 * is one of them, takes 10% longer. In the last round, the rank at fault fails in the middle of `forward`.
 * Prints each rank's pid, then a line when it is done or has failed. It lives until its input is closed. */
#include "require.h"

#include <infermeter.h>
#include <infermeter/rank.h>
#include <infermeter/step.h>

#include <sys/wait.h>

enum { RANKS = 4 };

static char **args;
static pthread_barrier_t *barrier;

static long number(int i) {
    return strtol(args[i], NULL, 10);
}

static void fail(const char *how) {
    if (strcmp(how, "spin") == 0)
        for (volatile bool spins = true; spins;)
            continue;
    raise(strcmp(how, "stop") == 0 ? SIGSTOP : SIGKILL);
}

static void work(uint32_t rank) {
    double work_us = (double)number(1) * (rank == number(4) ? 1.1 : 1) * (0.98 + 0.04 * drand48());
    usleep((useconds_t)work_us);
}

static void run_rank(uint32_t rank) {
    infermeter *m = infermeter_open("m");
    infermeter_phase_id forward = infermeter_phase(m, "forward");
    infermeter_phase_id all_reduce = infermeter_phase(m, "all_reduce");
    infermeter_join(m, args[0], rank, RANKS);
    srand48(number(3) * RANKS + rank);
    pthread_barrier_wait(barrier);
    for (long round = 0; round < number(2); round++) {
        bool is_last = round == number(2) - 1;
        INFERMETER_STEP_SCOPE(m, 1);
        if (rank == 0)
            infermeter_publish(m, &(infermeter_scheduler_state){.running = 8});
        {
            INFERMETER_PHASE_SCOPE(m, forward);
            if (is_last && args[5] && rank == number(6)) {
                REQUIRE(write(STDOUT_FILENO, "done\n", 5) == 5);
                fail(args[5]);
            }
            work(rank);
        }
        infermeter_arrive(m, (uint64_t)round, infermeter_now(m));
        INFERMETER_PHASE_SCOPE(m, all_reduce);
        pthread_barrier_wait(barrier);
        if (rank == 0)
            infermeter_tokens(m, 8);
    }
    pthread_barrier_wait(barrier);
    REQUIRE(rank != 0 || write(STDOUT_FILENO, "done\n", 5) == 5);
    for (;;)
        pause();
}

int main(int argc, char **argv) {
    REQUIRE(argc == 6 || argc == 8);
    args = argv + 1;
    barrier = mmap(NULL, sizeof *barrier, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_barrierattr_t attributes;
    pthread_barrierattr_init(&attributes);
    pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    REQUIRE(barrier != MAP_FAILED && pthread_barrier_init(barrier, &attributes, RANKS) == 0);
    pid_t pids[RANKS];
    for (uint32_t rank = 0; rank < RANKS; rank++) {
        pids[rank] = fork();
        REQUIRE(pids[rank] >= 0);
        if (pids[rank] != 0)
            continue;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dprintf(STDOUT_FILENO, "%u %d\n", rank, getpid());
        run_rank(rank);
    }
    while (getchar() != EOF)
        continue;
    for (uint32_t rank = 0; rank < RANKS; rank++) {
        kill(pids[rank], SIGKILL);
        waitpid(pids[rank], NULL, 0);
    }
    return EXIT_SUCCESS;
}
