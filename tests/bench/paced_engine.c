/* An engine for the history's benchmark. It records what the simulated engine does, at exactly 50 steps and 10 requests
 * a second, with ids as long as vLLM's. It prints a line once it has started, and ends with its input.
 *
 *   paced_engine busy|idle
 */
#include <infermeter.h>
#include <infermeter/host.h>
#include <infermeter/request.h>
#include <infermeter/speculation.h>
#include <infermeter/step.h>

#include <math.h>
#include <poll.h>

enum { STEP_NS = 20000000, STEPS_PER_REQUEST = 5, RUNNING = 20, DRAFTS = 4, KV_BLOCKS = 2048, BLOCK_TOKENS = 16 };

static infermeter *m;
static infermeter_phase_id schedule, prefill, draft, verify, sample;
static infermeter_lane_id prefill_lane, decode_lane;
static struct slot {
    infermeter_request request;
    uint32_t context_tokens; /* 0 while it is free */
} slots[RUNNING];

static double lognormal(double median, double sigma) {
    double radius = sqrt(-2 * log(1 - drand48()));
    return median * exp(sigma * radius * cos(2 * M_PI * drand48()));
}

/* Returns its end. The longest of each add up to less than a step's interval. */
static uint64_t add_phase(infermeter_phase_id phase, uint64_t start_ns, double longest_ns) {
    uint64_t end_ns = start_ns + (uint64_t)(longest_ns * (0.6 + 0.4 * drand48()));
    infermeter_phase_span(m, phase, start_ns, end_ns);
    return end_ns;
}

static void make_up_hex(char *digits, size_t count) {
    for (size_t i = 0; i < count; i++)
        digits[i] = "0123456789abcdef"[lrand48() % 16];
}

static infermeter_batch admit(struct slot *slot, uint64_t t) {
    char id[] = "chatcmpl-00000000000000000000000000000000";
    char traceparent[] = "00-00000000000000000000000000000000-0000000000000001-01";
    make_up_hex(id + strlen("chatcmpl-"), 32);
    make_up_hex(traceparent + strlen("00-"), 32);
    uint32_t prompt = 1 + (uint32_t)lognormal(400, 0.9);
    uint32_t cached = drand48() < 0.6 ? (uint32_t)(prompt * drand48()) : 0;
    if (slot->context_tokens)
        infermeter_request_end(m, &slot->request, drand48() < 0.01 ? INFERMETER_ERROR : INFERMETER_COMPLETED, t);
    slot->context_tokens = prompt;
    infermeter_request_begin(m, &slot->request, prompt, t - (uint64_t)lognormal(20e6, 1));
    infermeter_request_identify(m, &slot->request, id, traceparent);
    infermeter_request_scheduled(m, &slot->request, t);
    infermeter_request_prompt(m, &slot->request, prompt, cached);
    infermeter_prefix_lookup(m, prompt, cached);
    return (infermeter_batch){
        .prefill_requests = 1, .prefill_tokens = prompt - cached, .prefill_context_tokens = cached};
}

static infermeter_batch plan_decodes(void) {
    infermeter_batch batch = {0};
    for (const struct slot *slot = slots; slot < slots + RUNNING; slot++) {
        batch.decode_requests += slot->context_tokens != 0;
        batch.context_tokens += slot->context_tokens;
    }
    batch.draft_tokens = DRAFTS * batch.decode_requests;
    return batch;
}

static void publish(void) {
    infermeter_batch batch = plan_decodes();
    infermeter_scheduler_state state = {.running = batch.decode_requests,
                                        .kv_blocks_free = KV_BLOCKS - batch.context_tokens / BLOCK_TOKENS % KV_BLOCKS,
                                        .kv_blocks_total = KV_BLOCKS,
                                        .kv_block_tokens = BLOCK_TOKENS};
    infermeter_publish(m, &state);
}

static void emit_decodes(uint64_t t) {
    for (struct slot *slot = slots; slot < slots + RUNNING; slot++) {
        if (!slot->context_tokens)
            continue;
        uint32_t accepted = (uint32_t)lrand48() % (DRAFTS + 1);
        infermeter_spec_verify(m, DRAFTS, accepted);
        infermeter_request_output(m, &slot->request, accepted + 1, t);
        slot->context_tokens += accepted + 1;
    }
}

/* The step has just passed, so none of its times lies ahead. */
static void record_step(bool is_prefill, uint64_t t) {
    struct slot *slot = &slots[lrand48() % RUNNING];
    infermeter_batch batch = is_prefill ? admit(slot, t) : plan_decodes();
    infermeter_step step;
    infermeter_step_begin(m, &step, batch.prefill_tokens + batch.decode_requests + batch.draft_tokens, t);
    infermeter_step_batch(m, &step, &batch);
    t = add_phase(schedule, t, 300e3);
    for (int i = 0; i < DRAFTS && !is_prefill; i++)
        t = add_phase(draft, t, 1e6);
    uint64_t computed_ns = add_phase(is_prefill ? prefill : verify, t, 14e6);
    infermeter_lane_span(m, is_prefill ? prefill_lane : decode_lane, t, computed_ns);
    t = add_phase(sample, computed_ns, 1e6);
    if (is_prefill)
        infermeter_request_output(m, &slot->request, 1, t);
    else
        emit_decodes(t);
    infermeter_step_end(m, &step, t);
    infermeter_sample_cpu_wait(m);
    publish();
}

int main(int argc, char **argv) {
    if (argc != 2)
        return EXIT_FAILURE;
    int patience_ms = strcmp(argv[1], "idle") == 0 ? -1 : 0;
    m = infermeter_open("paced");
    schedule = infermeter_phase(m, "schedule");
    prefill = infermeter_phase(m, "prefill");
    draft = infermeter_phase(m, "draft");
    verify = infermeter_phase(m, "verify");
    sample = infermeter_phase(m, "sample");
    prefill_lane = infermeter_lane(m, "prefill");
    decode_lane = infermeter_lane(m, "decode");
    publish();
    puts("started");
    fflush(stdout);
    uint64_t t = infermeter_now(m);
    for (uint64_t step = 0; poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, patience_ms) == 0; step++) {
        t += STEP_NS;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                        &(struct timespec){(time_t)(t / 1000000000), (long)(t % 1000000000)}, NULL);
        record_step(step % STEPS_PER_REQUEST == 0, t - STEP_NS);
    }
    infermeter_close(m);
    return EXIT_SUCCESS;
}
