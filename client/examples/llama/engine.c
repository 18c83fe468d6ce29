#include "engine.h"

#include <infermeter/host.h>
#include <infermeter/log.h>
#include <infermeter/request.h>
#include <infermeter/speculation.h>
#include <infermeter/step.h>

/* Lookup wants this many tokens to match. */
enum { LOOKUP_TOKENS = 3 };

/* After a draft less likely than 30%, further ones would seldom be reached. */
static const float LEAST_LOGPROB_TO_GO_ON = -1.2F;

struct request {
    struct request *next;
    infermeter_request metrics;
    uint32_t prompt_tokens;
    uint32_t count;
    uint32_t limit;
    llama_token tokens[]; /* the prompt and the output, `count` in all, and during a step the drafts */
};

struct drafts {
    enum draft_mode mode;
    uint32_t count;
    float logprobs[ENGINE_MAX_DRAFTS]; /* only a model's drafts have these */
};

void engine_start(struct engine *engine, struct engine_settings settings) {
    static const char *const MODES[] = {"draft_model", "prompt_lookup"};
    static const char *const OUTCOMES[] = {"none_accepted", "some_accepted", "all_accepted"};
    infermeter *m = infermeter_open(settings.target->name);
    if (infermeter_error(m))
        fprintf(stderr, "infermeter: %s\n", infermeter_error_text(m));
    *engine = (struct engine){.settings = settings, .m = m};
    engine->tokenize = infermeter_phase(m, "tokenize");
    engine->prefill = infermeter_phase(m, "prefill");
    engine->decode = infermeter_phase(m, "decode");
    engine->sample = infermeter_phase(m, "sample");
    engine->print = infermeter_phase(m, "print");
    if (settings.drafter || settings.lookup) {
        engine->draft = infermeter_phase(m, "draft");
        engine->verify = infermeter_phase(m, "verify");
    }
    const bool uses[] = {settings.drafter != NULL, settings.lookup};
    for (enum draft_mode mode = 0; mode < DRAFT_MODES; mode++)
        for (enum verify_outcome outcome = 0; uses[mode] && outcome < VERIFY_OUTCOMES; outcome++)
            engine->verify_outcomes[mode][outcome] = infermeter_spec_outcome(m, MODES[mode], OUTCOMES[outcome]);
    /* The handle needs the model's name, which the load reads, so this pause is told of when it is over. */
    if (settings.load_start_ns)
        infermeter_pause_span(m, infermeter_pause(m, "load_weights"), settings.load_start_ns, infermeter_now(m));
    INFERMETER_LOG(m, INFERMETER_LOG_INFO, "model loaded",
                   infermeter_integer("context_tokens", settings.target->capacity),
                   infermeter_text("drafter", settings.drafter ? settings.drafter->name : "none"));
}

/* llama.cpp's cache is not paged: a block is one token. */
static void publish(const struct engine *engine) {
    const struct model *target = engine->settings.target;
    const struct request *running = engine->first;
    infermeter_scheduler_state state = {.running = running != NULL,
                                        .waiting = engine->queued - (running != NULL),
                                        .prefilling = running && running->count == running->prompt_tokens,
                                        .kv_blocks_free = target->capacity - (running ? running->count : 0),
                                        .kv_blocks_total = target->capacity,
                                        .kv_block_tokens = 1};
    infermeter_publish(engine->m, &state);
}

static void end_request(struct engine *engine, struct request *r, infermeter_outcome outcome) {
    infermeter_request_end(engine->m, &r->metrics, outcome, infermeter_now(engine->m));
    engine->totals.outcomes[outcome]++;
    free(r);
}

/* For the client's mistakes, which no objective and no alert holds against the engine. */
static void refuse_request(struct engine *engine, struct request *r) {
    infermeter_request_refuse(engine->m, &r->metrics, infermeter_now(engine->m));
    engine->totals.outcomes[INFERMETER_ERROR]++;
    engine->totals.refused++;
    free(r);
}

static void report_failure(const struct engine *engine, const struct request *r, const char *reason) {
    fprintf(stderr, "A request with %u prompt tokens failed: %s.\n", r->prompt_tokens, reason);
    INFERMETER_LOG(engine->m, INFERMETER_LOG_ERROR, "request failed", infermeter_text("reason", reason),
                   infermeter_integer("prompt_tokens", r->prompt_tokens));
}

static struct request *dequeue(struct engine *engine) {
    struct request *r = engine->first;
    engine->first = r->next;
    if (--engine->queued == 0)
        publish(engine);
    return r;
}

void engine_submit(struct engine *engine, const char *prompt) {
    const struct model *target = engine->settings.target;
    uint64_t arrival = infermeter_phase_begin(engine->m, engine->tokenize, infermeter_now(engine->m));
    struct request *r = calloc(1, sizeof *r + target->capacity * sizeof *r->tokens);
    if (!r)
        abort();
    r->count = r->prompt_tokens = model_tokenize(target, prompt, r->tokens, target->capacity);
    r->limit = r->count + engine->settings.max_tokens;
    if (r->limit > target->capacity)
        r->limit = target->capacity;
    infermeter_phase_end_since(engine->m, engine->tokenize, arrival);
    char id[32];
    snprintf(id, sizeof id, "llama-%d-%u", (int)getpid(), ++engine->submitted);
    infermeter_request_begin(engine->m, &r->metrics, r->prompt_tokens, arrival);
    infermeter_request_identify(engine->m, &r->metrics, id, engine->settings.traceparent);
    engine->totals.prompt_tokens += r->prompt_tokens;

    if (r->count == 0 || r->count >= r->limit) {
        report_failure(engine, r, r->count ? "the prompt fills the context" : "the prompt is empty");
        refuse_request(engine, r);
        return;
    }
    *(engine->queued++ ? &engine->last->next : &engine->first) = r;
    engine->last = r;
}

/* Whatever the previous request left in the KV cache serves as a prefix cache. */
static infermeter_batch admit(struct engine *engine, struct request *r, uint64_t t) {
    uint32_t cached = model_rewind(engine->settings.target, r->tokens, r->count - 1);
    infermeter_request_scheduled(engine->m, &r->metrics, t);
    infermeter_prefix_lookup(engine->m, r->prompt_tokens, cached);
    infermeter_request_prompt(engine->m, &r->metrics, r->prompt_tokens, cached);
    engine->totals.cached_tokens += cached;
    engine->totals.prefill_tokens += r->count - cached;
    return (infermeter_batch){
        .prefill_requests = 1, .prefill_tokens = r->count - cached, .prefill_context_tokens = cached};
}

/* Both drafters stop short of an end token, so a request cannot end among its accepted drafts. */
static void draft_by_lookup(const struct model *target, struct request *r, uint32_t room, struct drafts *drafts) {
    llama_token *end = r->tokens + r->count;
    drafts->mode = DRAFT_BY_LOOKUP;
    for (const llama_token *next = end - 1; next - r->tokens >= LOOKUP_TOKENS; next--) {
        if (memcmp(next - LOOKUP_TOKENS, end - LOOKUP_TOKENS, LOOKUP_TOKENS * sizeof *next) != 0)
            continue;
        while (drafts->count < room && !model_is_end(target, *next))
            end[drafts->count++] = *next++;
        return;
    }
}

static void draft_by_model(struct model *drafter, struct request *r, uint32_t room, struct drafts *drafts) {
    drafts->mode = DRAFT_BY_MODEL;
    while (drafts->count < room && model_evaluate(drafter, r->tokens, r->count + drafts->count, 1)) {
        llama_token token = model_likeliest(drafter, 0, &drafts->logprobs[drafts->count]).token;
        if (model_is_end(drafter, token))
            return;
        r->tokens[r->count + drafts->count] = token;
        if (drafts->logprobs[drafts->count++] < LEAST_LOGPROB_TO_GO_ON)
            return;
    }
}

/* Lookup is nearly free, so it goes first. One place is left for the target's own token. */
static void draft(const struct engine_settings *settings, struct request *r, struct drafts *drafts) {
    uint32_t left = r->limit - r->count - 1;
    uint32_t room = left < settings->max_drafts ? left : settings->max_drafts;
    if (settings->lookup)
        draft_by_lookup(settings->target, r, room, drafts);
    if (settings->drafter && !drafts->count)
        draft_by_model(settings->drafter, r, room, drafts);
}

/* Keeps the drafts that the target would have chosen, and puts its own next choice after them.
 * Returns the number of drafts kept. */
static uint32_t sample(struct engine *engine, struct request *r, uint32_t drafted) {
    for (uint32_t accepted = 0;; accepted++) {
        struct choice choice = model_likeliest(engine->settings.target, drafted - accepted, NULL);
        infermeter_nan_outputs(engine->m, choice.saw_nan);
        engine->totals.nan_outputs += choice.saw_nan;
        llama_token *place = &r->tokens[r->count++];
        bool agrees = accepted < drafted && *place == choice.token;
        *place = choice.token;
        if (!agrees)
            return accepted;
    }
}

static void count_verify(struct engine *engine, const struct drafts *drafts, uint32_t accepted) {
    enum verify_outcome outcome = SOME_ACCEPTED;
    if (accepted == drafts->count)
        outcome = ALL_ACCEPTED;
    else if (!accepted)
        outcome = NONE_ACCEPTED;
    infermeter_spec_verify(engine->m, drafts->count, accepted);
    infermeter_add(engine->m, engine->verify_outcomes[drafts->mode][outcome], 1);
    if (drafts->mode == DRAFT_BY_MODEL)
        infermeter_spec_confidence(engine->m, drafts->logprobs, drafts->count, accepted);
    engine->totals.verifies++;
    engine->totals.draft_tokens += drafts->count;
    engine->totals.accepted_tokens += accepted;
}

/* Hands over the last `count` tokens, and ends the request if they finish it. */
static void emit(struct engine *engine, struct request *r, uint32_t count, uint64_t t) {
    const struct model *target = engine->settings.target;
    FILE *out = engine->settings.out;
    bool completed = model_is_end(target, r->tokens[r->count - 1]);
    bool finished = completed || r->count == r->limit;
    infermeter_request_output(engine->m, &r->metrics, count, t);
    engine->totals.generated_tokens += count;
    infermeter_phase_begin(engine->m, engine->print, t);
    if (out) {
        for (uint32_t i = r->count - count; i < r->count; i++)
            model_print(target, r->tokens[i], out);
        if (finished)
            fputc('\n', out);
        fflush(out);
    }
    infermeter_phase_end_since(engine->m, engine->print, t);
    if (finished)
        end_request(engine, dequeue(engine), completed ? INFERMETER_COMPLETED : INFERMETER_LENGTH);
}

static void advance(struct engine *engine, const infermeter_step *step) {
    const struct engine_settings *settings = &engine->settings;
    infermeter *m = engine->m;
    struct request *r = engine->first;
    struct drafts drafts = {0};
    bool is_new = r->count == r->prompt_tokens;

    infermeter_batch batch = {.decode_requests = 1, .context_tokens = r->count};
    infermeter_phase_id pass = engine->decode;
    uint64_t t = infermeter_now(m);
    if (is_new) {
        batch = admit(engine, r, t);
        pass = engine->prefill;
    } else if (settings->drafter || settings->lookup) {
        infermeter_phase_begin(m, engine->draft, t);
        draft(settings, r, &drafts);
        t = infermeter_phase_end_since(m, engine->draft, t);
        batch.draft_tokens = drafts.count;
        pass = drafts.count ? engine->verify : engine->decode;
    }
    infermeter_step_batch(m, step, &batch);

    infermeter_phase_begin(m, pass, t);
    bool has_run = model_evaluate(settings->target, r->tokens, r->count + drafts.count, drafts.count + 1);
    t = infermeter_phase_end_since(m, pass, t);
    if (!has_run) {
        report_failure(engine, r, "llama_decode refused the batch");
        end_request(engine, dequeue(engine), INFERMETER_ERROR);
        return;
    }

    infermeter_phase_begin(m, engine->sample, t);
    uint32_t accepted = sample(engine, r, drafts.count);
    t = infermeter_phase_end_since(m, engine->sample, t);
    if (drafts.count)
        count_verify(engine, &drafts, accepted);
    emit(engine, r, accepted + 1, t);
}

void engine_step(struct engine *engine) {
    infermeter_step step;
    infermeter_step_begin(engine->m, &step, engine->first->count, infermeter_now(engine->m));
    engine->totals.steps++;
    publish(engine);
    advance(engine, &step);
    infermeter_step_end(engine->m, &step, infermeter_now(engine->m));
    infermeter_sample_cpu_wait(engine->m);
}

void engine_stop(struct engine *engine) {
    while (engine->queued)
        end_request(engine, dequeue(engine), INFERMETER_CANCELLED);
    infermeter_close(engine->m);
}
