#include "scheduler.h"

#include "metrics.h"
#include "model.h"
#include "pretend.h"

/* The cache is a little too small for the busiest moments, so that some requests are preempted. */
enum { KV_BLOCKS = 1280, BLOCK_TOKENS = 16 };

static struct request requests[MAX_REQUESTS];
static infermeter_scheduler_state state = {
    .kv_blocks_free = KV_BLOCKS, .kv_blocks_total = KV_BLOCKS, .kv_block_tokens = BLOCK_TOKENS};

bool scheduler_has_room(void) {
    return state.waiting + state.running < MAX_REQUESTS;
}

bool scheduler_has_work(void) {
    return state.waiting || state.running;
}

void scheduler_add(const struct request *request) {
    struct request *r = requests;
    while (r->state != FREE)
        r++;
    *r = *request;
    r->state = WAITING;
    r->blocks = 0;
    state.waiting++;
}

static uint32_t context_tokens(const struct request *r) {
    return r->prompt_tokens + r->output_tokens;
}

static uint32_t blocks_for_next_step(const struct request *r) {
    return (context_tokens(r) + MODEL_DRAFTS) / BLOCK_TOKENS + 1;
}

static void hold_blocks(struct request *r, uint32_t blocks) {
    state.kv_blocks_free += r->blocks;
    state.kv_blocks_free -= blocks;
    r->blocks = blocks;
}

static struct request *oldest_waiting(void) {
    struct request *oldest = NULL;
    for (struct request *r = requests; r < requests + MAX_REQUESTS; r++)
        if ((r->state == WAITING || r->state == PREEMPTED) && (!oldest || r->number < oldest->number))
            oldest = r;
    return oldest;
}

/* Returns NULL if the next request does not fit. A block is left over for each one that is running. */
static struct request *admit(void) {
    struct request *r = oldest_waiting();
    if (!r || state.running == MAX_BATCH || blocks_for_next_step(r) + state.running > state.kv_blocks_free)
        return NULL;
    if (r->state == PREEMPTED) {
        infermeter_request_resumed(metrics.handle, &r->metrics, metrics_now());
    } else if (!r->is_prefilled) {
        infermeter_request_scheduled(metrics.handle, &r->metrics, metrics_now());
        infermeter_request_prompt(metrics.handle, &r->metrics, r->prompt_tokens, r->cached_tokens);
        infermeter_prefix_lookup(metrics.handle, r->prompt_tokens, r->cached_tokens);
    }
    r->state = RUNNING;
    state.waiting--;
    state.running++;
    hold_blocks(r, blocks_for_next_step(r));
    return r;
}

/* It loses its blocks, so it will be prefilled again with what it has generated. */
static void preempt(struct request *r) {
    infermeter_request_preempted(metrics.handle, &r->metrics, metrics_now());
    r->state = PREEMPTED;
    r->is_prefilled = false;
    state.running--;
    state.waiting++;
    hold_blocks(r, 0);
}

/* The youngest give way until the rest can grow. */
static void make_room(void) {
    for (;;) {
        struct request *youngest = NULL;
        uint32_t needed = 0;
        for (struct request *r = requests; r < requests + MAX_REQUESTS; r++) {
            if (r->state != RUNNING)
                continue;
            needed += blocks_for_next_step(r);
            if (!youngest || r->number > youngest->number)
                youngest = r;
        }
        if (needed <= KV_BLOCKS)
            return;
        preempt(youngest);
    }
}

static struct plan plan_prefill(struct request *r) {
    infermeter_batch batch = {.prefill_requests = 1,
                              .prefill_tokens = context_tokens(r) - r->cached_tokens,
                              .prefill_context_tokens = r->cached_tokens};
    r->is_prefilled = true;
    return (struct plan){.batch = batch, .count = 1, .requests = {r}};
}

static struct plan plan_decode(void) {
    struct plan plan = {0};
    make_room();
    for (struct request *r = requests; r < requests + MAX_REQUESTS; r++) {
        if (r->state != RUNNING)
            continue;
        hold_blocks(r, blocks_for_next_step(r));
        plan.requests[plan.count++] = r;
        plan.batch.decode_requests++;
        plan.batch.draft_tokens += MODEL_DRAFTS;
        plan.batch.context_tokens += context_tokens(r);
    }
    return plan;
}

struct plan scheduler_plan(void) {
    INFERMETER_PHASE_SCOPE(metrics.handle, metrics.schedule);
    pretend_to_work(150);
    for (struct request *r = admit(); r; r = admit())
        if (!r->is_prefilled)
            return plan_prefill(r);
    return plan_decode();
}

void scheduler_remove(struct request *r) {
    if (r->state == RUNNING)
        state.running--;
    else
        state.waiting--;
    hold_blocks(r, 0);
    r->state = FREE;
}

void scheduler_end(struct request *r, infermeter_outcome outcome, uint64_t t) {
    infermeter_request_end(metrics.handle, &r->metrics, outcome, t);
    scheduler_remove(r);
}

void scheduler_cancel_all(void) {
    for (struct request *r = requests; r < requests + MAX_REQUESTS; r++)
        if (r->state != FREE)
            scheduler_end(r, INFERMETER_CANCELLED, metrics_now());
}

void scheduler_publish(void) {
    infermeter_publish(metrics.handle, &state);
}
