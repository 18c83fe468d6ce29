/* The simulated engine on a virtual clock, following a script.
 *
 *     diagnosis_replay whole|prefill|decode START_NS SCRIPT LEDGER HANDOFFS
 *
 * It prints how many seconds it has run, reads up to when it may go on, and so on until its input ends. */
#include "clock.h"
#include "engine.h"
#include "ledger.h"
#include "metrics.h"
#include "model.h"
#include "ranks.h"
#include "replay.h"

#include "../../harness/programs/require.h"

static enum role role = WHOLE;

bool process_is_stopping(void) {
    static double until;
    while (clock_seconds() >= until) {
        printf("%.6f\n", clock_seconds());
        fflush(stdout);
        if (scanf("%lf", &until) != 1)
            return true;
        if (role == DECODE)
            handoff_read();
    }
    return false;
}

int main(int argc, char **argv) {
    static const char *const ROLE_LABELS[][3] = {[PREFILL] = {"role", "prefill"}, [DECODE] = {"role", "decode"}};
    REQUIRE(argc == 6);
    if (strcmp(argv[1], "whole") != 0) {
        role = strcmp(argv[1], "prefill") == 0 ? PREFILL : DECODE;
        handoff_open(argv[5]);
    }
    clock_start(strtoull(argv[2], NULL, 10));
    script_read(argv[3]);
    ledger_open(argv[4], role != DECODE);
    srand48(script.seed + role);
    metrics_open(REPLAY_MODEL, ROLE_LABELS[role]);
    REQUIRE(!infermeter_error(metrics.handle));
    ranks_join();
    model_load(1);
    scheduler_start(&script.scheduler);
    engine_serve(role);
    ranks_close();
    infermeter_close(metrics.handle);
    ledger_close();
    return EXIT_SUCCESS;
}
