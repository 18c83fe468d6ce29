#include "traffic.h"

#include "chance.h"
#include "ledger.h"
#include "tally.h"

#include <inttypes.h>

enum { DRAFTS = 4, STEPS_BETWEEN_PAUSES = 250 };
/* In an incident, steps take this many times as long, and requests queue for about so many seconds. */
enum { INCIDENT_SLOWNESS = 4, INCIDENT_QUEUE_SECONDS = 20 };

static int64_t to_ns(double seconds) {
    return (int64_t)(seconds * 1e9);
}

static double to_seconds(int64_t ns) {
    return (double)ns / 1e9;
}

static bool happens(struct traffic *traffic, double share) {
    return chance_uniform(&traffic->chance) < share;
}

static double lognormal(struct traffic *traffic, double median, double sigma) {
    return chance_lognormal(&traffic->chance, median, sigma);
}

static double near(struct traffic *traffic, double middle, double share) {
    return chance_near(&traffic->chance, middle, share);
}

static double slowness(const struct traffic *traffic) {
    return traffic->is_in_incident ? INCIDENT_SLOWNESS : 1;
}

static double add_phase(const char *name, double seconds) {
    tally_samples(FIGURE_PHASES, name, seconds, 1);
    return seconds;
}

static double run_prefill(struct traffic *traffic, struct batch *batch) {
    double prompt = 1 + lognormal(traffic, 400, 0.9);
    double cached = happens(traffic, 0.6) ? prompt * chance_uniform(&traffic->chance) : 0;
    batch->prefill_requests = 1;
    batch->prefill_tokens = 1 + (uint32_t)(prompt - cached);
    batch->prefill_context_tokens = (uint64_t)cached;
    double seconds = slowness(traffic) * near(traffic, 0.003 + 30e-6 * batch->prefill_tokens, 0.1);
    tally_samples(FIGURE_LANES, "prefill", seconds, 1);
    return add_phase("prefill", seconds);
}

static double run_decode(struct traffic *traffic, struct batch *batch, double running) {
    batch->decode_requests = 1 + (uint32_t)near(traffic, running, 0.25);
    batch->draft_tokens = DRAFTS * batch->decode_requests;
    batch->context_tokens = (uint64_t)near(traffic, 750.0 * batch->decode_requests, 0.2);
    double seconds = slowness(traffic) * near(traffic, 0.011 + 0.25e-6 * (double)batch->context_tokens, 0.3);
    tally_samples(FIGURE_LANES, "decode", seconds, 1);
    add_phase("verify", seconds);
    for (int draft = 0; draft < DRAFTS; draft++)
        seconds += add_phase("draft", near(traffic, 0.001, 0.25));
    tally_sum(FIGURE_VERIFIES, "", batch->decode_requests);
    tally_sum(FIGURE_DRAFTED, "", batch->draft_tokens);
    return seconds;
}

/* Its requests get from one token to one more than the drafts, in equal shares. */
static void add_outputs(uint32_t requests, double gap_seconds) {
    tally_samples(FIGURE_OUTPUT_GAP, "", gap_seconds, requests);
    for (uint32_t tokens = 1; tokens <= DRAFTS + 1; tokens++) {
        uint32_t share = (requests + tokens - 1) / (DRAFTS + 1);
        tally_samples(FIGURE_ITL, "", gap_seconds / tokens, share * tokens);
        tally_sum(FIGURE_GENERATED_TOKENS, "", share * tokens);
        tally_sum(FIGURE_ACCEPTED, "", share * (tokens - 1));
    }
}

/* Returns its length. */
static double make_step(struct traffic *traffic, struct batch *batch, double running) {
    double seconds = add_phase("schedule", near(traffic, 0.00025, 0.35));
    bool is_prefill = happens(traffic, 1.0 / STEPS_PER_REQUEST);
    seconds += is_prefill ? run_prefill(traffic, batch) : run_decode(traffic, batch, running);
    uint32_t size = batch->prefill_requests + batch->decode_requests;
    seconds += add_phase("sample", near(traffic, 0.0005 + 20e-6 * size, 0.35));
    float length = (float)seconds;
    ledger_add_step(length);
    tally_batch(batch, length);
    tally_sample(FIGURE_STEP_DURATION, length);
    tally_sample(FIGURE_STEP_GAP, near(traffic, 0.00016, 0.7));
    tally_sample(FIGURE_STEP_PREFILL, batch->prefill_tokens);
    tally_sample(FIGURE_STEP_DECODE, batch->decode_requests);
    tally_sample(FIGURE_STEP_CONTEXT, (double)batch->context_tokens);
    tally_sample(FIGURE_CPU_WAIT, happens(traffic, 0.4) ? near(traffic, 0.0003, 0.95) : 0);
    tally_sample(FIGURE_BATCH_SIZE, size);
    tally_sum(FIGURE_TICKS, "", 1);
    if (happens(traffic, 1.0 / STEPS_BETWEEN_PAUSES))
        tally_samples(FIGURE_PAUSES, "gc", near(traffic, 0.03, 0.3), 1);
    return length;
}

static void make_steps(struct traffic *traffic, double load) {
    double running = near(traffic, 20 * load, 0.4);
    double gap_seconds = 0;
    for (int64_t i = 0; i < STEPS_PER_REQUEST * traffic->requests_per_second; i++) {
        struct batch batch = {0};
        gap_seconds += make_step(traffic, &batch, running);
        if (!batch.decode_requests)
            continue;
        add_outputs(batch.decode_requests, gap_seconds);
        gap_seconds = 0;
    }
    tally_gauge(FIGURE_RUNNING, floor(running));
    tally_gauge(FIGURE_WAITING, floor(near(traffic, traffic->is_in_incident ? 200 : 2 * load, 1)));
    tally_gauge(FIGURE_KV_USAGE, running / 45);
    tally_sum(FIGURE_LIVE_SECONDS, "", near(traffic, 1, 0.001));
}

static enum outcome choose_outcome(struct traffic *traffic) {
    static const double SHARES[OUTCOME_COUNT] = {
        [OUTCOME_LENGTH] = 0.09, [OUTCOME_CANCELLED] = 0.03, [OUTCOME_TIMEOUT] = 0.004, [OUTCOME_ERROR] = 0.006};
    double left = chance_uniform(&traffic->chance);
    for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++) {
        left -= SHARES[outcome];
        if (left < 0)
            return outcome;
    }
    return OUTCOME_COMPLETED;
}

static void choose_parts(struct traffic *traffic, struct request_row *row, double load) {
    double queue = traffic->is_in_incident ? near(traffic, INCIDENT_QUEUE_SECONDS, 0.5)
                                           : lognormal(traffic, 0.02 * load * load, 1.1);
    double uncached = (double)(row->prompt_tokens - row->cached_tokens);
    double decode = near(traffic, 0.005 * (double)row->output_tokens, 0.2);
    row->ns[PART_QUEUE] = to_ns(queue);
    row->ns[PART_PREFILL] = to_ns(near(traffic, 0.003 + 30e-6 * uncached, 0.1));
    row->ns[PART_DECODE] = to_ns(decode);
    row->ns[PART_OTHER_DECODE] = to_ns(near(traffic, 0.4 * load * decode, 0.5));
    row->ns[PART_OTHER_PREFILL] = to_ns(near(traffic, 0.3 * load * decode, 0.9));
    row->ns[PART_CPU_WAIT] = to_ns(near(traffic, 0.01 * decode, 0.9));
    row->ns[PART_BETWEEN_STEPS] = to_ns(near(traffic, 0.004 * decode, 0.5));
    row->ns[PART_SLOW_STEP] = to_ns((slowness(traffic) - 1) * decode);
    row->ns[PART_PAUSE] = happens(traffic, 0.3) ? to_ns(near(traffic, 0.03, 0.3)) : 0;
    row->preemptions = happens(traffic, 0.03);
    row->ns[PART_PREEMPTED] = row->preemptions ? to_ns(lognormal(traffic, 0.12, 0.7)) : 0;
    for (enum part part = 0; part < PART_COUNT; part++)
        row->duration_ns += (int64_t)row->ns[part];
    row->scheduled_ns = (int64_t)row->ns[PART_QUEUE];
    row->first_token_ns = row->scheduled_ns + (int64_t)row->ns[PART_PREFILL];
    row->longest_gap_ns = 1000 * (int64_t)lognormal(traffic, 70000, 0.5);
}

static void choose_cause(struct traffic *traffic, struct request_row *row) {
    row->cause = PART_NONE;
    if (traffic->is_in_incident || row->ns[PART_QUEUE] > row->ns[PART_OTHER_PREFILL])
        row->cause = PART_QUEUE;
    else if (row->serial > 1 && happens(traffic, 0.36))
        row->cause = PART_OTHER_PREFILL;
    else if (happens(traffic, 0.5))
        row->cause = PART_OTHER_DECODE;
    if (row->cause != PART_OTHER_PREFILL)
        return;
    row->culprit = traffic->last_id;
    row->culprit_serial = row->serial - 1;
    row->culprit_tokens = (uint32_t)lognormal(traffic, 1500, 0.5);
}

static void tally_request(const struct request_row *row) {
    double decode = to_seconds(row->duration_ns - row->first_token_ns);
    tally_sum(FIGURE_OUTCOMES, OUTCOME_NAMES[row->ending], 1);
    tally_sum(FIGURE_EXPLAINED, "", 1);
    for (enum part part = 0; part < PART_COUNT; part++)
        tally_sum(FIGURE_PARTS, PART_NAMES[part], to_seconds((int64_t)row->ns[part]));
    tally_sum(FIGURE_PROMPT_TOKENS, "", (double)row->prompt_tokens);
    tally_sum(FIGURE_PREFIX_QUERIED, "", (double)row->prompt_tokens);
    tally_sum(FIGURE_CACHED_TOKENS, "", (double)row->cached_tokens);
    tally_sum(FIGURE_PREFIX_HIT, "", (double)row->cached_tokens);
    tally_sum(FIGURE_FINISHED_TOKENS, "", (double)row->output_tokens);
    tally_sum(FIGURE_PREEMPTIONS, "", row->preemptions);
    tally_samples(FIGURE_PREEMPTED_TIME, "", to_seconds((int64_t)row->ns[PART_PREEMPTED]), row->preemptions);
    tally_sample(FIGURE_REQUEST_TIME, to_seconds(row->duration_ns));
    tally_sample(FIGURE_TTFT, to_seconds(row->first_token_ns));
    tally_sample(FIGURE_QUEUE_TIME, to_seconds(row->scheduled_ns));
    tally_sample(FIGURE_PREFILL_TIME, to_seconds(row->first_token_ns - row->scheduled_ns));
    tally_sample(FIGURE_DECODE_TIME, decode);
    tally_sample(FIGURE_TPOT, decode / (double)(row->output_tokens - 1));
    tally_sample(FIGURE_REQUEST_PROMPT, (double)row->prompt_tokens);
    tally_sample(FIGURE_REQUEST_OUTPUT, (double)row->output_tokens);
}

static void make_up_name(struct traffic *traffic, const char *prefix, char *name, size_t size) {
    uint64_t first = chance_bits(&traffic->chance);
    snprintf(name, size, "%s%016" PRIx64 "%016" PRIx64, prefix, first, chance_bits(&traffic->chance));
}

static void make_request(struct traffic *traffic, int64_t end_ns, double load, struct parcel *news) {
    char id[ID_BYTES + 1];
    char trace_id[TRACE_ID_BYTES + 1];
    make_up_name(traffic, "chatcmpl-", id, sizeof id);
    make_up_name(traffic, "", trace_id, sizeof trace_id);
    struct request_row row = {.id = id, .trace_id = trace_id, .labels = traffic->labels, .behind = PART_NONE};
    row.serial = ++traffic->request_count;
    row.ending = choose_outcome(traffic);
    row.short_of = traffic->is_in_incident ? SHORT_OF_KV : SHORT_OF_NEITHER;
    row.prompt_tokens = 1 + (int64_t)lognormal(traffic, 400, 0.9);
    if (happens(traffic, 0.6))
        row.cached_tokens = (int64_t)((double)row.prompt_tokens * chance_uniform(&traffic->chance));
    row.output_tokens = 2 + (int64_t)lognormal(traffic, 160, 0.8);
    choose_parts(traffic, &row, load);
    choose_cause(traffic, &row);
    row.begin_unix_ns = end_ns - row.duration_ns;
    tally_request(&row);
    ledger_add_request(&row, traffic->is_in_incident);
    parcel_add_request(news, row.serial, row.serial, &row);
    memcpy(traffic->last_id, id, sizeof id);
}

void traffic_make_second(struct traffic *traffic, int64_t unix_seconds, struct parcel *news) {
    double load = 1 + 0.5 * sin(2 * M_PI * (double)(unix_seconds % 86400) / 86400);
    make_steps(traffic, load);
    while (traffic->next_end < 1) {
        make_request(traffic, unix_seconds * (int64_t)NS_PER_SECOND + to_ns(traffic->next_end), load, news);
        traffic->next_end -= log(chance_uniform(&traffic->chance)) / (load * (double)traffic->requests_per_second);
    }
    traffic->next_end -= 1;
}
