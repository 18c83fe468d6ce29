#include "otlp/sampling.h"

#include "base/least.h"
#include "base/random.h"

/* A request is unusually long if under 1% of its model's latest took as long, once there are a few of those. */
enum { MOST_COMPARED = 1000, FEWEST_COMPARED = 20, ONE_IN = 100 };

/* A delay makes a request slow if it is this much of it, and this long. */
#define LEAST_DELAY_SHARE 0.25
#define LEAST_DELAY_NS (100 * NS_PER_MS)

/* W3C Trace Context has the last 7 bytes of a trace's id be random. */
enum { RANDOM_DIGITS = 14 };

const char *const KEEP_REASON_NAMES[NOT_KEPT] = {"failed", "slow", "caller", "ratio"};

struct latest {
    float seconds[MOST_COMPARED];
    uint64_t count;
};

struct usual_times {
    uint64_t model_id;
    struct latest durations, first_tokens;
    UT_hash_handle hh;
};

/* Only a new model can push an old one out, so this is the time to look for those that have been forgotten. */
static struct usual_times *add_model(struct sampling *sampling, const struct model *model) {
    struct usual_times *usual, *next;
    HASH_ITER(hh, sampling->usual, usual, next) {
        if (!model_by_id(model->models, usual->model_id)) {
            HASH_DEL(sampling->usual, usual); /* NOLINT(clang-analyzer-unix.Malloc): it cannot follow the table */
            free(usual);
        }
    }
    usual = alloc_zeroed(sizeof *usual);
    usual->model_id = model->id;
    HASH_ADD(hh, sampling->usual, model_id, sizeof usual->model_id, usual);
    return usual;
}

/* Then adds it to them. An ordinary time is told after a few dozen comparisons. */
static bool is_unusual(struct latest *latest, uint64_t ns) {
    float seconds = (float)ns_to_seconds(ns);
    uint64_t count = least(latest->count, MOST_COMPARED);
    uint64_t as_long = 0;
    for (size_t i = 0; i < count && as_long * ONE_IN < count; i++)
        as_long += latest->seconds[i] >= seconds;
    latest->seconds[latest->count++ % MOST_COMPARED] = seconds;
    return count >= FEWEST_COMPARED && as_long * ONE_IN < count;
}

/* Sharing a batch and the time between steps are what every request on a busy engine has. */
static bool was_held_up(const struct explained *request) {
    uint64_t delay_ns = 0;
    for (enum part part = 0; part < PART_COUNT; part++)
        if (part_is_cause(part) && part != PART_OTHER_DECODE && part != PART_BETWEEN_STEPS)
            delay_ns += request->ns[part];
    return delay_ns >= LEAST_DELAY_NS && (double)delay_ns >= LEAST_DELAY_SHARE * (double)explained_duration_ns(request);
}

static bool is_unusually_slow(struct sampling *sampling, const struct model *model, const struct explained *request) {
    struct usual_times *usual;
    HASH_FIND(hh, sampling->usual, &model->id, sizeof model->id, usual);
    if (!usual)
        usual = add_model(sampling, model);
    bool is_long = is_unusual(&usual->durations, explained_duration_ns(request));
    bool has_waited_long = is_unusual(&usual->first_tokens, explained_first_token_wait_ns(request));
    return is_long || has_waited_long;
}

/* By its trace's id if it has one, as OpenTelemetry's samplers do, so that every host decides alike. */
static bool is_in_share(double share, const struct identity *identity) {
    uint64_t drawn = *identity->trace_id ? strtoull(identity->trace_id + TRACE_ID_DIGITS - RANDOM_DIGITS, NULL, 16)
                                         : random_number() >> (64 - 4 * RANDOM_DIGITS);
    return drawn >= (uint64_t)ldexp(1 - share, 4 * RANDOM_DIGITS);
}

enum keep_reason sampling_judge_again(const struct sampling *sampling, const struct explained *request,
                                      enum keep_reason before) {
    const struct identity *identity = request->identity;
    if (before < KEPT_BY_CALLER)
        return before;
    if (request->has_missed_objective || was_held_up(request))
        return KEPT_SLOW;
    if (identity->trace_flags & TRACE_IS_SAMPLED)
        return KEPT_BY_CALLER;
    if (identity->parent_id && sampling->settings->follows_callers)
        return NOT_KEPT;
    return is_in_share(sampling->settings->share, identity) ? KEPT_BY_RATIO : NOT_KEPT;
}

enum keep_reason sampling_judge(struct sampling *sampling, const struct model *model, const struct explained *request) {
    if (explained_has_failed(request))
        return KEPT_FAILED;
    return is_unusually_slow(sampling, model, request) ? KEPT_SLOW : sampling_judge_again(sampling, request, NOT_KEPT);
}

void sampling_free(struct sampling *sampling) {
    HASH_FREE_ALL(struct usual_times, sampling->usual, free);
}
