/* A group in one process. Rank 0 is the engine, and the others are handles that record what they would have done. */
#include "ranks.h"

#include "clock.h"
#include "ledger.h"
#include "metrics.h"
#include "replay.h"
#include "scatter.h"
#include "work.h"

#include "../../harness/programs/require.h"

#include <infermeter/rank.h>

static const double ALL_REDUCE_SECONDS = 100e-6;

static struct rank {
    infermeter *handle;
    infermeter_phase_id all_reduce;
    infermeter_step step;
    double arrival;
} ranks[MAX_SCATTERED_RANKS];

void ranks_join(void) {
    REQUIRE(script.ranks <= MAX_SCATTERED_RANKS);
    for (int i = 0; i < script.ranks; i++) {
        ranks[i].handle = i ? infermeter_open(REPLAY_MODEL) : metrics.handle;
        infermeter_join(ranks[i].handle, "replay", (uint32_t)i, (uint32_t)script.ranks);
        ranks[i].all_reduce = infermeter_phase(ranks[i].handle, "all_reduce");
    }
}

void ranks_close(void) {
    for (int i = 1; i < script.ranks; i++)
        infermeter_close(ranks[i].handle);
}

void ranks_lead(const infermeter_batch *batch) {
    uint32_t tokens = batch->prefill_tokens + batch->decode_requests + batch->draft_tokens;
    for (int i = 1; i < script.ranks; i++)
        infermeter_step_begin(ranks[i].handle, &ranks[i].step, tokens, metrics_now());
}

/* Only engine_follow calls it, which no rank here runs. */
bool ranks_follow(infermeter_batch *batch) {
    (void)batch;
    abort();
}

static double last_arrival(void) {
    double last = 0;
    for (int i = 0; i < script.ranks; i++)
        last = fmax(last, ranks[i].arrival);
    return last;
}

/* A straggler takes only the time by which it is later than the last would have been anyway. */
static void wait_for_all(void) {
    const struct pass *pass = work_pass();
    ranks[0].arrival = clock_seconds();
    for (int i = 1; i < script.ranks; i++)
        ranks[i].arrival =
            pass->start + pass->usual_seconds * scatter_of_rank(i) * scatter_of_phase() + pass->slow_seconds;
    ledger_pass(last_arrival() - clock_seconds());
    int fault = script_due(STRAGGLER);
    if (fault != NO_FAULT) {
        struct fault *f = &script.faults[fault];
        f->has_struck = true;
        ranks[f->where].arrival += f->length > 0 ? f->size * pass->usual_seconds * scatter_of_rank(f->where) : f->size;
        ledger_pass_for(fault, PART_STRAGGLER, last_arrival() - clock_seconds());
    }
    ledger_pass(ALL_REDUCE_SECONDS);
}

bool ranks_meet(void) {
    static uint64_t round;
    if (!script.ranks)
        return true;
    wait_for_all();
    for (int i = 0; i < script.ranks; i++) {
        struct rank *rank = &ranks[i];
        infermeter_arrive(rank->handle, round, clock_ns_at(rank->arrival));
        infermeter_phase_span(rank->handle, rank->all_reduce, clock_ns_at(rank->arrival), metrics_now());
        if (i)
            infermeter_step_end(rank->handle, &rank->step, metrics_now());
    }
    round++;
    return true;
}
