/* A simulated inference engine: it runs no model, and sleeps where a real one would compute. It is
 * shaped like a continuous-batching server with speculative decoding, to show where each call goes. */
#include <infermeter.h>
#include <infermeter/log.h>
#include <infermeter/request.h>
#include <infermeter/speculation.h>
#include <infermeter/step.h>

#include <math.h>

static const char USAGE[] = "Usage: simulated_engine [SECONDS [MODEL]]\n\n"
                            "Records made-up figures for infermeterd, under the name MODEL (simulated-8b by default).\n"
                            "It runs for SECONDS, or until Ctrl-C if that is 0 or left out.\n";

enum { MAX_REQUESTS = 96, MAX_BATCH = 32, KV_BLOCKS = 2048, BLOCK_TOKENS = 16, DRAFTS = 4 };

struct request {
    enum { FREE, WAITING, RUNNING } state;
    uint32_t prompt_tokens;
    uint32_t tokens_left;
    uint32_t blocks;
    infermeter_request metrics;
};

static struct request requests[MAX_REQUESTS];
static infermeter_scheduler_state state = {
    .kv_blocks_free = KV_BLOCKS, .kv_blocks_total = KV_BLOCKS, .kv_block_tokens = BLOCK_TOKENS};
static volatile sig_atomic_t stopping;

static infermeter *m;
static infermeter_phase_id schedule_phase;
static infermeter_phase_id prefill_phase;
static infermeter_phase_id draft_phase;
static infermeter_phase_id verify_phase;
static infermeter_phase_id sample_phase;
static infermeter_lane_id prefill_lane;
static infermeter_lane_id decode_lane;
static infermeter_counter_id all_accepted;
static infermeter_counter_id some_rejected;
static infermeter_counter_id rejected_requests;

static void register_metrics(const char *model) {
    m = infermeter_open(model);
    if (infermeter_error(m))
        fprintf(stderr, "infermeter: %s\n", infermeter_error_text(m));
    schedule_phase = infermeter_phase(m, "schedule");
    prefill_phase = infermeter_phase(m, "prefill");
    draft_phase = infermeter_phase(m, "draft");
    verify_phase = infermeter_phase(m, "verify");
    sample_phase = infermeter_phase(m, "sample");
    prefill_lane = infermeter_lane(m, "prefill");
    decode_lane = infermeter_lane(m, "decode");
    all_accepted = infermeter_spec_outcome(m, "draft_model", "all_accepted");
    some_rejected = infermeter_spec_outcome(m, "draft_model", "some_rejected");
    rejected_requests =
        infermeter_counter(m, "simulated_rejected_requests_total", "Requests turned away by a full queue.", NULL);
}

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static double exponential(double mean) {
    return -mean * log(1 - drand48());
}
static void pretend_to_work(double microseconds) {
    usleep((useconds_t)(microseconds * (0.85 + exponential(0.15))));
}

/* A real engine would time the stream with events: see infermeter/cuda.h. */
static void pretend_to_use_gpu(infermeter_lane_id lane, double microseconds) {
    uint64_t start = infermeter_now(m);
    pretend_to_work(microseconds);
    infermeter_lane_span(m, lane, start, infermeter_now(m));
}

static void arrive(void) {
    for (struct request *r = requests; r < requests + MAX_REQUESTS; r++) {
        if (r->state != FREE)
            continue;
        *r = (struct request){.state = WAITING,
                              .prompt_tokens = 32 + (uint32_t)fmin(exponential(500), 4000),
                              .tokens_left = 8 + (uint32_t)fmin(exponential(220), 1000)};
        r->blocks = (r->prompt_tokens + r->tokens_left) / BLOCK_TOKENS + 1;
        infermeter_request_begin(m, &r->metrics, r->prompt_tokens, infermeter_now(m));
        state.waiting++;
        return;
    }
    infermeter_add(m, rejected_requests, 1);
    INFERMETER_LOG_ONCE(m, INFERMETER_LOG_WARN, "queue full", infermeter_integer("limit", MAX_REQUESTS));
}

/* Admits the next waiting request that fits, if any does. */
static struct request *schedule(void) {
    static size_t turn;
    INFERMETER_PHASE_SCOPE(m, schedule_phase);
    pretend_to_work(150);
    for (size_t i = 0; i < MAX_REQUESTS && state.running < MAX_BATCH; i++) {
        struct request *r = &requests[turn++ % MAX_REQUESTS];
        if (r->state != WAITING || r->blocks > state.kv_blocks_free)
            continue;
        r->state = RUNNING;
        state.waiting--;
        state.running++;
        state.kv_blocks_free -= r->blocks;
        infermeter_request_scheduled(m, &r->metrics, infermeter_now(m));
        return r;
    }
    return NULL;
}

static void emit(struct request *r, uint32_t tokens, uint64_t t) {
    tokens = tokens < r->tokens_left ? tokens : r->tokens_left;
    infermeter_request_output(m, &r->metrics, tokens, t);
    r->tokens_left -= tokens;
    bool cancelled = drand48() < 0.0004;
    if (r->tokens_left && !cancelled)
        return;
    infermeter_outcome outcome = INFERMETER_COMPLETED;
    if (cancelled)
        outcome = INFERMETER_CANCELLED;
    else if (drand48() < 0.1)
        outcome = INFERMETER_LENGTH;
    infermeter_request_end(m, &r->metrics, outcome, t);
    r->state = FREE;
    state.running--;
    state.kv_blocks_free += r->blocks;
}

static void prefill(struct request *r) {
    INFERMETER_PHASE_SCOPE(m, prefill_phase);
    uint32_t cached = drand48() < 0.6 ? (uint32_t)(r->prompt_tokens * drand48()) : 0;
    infermeter_prefix_lookup(m, r->prompt_tokens, cached);
    pretend_to_use_gpu(prefill_lane, 3000 + 30.0 * (r->prompt_tokens - cached));
    emit(r, 1, infermeter_now(m));
}

/* The surer the drafter is of a token, the likelier it is to be accepted. */
static uint32_t judge_drafts(void) {
    float logprobs[DRAFTS];
    uint32_t accepted = 0;
    for (size_t i = 0; i < DRAFTS; i++)
        logprobs[i] = (float)-exponential(drand48() < 0.7 ? 0.06 : 1.2);
    while (accepted < DRAFTS && drand48() < 0.97 * expf(logprobs[accepted]))
        accepted++;
    infermeter_spec_verify(m, DRAFTS, accepted);
    infermeter_spec_confidence(m, logprobs, DRAFTS, accepted);
    infermeter_add(m, accepted == DRAFTS ? all_accepted : some_rejected, 1);
    return accepted;
}

static void decode(void) {
    uint64_t t = infermeter_now(m);
    for (size_t i = 0; i < DRAFTS; i++) {
        pretend_to_work(900);
        t = infermeter_mark(m, draft_phase, t);
    }
    pretend_to_use_gpu(decode_lane, 11000 + 250.0 * state.running);
    t = infermeter_mark(m, verify_phase, t);
    pretend_to_work(400 + 20.0 * state.running);
    t = infermeter_mark(m, sample_phase, t);
    for (struct request *r = requests; r < requests + MAX_REQUESTS; r++)
        if (r->state == RUNNING)
            emit(r, judge_drafts() + 1, t);
}

static void step(void) {
    INFERMETER_STEP_SCOPE(m, state.running * (DRAFTS + 1));
    struct request *admitted = schedule();
    if (admitted)
        prefill(admitted);
    if (state.running)
        decode();
}

static void on_signal(int number) {
    stopping = number;
}

static bool parse_seconds(const char *text, double *seconds) {
    char *end;
    *seconds = strtod(text, &end);
    return end != text && !*end && *seconds >= 0;
}

int main(int argc, char **argv) {
    double seconds = 0;
    if (argc == 2 && strcmp(argv[1], "--help") == 0) {
        fputs(USAGE, stdout);
        return EXIT_SUCCESS;
    }
    if (argc > 3 || (argc > 1 && !parse_seconds(argv[1], &seconds)) || (argc > 2 && argv[2][0] == '-')) {
        fputs(USAGE, stderr);
        return 2;
    }

    signal(SIGINT, on_signal);
    signal(SIGTERM, on_signal);
    register_metrics(argc > 2 ? argv[2] : "simulated-8b");
    puts("This engine is simulated: it runs no model, and its figures are made up.");
    fflush(stdout);

    double start = seconds_now();
    double end = seconds > 0 ? start + seconds : INFINITY;
    double next_arrival = start;
    while (!stopping) {
        double now = seconds_now();
        if (now >= end)
            break;
        /* The load swells and ebbs, so that the queue has something to show. */
        while (next_arrival <= now) {
            arrive();
            next_arrival += exponential(1 / (9 + 6 * sin((now - start) / 6)));
        }
        if (state.waiting || state.running)
            step();
        else
            pretend_to_work(2000);
        infermeter_publish(m, &state);
    }
    for (struct request *r = requests; r < requests + MAX_REQUESTS; r++)
        if (r->state != FREE)
            infermeter_request_end(m, &r->metrics, INFERMETER_CANCELLED, infermeter_now(m));
    infermeter_close(m);
    return EXIT_SUCCESS;
}
