/* A producer for the history's kill test: numbered_engine LEDGER. It runs until its input ends.
 *
 * Request N has N in its id and a prompt of N tokens, so even a sum says which requests it counts. They end in
 * that order. Each step adds a line to the ledger: how many have begun and ended, and the times between which it
 * ended its own. */
#include "../harness/programs/require.h"

#include <infermeter.h>
#include <infermeter/request.h>
#include <infermeter/step.h>

#include <inttypes.h>
#include <poll.h>

enum { STEP_MS = 10, REQUESTS_PER_STEP = 10, OPEN_REQUESTS = 50, FAILING_EVERY = 100 };

static infermeter *m;
static infermeter_request requests[OPEN_REQUESTS];
static uint32_t begun, ended;

static void begin_request(uint64_t t) {
    char id[48];
    infermeter_request *request = &requests[begun++ % OPEN_REQUESTS];
    snprintf(id, sizeof id, "request-%033" PRIu32, begun);
    infermeter_request_begin(m, request, begun, t);
    infermeter_request_identify(m, request, id, NULL);
    infermeter_request_scheduled(m, request, t);
}

static void end_request(uint64_t t) {
    infermeter_request *request = &requests[ended++ % OPEN_REQUESTS];
    infermeter_request_output(m, request, 1, t);
    infermeter_request_end(m, request, ended % FAILING_EVERY ? INFERMETER_COMPLETED : INFERMETER_ERROR, t);
}

/* Returns whether there should be more. The last ends all that are open. */
static bool run_step(FILE *ledger) {
    infermeter_step step;
    uint64_t start_ns = infermeter_now(m);
    infermeter_step_begin(m, &step, 0, start_ns);
    for (int i = 0; i < REQUESTS_PER_STEP; i++)
        begin_request(start_ns);
    infermeter_batch batch = {.prefill_requests = REQUESTS_PER_STEP,
                              .prefill_tokens = 1000,
                              .decode_requests = begun - ended - REQUESTS_PER_STEP};
    infermeter_step_batch(m, &step, &batch);
    bool is_last = poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, STEP_MS) > 0;
    uint64_t end_ns = infermeter_now(m);
    while (begun - ended > (is_last ? 0 : OPEN_REQUESTS - REQUESTS_PER_STEP))
        end_request(end_ns);
    infermeter_step_end(m, &step, end_ns);
    fprintf(ledger, "%" PRIu32 " %" PRIu32 " %" PRIu64 " %" PRIu64 "\n", begun, ended, end_ns, infermeter_now(m));
    return !is_last;
}

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    FILE *ledger = fopen(argv[1], "w");
    m = infermeter_open("numbered");
    REQUIRE(ledger && !infermeter_error(m));
    while (run_step(ledger))
        continue;
    infermeter_close(m);
    REQUIRE(fclose(ledger) == 0);
    return EXIT_SUCCESS;
}
