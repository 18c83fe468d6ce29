#include "scheduler.h"

#include "metrics.h"
#include "model.h"
#include "pretend.h"

enum { BLOCK_TOKENS = 16 };

static struct scheduler_settings limits;
static struct request slots[MAX_REQUESTS];

/* In order of arrival. The oldest are admitted and the youngest give way, so those that run come first. */
static struct request *requests[MAX_REQUESTS];
static uint32_t request_count;
static uint32_t running;
static uint32_t held_blocks;
static uint32_t lent_blocks;

void scheduler_start(const struct scheduler_settings *settings) {
    limits = *settings;
}

bool scheduler_has_room(void) {
    return request_count < limits.max_requests;
}

bool scheduler_has_work(void) {
    return request_count > 0;
}

uint32_t scheduler_running(void) {
    return running;
}

struct request *scheduler_add(const struct request *request) {
    struct request *r = slots;
    while (r->state != FREE)
        r++;
    *r = *request;
    r->state = WAITING;
    r->blocks = 0;
    requests[request_count++] = r;
    return r;
}

static uint32_t least(uint32_t a, uint32_t b) {
    return a < b ? a : b;
}

void scheduler_lend_blocks(uint32_t blocks) {
    lent_blocks = least(blocks, limits.kv_blocks);
}

static uint32_t free_blocks(void) {
    return limits.kv_blocks - least(held_blocks + lent_blocks, limits.kv_blocks);
}

static uint32_t context_tokens(const struct request *r) {
    return r->prompt_tokens + r->output_tokens;
}

static uint32_t blocks_for_next_step(const struct request *r) {
    return (context_tokens(r) + MODEL_DRAFTS) / BLOCK_TOKENS + 1;
}

static void hold_blocks(struct request *r, uint32_t blocks) {
    held_blocks -= r->blocks;
    held_blocks += blocks;
    r->blocks = blocks;
}

/* A block is left over for each request that is running. */
enum shortage scheduler_shortage(void) {
    if (running == 0 || running == request_count)
        return SHORT_OF_NOTHING;
    if (running == limits.max_batch)
        return SHORT_OF_BATCH_ROOM;
    return blocks_for_next_step(requests[running]) + running > free_blocks() ? SHORT_OF_KV_BLOCKS : SHORT_OF_NOTHING;
}

/* Returns NULL if none waits, or the next does not fit. */
static struct request *admit(void) {
    if (running == request_count || scheduler_shortage())
        return NULL;
    struct request *r = requests[running++];
    /* One that waits and has output was prefilled by another process. */
    if (r->state == PREEMPTED || !r->output_tokens)
        r->tokens_to_prefill = context_tokens(r) - r->cached_tokens;
    if (r->state == PREEMPTED) {
        infermeter_request_resumed(metrics.handle, &r->metrics, metrics_now());
    } else if (!r->output_tokens) {
        infermeter_request_scheduled(metrics.handle, &r->metrics, metrics_now());
        infermeter_request_prompt(metrics.handle, &r->metrics, r->prompt_tokens, r->cached_tokens);
        infermeter_prefix_lookup(metrics.handle, r->prompt_tokens, r->cached_tokens);
    }
    r->state = RUNNING;
    hold_blocks(r, blocks_for_next_step(r));
    return r;
}

/* The youngest give way until the rest can grow. They will be prefilled again, with what they have generated. */
static void make_room(void) {
    for (uint32_t i = 0; i < running; i++)
        hold_blocks(requests[i], blocks_for_next_step(requests[i]));
    while (running > 1 && held_blocks + lent_blocks > limits.kv_blocks) {
        struct request *r = requests[--running];
        infermeter_request_preempted(metrics.handle, &r->metrics, metrics_now());
        r->state = PREEMPTED;
        hold_blocks(r, 0);
    }
}

static void add_to_plan(struct plan *plan, struct request *r) {
    infermeter_batch *batch = &plan->batch;
    uint32_t tokens = r->tokens_to_prefill;
    if (limits.chunk_tokens)
        tokens = least(tokens, limits.chunk_tokens - batch->prefill_tokens);
    if (tokens) {
        batch->prefill_requests++;
        batch->prefill_tokens += tokens;
        batch->prefill_context_tokens += context_tokens(r) - r->tokens_to_prefill;
        r->tokens_to_prefill -= tokens;
    } else {
        batch->decode_requests++;
        batch->draft_tokens += MODEL_DRAFTS;
        batch->context_tokens += context_tokens(r);
    }
    plan->shares[plan->count++] = (struct share){r, tokens};
}

static void add_running_to_plan(struct plan *plan) {
    make_room();
    for (uint32_t i = 0; i < running; i++)
        add_to_plan(plan, requests[i]);
}

/* One whole prompt, or else all the decodes. */
static void plan_apart(struct plan *plan) {
    struct request *r = admit();
    while (r && !r->tokens_to_prefill)
        r = admit();
    if (r)
        add_to_plan(plan, r);
    else
        add_running_to_plan(plan);
}

/* All the decodes, and prompts until the chunk is full. So only the last to be admitted is ever half done. */
static void plan_mixed(struct plan *plan) {
    add_running_to_plan(plan);
    while (plan->batch.prefill_tokens < limits.chunk_tokens) {
        struct request *r = admit();
        if (!r)
            return;
        add_to_plan(plan, r);
    }
}

void scheduler_plan(struct plan *plan) {
    INFERMETER_PHASE_SCOPE(metrics.handle, metrics.schedule);
    pretend_to_work(WORK_SCHEDULE, 150);
    plan->batch = (infermeter_batch){0};
    plan->count = 0;
    if (limits.chunk_tokens)
        plan_mixed(plan);
    else
        plan_apart(plan);
}

void scheduler_remove(struct request *r) {
    uint32_t place = 0;
    while (requests[place] != r)
        place++;
    request_count--;
    for (; place < request_count; place++)
        requests[place] = requests[place + 1];
    if (r->state == RUNNING)
        running--;
    hold_blocks(r, 0);
    r->state = FREE;
}

void scheduler_end(struct request *r, infermeter_outcome outcome, uint64_t t) {
    infermeter_request_end(metrics.handle, &r->metrics, outcome, t);
    scheduler_remove(r);
}

void scheduler_cancel_all(void) {
    while (request_count)
        scheduler_end(requests[0], INFERMETER_CANCELLED, metrics_now());
}

void scheduler_publish(void) {
    infermeter_scheduler_state state = {.waiting = request_count - running,
                                        .running = running,
                                        .kv_blocks_free = free_blocks(),
                                        .kv_blocks_total = limits.kv_blocks,
                                        .kv_block_tokens = BLOCK_TOKENS};
    infermeter_publish(metrics.handle, &state);
}
