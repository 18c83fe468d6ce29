#include "work.h"

#include "clock.h"
#include "ledger.h"
#include "metrics.h"
#include "model.h"
#include "scatter.h"

void __real_scheduler_plan(struct plan *plan);
void __wrap_scheduler_plan(struct plan *plan);
void __real_scheduler_end(struct request *r, infermeter_outcome outcome, uint64_t t);
void __wrap_scheduler_end(struct request *r, infermeter_outcome outcome, uint64_t t);

static infermeter_batch batch;
static struct pass pass;
static double usual_seconds;                   /* of this step so far */
static double last_usual[WORK_OTHER + 1];      /* of each phase, when it last ran */
static int intruder;                           /* the fault that has requests in this step */
static double intruders_share[WORK_OTHER + 1]; /* of each phase's cost */

const struct pass *work_pass(void) {
    return &pass;
}

void work_pause(int fault) {
    struct fault *f = &script.faults[fault];
    infermeter_pause_id pause = infermeter_pause(metrics.handle, f->name);
    f->has_struck = true;
    infermeter_pause_begin(metrics.handle, pause, metrics_now());
    ledger_pass_for(fault, PART_PAUSE, f->size);
    infermeter_pause_end(metrics.handle, pause, metrics_now());
}

static void leave_out(infermeter_batch *rest, const struct share *share) {
    const struct request *r = share->request;
    uint32_t context_tokens = r->prompt_tokens + r->output_tokens;
    if (share->prefill_tokens) {
        rest->prefill_requests--;
        rest->prefill_tokens -= share->prefill_tokens;
        rest->prefill_context_tokens -= context_tokens - r->tokens_to_prefill - share->prefill_tokens;
    } else {
        rest->decode_requests--;
        rest->context_tokens -= context_tokens;
    }
}

/* A fault's requests take what the step would not have cost without them. */
static void find_intruder(const struct plan *plan) {
    infermeter_batch rest = batch;
    intruder = NO_FAULT;
    for (const struct share *share = plan->shares; share < plan->shares + plan->count; share++) {
        int fault = script.arrivals[ledger_number(share->request)].fault;
        if (fault == NO_FAULT || (intruder != NO_FAULT && fault != intruder))
            continue;
        intruder = fault;
        leave_out(&rest, share);
    }
    if (batch.prefill_requests)
        intruders_share[WORK_PREFILL] = fmax(0, 1 - model_prefill_cost(&rest) / model_prefill_cost(&batch));
    if (batch.decode_requests)
        intruders_share[WORK_VERIFY] = fmax(0, 1 - model_verify_cost(&rest) / model_verify_cost(&batch));
}

void __wrap_scheduler_plan(struct plan *plan) {
    ledger_begin_step();
    scatter_next_step();
    usual_seconds = 0;
    __real_scheduler_plan(plan);
    batch = plan->batch;
    pass = (struct pass){.start = clock_seconds()};
    find_intruder(plan);
    enum shortage shortage = scheduler_shortage();
    int lender = script_due(LEND);
    ledger_set_shortage(shortage, !shortage ? NO_FAULT : lender != NO_FAULT ? lender : intruder);
}

void __wrap_scheduler_end(struct request *r, infermeter_outcome outcome, uint64_t t) {
    ledger_ended(r);
    __real_scheduler_end(r, outcome, t);
}

/* While it is being scheduled, this is about the step before. */
static double usual_step_seconds(void) {
    double drafts = batch.decode_requests ? MODEL_DRAFTS * MODEL_DRAFT_MICROSECONDS : 0;
    double model = model_prefill_cost(&batch) + drafts + model_verify_cost(&batch);
    return last_usual[WORK_SCHEDULE] + model / 1e6 + last_usual[WORK_SAMPLE];
}

/* Returns the seconds that it added. */
static double slow_down(enum work work, double seconds) {
    int fault = script_due(SLOW_STEP);
    struct fault *f = fault == NO_FAULT ? NULL : &script.faults[fault];
    if (!f || (f->where != (int)work && f->where != WORK_OTHER))
        return 0;
    double extra = f->size;
    if (f->where == WORK_OTHER)
        extra *= seconds;
    else if (f->length > 0)
        extra *= usual_step_seconds() * scatter_of_rank(0) / (work == WORK_DRAFT ? MODEL_DRAFTS : 1);
    f->has_struck = true;
    ledger_pass_for(fault, PART_SLOW_STEP, extra);
    return extra;
}

/* Even a healthy thread waits a little. */
static void wait_for_cpu(double seconds) {
    int fault = script_due(CPU_WAIT);
    clock_count_cpu_wait(0.002 * seconds);
    if (fault == NO_FAULT)
        return;
    double waited = exponential(script.faults[fault].size * seconds);
    clock_count_cpu_wait(waited);
    ledger_pass_for(fault, PART_CPU_WAIT, waited);
}

void pretend_to_work(enum work work, double microseconds) {
    double usual = microseconds / 1e6;
    if (work == WORK_OTHER) {
        ledger_pass(usual * scatter_of_phase());
        return;
    }
    double seconds = usual * scatter_of_rank(0) * scatter_of_phase();
    double intruded = seconds * intruders_share[work];
    usual_seconds += usual;
    last_usual[work] = usual;
    ledger_pass(seconds - intruded);
    ledger_pass_for(intruder, work == WORK_PREFILL ? PART_OTHER_PREFILL : PART_OTHER_DECODE, intruded);
    int pause = script_due(PAUSE);
    if (pause != NO_FAULT && script.faults[pause].where == (int)work)
        work_pause(pause);
    wait_for_cpu(seconds);
    double slow_seconds = slow_down(work, seconds);
    if (work == WORK_SAMPLE) {
        ledger_end_step(&batch, usual_seconds);
    } else if (work != WORK_SCHEDULE) {
        pass.usual_seconds += usual;
        pass.slow_seconds += slow_seconds;
    }
}
