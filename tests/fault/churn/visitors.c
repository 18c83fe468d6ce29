/* visitors FIRST COUNT: a short-lived producer for each number, one after another. Each has labels,
 * phases and bounds that no other has. Even ones close, and odd ones are killed with a request open.
 * churn.py knows what each records. */
#include "../../harness/programs/require.h"

#include <infermeter.h>
#include <infermeter/request.h>
#include <infermeter/step.h>

#include <signal.h>
#include <sys/wait.h>

enum { PHASES = 2, MS = 1000 * 1000 };

static bool dies(unsigned long number) {
    return number % 2 == 1;
}

static void record(infermeter *m, unsigned long number) {
    uint64_t now = infermeter_now(m);
    for (int i = 0; i < PHASES; i++) {
        char name[32];
        snprintf(name, sizeof name, "p%06lu-%d", number, i);
        infermeter_phase_span(m, infermeter_phase(m, name), now - MS, now);
    }

    double bounds[] = {1, 100000 + (double)number};
    infermeter_observe(m, infermeter_histogram(m, "visit_seconds", "Help.", NULL, bounds, 2), 0.5);
    infermeter_add(m, infermeter_counter(m, "visits_total", "Help.", NULL), 1);

    infermeter_request request;
    infermeter_request_begin(m, &request, 1, now - MS);
    infermeter_request_output(m, &request, 3, now);
    if (!dies(number))
        infermeter_request_end(m, &request, INFERMETER_COMPLETED, now);
}

static void visit(unsigned long number) {
    char labels[32];
    snprintf(labels, sizeof labels, "replica=%06lu", number);
    REQUIRE(setenv("INFERMETER_LABELS", labels, true) == 0);
    infermeter *m = infermeter_open("visitor");
    record(m, number);
    REQUIRE(infermeter_error(m) == 0);
    if (dies(number))
        raise(SIGKILL);
    infermeter_close(m);
    _exit(EXIT_SUCCESS);
}

int main(int argc, char **argv) {
    REQUIRE(argc == 3);
    unsigned long first = strtoul(argv[1], NULL, 10);
    unsigned long end = first + strtoul(argv[2], NULL, 10);
    for (unsigned long number = first; number < end; number++) {
        int status;
        if (fork() == 0)
            visit(number);
        REQUIRE(wait(&status) > 0);
        REQUIRE(dies(number) ? WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL : status == 0);
    }
    return EXIT_SUCCESS;
}
