#include "engine/apply.h"

#include "base/text.h"
#include "engine/arrivals.h"
#include "engine/energy.h"
#include "engine/engines.h"
#include "engine/explaining.h"
#include "engine/health.h"
#include "engine/objectives.h"
#include "engine/observe.h"
#include "engine/ranks.h"
#include "engine/request_events.h"
#include "engine/scheduler.h"
#include "engine/speculation.h"

static void apply_tokens(struct producer *producer, uint64_t tokens) {
    producer_add(producer, METRIC_GENERATED_TOKENS, tokens);
    if (tokens)
        health_note_progress(producer);
    else
        health_note_alive(producer);
}

static enum loss apply_later_output(struct producer *producer, const struct event *event) {
    uint32_t tokens = event->output.tokens;
    uint32_t calls = event->output.calls;
    apply_tokens(producer, (uint64_t)tokens * calls);
    if (event->loss)
        return event->loss;
    tokens += !tokens; /* an output whose tokens are counted apart is taken to hold one */
    observe(producer, METRIC_OUTPUT_GAP, ns_to_seconds(event->output.gap_ns), calls);
    observe(producer, METRIC_ITL, (double)event->output.gap_ns / ((double)tokens * 1e9), tokens * calls);
    return LOSS_NONE;
}

/* Steps that overlap each count from the result of the one before. */
static void note_step_in_journal(struct producer *producer, const struct event *event, const struct batch *batch) {
    uint64_t start_ns = event->step.start_ns;
    if (producer->step_end_ns)
        start_ns = time_later(start_ns, producer->step_end_ns);
    if (!time_is_before(start_ns, event->step.end_ns))
        return;
    producer->step_end_ns = event->step.end_ns;
    if (batch && batch_has_work(batch))
        journal_add_step(&producer->model->journal, batch, event->step.end_ns - start_ns);
}

static void apply_step(struct producer *producer, const struct event *event) {
    uint64_t length_ns = event->step.end_ns - event->step.start_ns;
    health_note_alive(producer);
    producer->has_stepped = true;
    if (time_is_before(producer->last_step_ns, event->step.start_ns))
        producer->last_step_ns = event->step.start_ns;
    if (producer->rank)
        rank_note_step(producer, length_ns);
    else
        producer->engine->front_end_steps = true;
    if (!producer_gives_steps(producer))
        return;
    const struct batch *batch = producer_batch(producer, event->step.start_ns);
    explaining_add_step(producer, event, batch);
    if (producer->model->models->journal)
        note_step_in_journal(producer, event, batch);
    observe_ns(producer, METRIC_STEP_DURATION, length_ns);
    if (event->step.has_gap)
        observe_ns(producer, METRIC_STEP_GAP, event->step.gap_ns);
}

static void apply_batch(struct producer *producer, const struct batch *batch) {
    producer->batches[producer->batch_count++ % OPEN_BATCHES] = *batch;
    producer->engine->reports_batches = true;
    if (batch->prefill_tokens)
        health_note_progress(producer);
    if (!producer->rank)
        producer->engine->front_end_steps = true;
    if (!producer_gives_steps(producer))
        return;
    producer_add(producer, METRIC_PREFILLED_TOKENS, batch->prefill_tokens);
    observe(producer, METRIC_STEP_PREFILL, batch->prefill_tokens, 1);
    observe(producer, METRIC_STEP_DECODE, batch->decode_requests, 1);
    observe(producer, METRIC_STEP_CONTEXT, (double)batch->context_tokens, 1);
}

static void apply_tick(struct producer *producer, const struct scheduler_state *state) {
    health_note_alive(producer);
    /* With no batches, a long chunked prefill shows only here. */
    if (state->prefilling && !producer->engine->reports_batches)
        health_note_progress(producer);
    if (!producer_gives_ticks(producer))
        return;
    producer_add(producer, METRIC_TICKS, 1);
    intake_tick(explaining_timeline(producer->engine), state);
    if (state->running)
        observe(producer, METRIC_BATCH_SIZE, (double)state->running, 1);
    scheduler_note_peaks(producer, state);
}

static void apply_cpu_wait(struct producer *producer, const struct event *event) {
    observe_ns(producer, METRIC_CPU_WAIT, event->cpu_wait.waited_ns);
    if (producer->has_stepped && producer_gives_steps(producer))
        intake_cpu_wait(explaining_timeline(producer->engine), event);
}

static enum loss apply_arrival(struct producer *producer, const struct event *event) {
    health_note_alive(producer);
    if (!producer->rank)
        return LOSS_NOT_A_RANK;
    arrivals_add(producer, event->arrival.round, event->arrival.time_ns);
    return LOSS_NONE;
}

static void apply_status(struct producer *producer, const struct event *event) {
    producer->level = event->status.level;
    producer->ring_count = event->status.ring_count;
    producer->is_recording = event->status.is_recording;
    producer->is_proxy = event->status.is_proxy;
    if (producer->is_proxy && !producer->model->is_proxied) {
        producer->model->is_proxied = true;
        model_show(producer->model, METRIC_ESTIMATED_TOKENS);
    }
    producer->heard_ns = event->status.heard_ns;
    producer->published_ns = event->status.published_ns;
    producer->activity.step_since_ns = event->status.open_step_ns;
    producer->has_stepped |= event->status.open_step_ns != 0;
    if (producer->rank)
        producer->rank->arrivals = event->status.arrivals;
    if (!producer->is_recording) {
        producer->off_ns = producer->now_ns;
        explaining_note_drops(producer);
        producer->verdicts.may_have_lost = true;
    }
    engines_publish(producer, event->status.scheduler, event->status.kv_block_tokens);
}

static void apply_total(struct producer *producer, enum metric metric, uint64_t amount) {
    if (metric == METRIC_GENERATED_TOKENS)
        health_note_progress(producer);
    if (metric == METRIC_REFUSED)
        producer->verdicts.refusals += amount;
    if ((metric == METRIC_SENT && producer->is_proxy) || (metric == METRIC_TICKS && !producer_gives_ticks(producer)) ||
        (metric == METRIC_PREFILLED_TOKENS && !producer_gives_steps(producer)))
        return;
    producer_add(producer, metric, amount);
}

static void apply_outcomes(struct producer *producer, enum outcome outcome, uint64_t count) {
    model_show(producer->model, METRIC_REQUESTS);
    counter_add(producer->model->outcomes[outcome], (double)count);
    objectives_count(producer, outcome, count);
    if (outcome_is_success(outcome))
        health_note_progress(producer);
    if (outcome == OUTCOME_TIMEOUT)
        producer->timeout_ns = producer->now_ns;
}

static void apply_open_requests(struct producer *producer, uint64_t count) {
    producer->open_requests = count;
    if (count) /* an earlier daemon may have drained their begins */
        model_show(producer->model, METRIC_REQUESTS);
    objectives_match(producer);
}

static void apply_unjudged(struct producer *producer, const char *reason) {
    struct buffer repaired = {0};
    text_add_utf8(&repaired, reason);
    free(producer->unjudged_reason);
    producer->unjudged_reason = copy_text(buffer_text(&repaired));
    buffer_free(&repaired);
}

enum loss producer_apply(struct producer *producer, const struct event *event) {
    switch (event->kind) {
    case EVENT_REQUEST_OUTPUT:
        return apply_later_output(producer, event);
    case EVENT_TOKENS:
        apply_tokens(producer, event->tokens);
        break;
    case EVENT_VERIFY:
        health_note_progress(producer);
        speculation_verify(producer, event->verify.drafted, event->verify.accepted, event->verify.calls);
        break;
    case EVENT_DRAFT:
        speculation_draft(producer->model, event->draft.logprob, event->draft.accepted);
        break;
    case EVENT_TICK:
        apply_tick(producer, &event->tick);
        break;
    case EVENT_STEP:
        apply_step(producer, event);
        break;
    case EVENT_BATCH:
        apply_batch(producer, &event->batch);
        break;
    case EVENT_ARRIVAL:
        return apply_arrival(producer, event);
    case EVENT_CPU_WAIT:
        apply_cpu_wait(producer, event);
        break;
    case EVENT_NAN_OUTPUTS:
        producer_add(producer, METRIC_NAN_OUTPUTS, event->count);
        break;
    case EVENT_PREFIX_LOOKUP:
        producer_add(producer, METRIC_PREFIX_QUERIED, event->prefix.queried_tokens);
        producer_add(producer, METRIC_PREFIX_HIT, event->prefix.hit_tokens);
        break;
    case EVENT_STATUS:
        apply_status(producer, event);
        break;
    case EVENT_TOTAL:
        apply_total(producer, event->total.metric, event->total.amount);
        break;
    case EVENT_OUTCOMES:
        apply_outcomes(producer, event->outcomes.outcome, event->outcomes.count);
        break;
    case EVENT_OPEN_REQUESTS:
        apply_open_requests(producer, event->count);
        break;
    case EVENT_DEVICE:
        energy_name_device(producer, event->device_uuid);
        break;
    case EVENT_MEMBERSHIP:
        engines_ask(producer, &event->membership);
        break;
    case EVENT_UNJUDGED:
        apply_unjudged(producer, event->reason);
        break;
    default:
        return request_event_apply(producer, event);
    }
    return LOSS_NONE;
}
