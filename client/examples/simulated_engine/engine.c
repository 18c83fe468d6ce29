#include "engine.h"

#include "handoff.h"
#include "incidents.h"
#include "metrics.h"
#include "model.h"
#include "pretend.h"
#include "ranks.h"
#include "scheduler.h"
#include "traffic.h"

#include <infermeter/host.h>

enum { STEPS_BETWEEN_GCS = 250 };

static void emit(struct request *r, uint32_t tokens, uint64_t t) {
    uint32_t left = r->wanted_tokens - r->output_tokens;
    tokens = tokens < left ? tokens : left;
    infermeter_request_output(metrics.handle, &r->metrics, tokens, t);
    r->output_tokens += tokens;
    if (drand48() < 0.0004)
        scheduler_end(r, INFERMETER_CANCELLED, t);
    else if (tokens == left)
        scheduler_end(r, drand48() < 0.1 ? INFERMETER_LENGTH : INFERMETER_COMPLETED, t);
}

static void sample(const struct plan *plan, enum role role) {
    infermeter *m = metrics.handle;
    uint64_t t = infermeter_phase_begin(m, metrics.sample, metrics_now());
    pretend_to_work(WORK_SAMPLE, 400 + 20.0 * (double)plan->count);
    t = infermeter_phase_end_since(m, metrics.sample, t);
    /* There are no logits to go bad. A count of 0 still says that the engine looks. */
    infermeter_nan_outputs(m, 0);
    for (size_t i = 0; i < plan->count; i++) {
        struct request *r = plan->shares[i].request;
        if (r->tokens_to_prefill)
            continue;
        emit(r, plan->shares[i].prefill_tokens ? 1 : model_judge_drafts(), t);
        if (role == PREFILL && r->state == RUNNING)
            handoff_send(r);
    }
}

static uint32_t tokens_in(const infermeter_batch *batch) {
    return batch->prefill_tokens + batch->decode_requests + batch->draft_tokens;
}

static void serve_step(enum role role) {
    infermeter *m = metrics.handle;
    infermeter_step step;
    struct plan plan;
    /* Scheduling is part of the step, though the step's length in tokens is known only after it. */
    uint64_t start = metrics_now();
    scheduler_plan(&plan);
    infermeter_step_begin(m, &step, tokens_in(&plan.batch), start);
    infermeter_step_batch(m, &step, &plan.batch);
    ranks_lead(&plan.batch);
    model_run(&plan.batch);
    if (ranks_meet())
        sample(&plan, role);
    infermeter_step_end(m, &step, metrics_now());
    infermeter_sample_cpu_wait(m);
}

static void collect_garbage_now_and_then(void) {
    static uint64_t steps;
    if (++steps % STEPS_BETWEEN_GCS)
        return;
    uint64_t start = metrics_now();
    pretend_to_work(WORK_OTHER, 30000);
    infermeter_pause_span(metrics.handle, metrics.gc, start, metrics_now());
}

void engine_serve(enum role role) {
    while (!process_is_stopping()) {
        incidents_happen();
        if (role == DECODE)
            handoff_take_in();
        else
            traffic_take_in();
        if (scheduler_has_work()) {
            serve_step(role);
            collect_garbage_now_and_then();
        } else {
            pretend_to_work(WORK_OTHER, 2000);
        }
        scheduler_publish();
    }
    if (role == DECODE)
        handoff_close();
    scheduler_cancel_all();
}

void engine_follow(void) {
    infermeter_batch batch;
    while (ranks_follow(&batch)) {
        INFERMETER_STEP_SCOPE(metrics.handle, tokens_in(&batch));
        model_run(&batch);
        ranks_meet();
    }
}
