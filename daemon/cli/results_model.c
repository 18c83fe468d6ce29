#include "cli/results_model.h"

#include "base/alloc.h"
#include "cli/equal_batches.h"
#include "cli/parts.h"
#include "cli/snapshot.h"
#include "cli/styled.h"

enum { WINDOW_SECONDS = 60 };

static void read_latencies(struct reader *reader, struct subject *subject, const json_t *model) {
    static const struct {
        const char *name, *path;
        unsigned traits;
    } LATENCIES[] = {{"inter-token latency", "requests.inter_token_latency",
                      TRAIT_CORE | TRAIT_P99 | TRAIT_PER_STEP | TRAIT_WEIGHTED},
                     {"time to first token", "requests.time_to_first_token", TRAIT_CORE | TRAIT_P99 | TRAIT_QUEUED},
                     {"time per output token", "requests.time_per_output_token", TRAIT_CORE},
                     {NAME_OUTPUT_GAP, "requests.output_gap", TRAIT_CORE | TRAIT_PER_STEP},
                     {NAME_QUEUE, "requests.queue", TRAIT_CORE | TRAIT_QUEUED},
                     {"request prefill", "requests.prefill", TRAIT_CORE},
                     {"request decode", "requests.decode", TRAIT_CORE},
                     {"request transfer", "requests.transfer", 0},
                     {NAME_DURATION, "requests.duration", TRAIT_CORE | TRAIT_P99 | TRAIT_QUEUED},
                     {NAME_STEP, "steps.duration", TRAIT_CORE | TRAIT_P99}};
    for (size_t i = 0; i < COUNT_OF(LATENCIES); i++) {
        struct measurement latency = {
            .name = LATENCIES[i].name, .unit = "s", .goal = GOAL_LOWER, .traits = LATENCIES[i].traits};
        reader_add_distribution(reader, subject, latency, json_at(model, LATENCIES[i].path), "_seconds");
    }
}

static void read_timers(struct reader *reader, struct subject *subject, const char *kind, json_t *by_name) {
    const char *name;
    json_t *timer;
    json_object_foreach(by_name, name, timer) {
        struct measurement measurement = {
            .name = textf("%s %s", kind, printable(name)), .unit = "s", .goal = GOAL_LOWER};
        reader_add_distribution(reader, subject, measurement, timer, "_seconds");
    }
}

/* If these differ, the other rows may not be like for like. */
static void read_load(struct reader *reader, struct subject *subject, const json_t *model) {
    static const struct {
        const char *name, *path, *suffix, *unit;
    } LOADS[] = {{"step gap", "steps.gap", "_seconds", "s"},
                 {NAME_BATCH_SIZE, "scheduler.batch_size", "_sequences", ""},
                 {NAME_DECODES, "steps.decode", "_requests", ""},
                 {NAME_PREFILL_TOKENS, "steps.prefill", "_tokens", ""},
                 {NAME_PROMPT_TOKENS, "requests.prompt_size", "_tokens", ""},
                 {NAME_OUTPUT_TOKENS, "requests.output_size", "_tokens", ""}};
    for (size_t i = 0; i < COUNT_OF(LOADS); i++)
        reader_add_distribution(reader, subject, (struct measurement){.name = LOADS[i].name, .unit = LOADS[i].unit},
                                json_at(model, LOADS[i].path), LOADS[i].suffix);
}

static void read_outcomes(double *totals, const json_t *outcomes) {
    totals[TOTAL_FAILED] =
        number_at(outcomes, "error") + number_at(outcomes, "timeout") + number_at(outcomes, "abandoned");
    totals[TOTAL_CANCELLED] = number_at(outcomes, "cancelled");
    totals[TOTAL_ENDED] = totals[TOTAL_FAILED] + totals[TOTAL_CANCELLED] + number_at(outcomes, "completed") +
                          number_at(outcomes, "length");
}

static void read_objective(const struct reader *reader, double *totals, const json_t *requests) {
    const json_t *objective = reader_spanned(reader, json_at(requests, "objective"));
    totals[TOTAL_MISSED] = number_at(objective, "missed");
    totals[TOTAL_JUDGED] = totals[TOTAL_MISSED] + number_at(objective, "met");
    /* Release 0.1.0 counts only those that met it, and only since its start. */
    if (objective || !json_at(requests, "within_slo") || !reader->span || strcmp(reader->span, "since_start") != 0)
        return;
    totals[TOTAL_JUDGED] = totals[TOTAL_ENDED];
    totals[TOTAL_MISSED] = totals[TOTAL_ENDED] - number_at(requests, "within_slo");
}

static void read_totals(const struct reader *reader, double *totals, const json_t *model) {
    const json_t *speculation = reader_spanned(reader, json_at(model, "speculation"));
    const json_t *energy = reader_spanned(reader, json_at(model, "energy"));
    const json_t *prefixes = reader_spanned(reader, json_at(model, "prefix_cache"));
    read_outcomes(totals, json_at(model, "requests.outcomes"));
    read_objective(reader, totals, json_at(model, "requests"));
    totals[TOTAL_TOKENS] = number_at(model, "generated_tokens");
    totals[TOTAL_PROMPT_TOKENS] = number_at(model, "prompt_tokens");
    totals[TOTAL_NAN_OUTPUTS] = number_at(model, "nan_outputs");
    totals[TOTAL_VERIFIES] = number_at(speculation, "verifies");
    totals[TOTAL_DRAFTED] = number_at(speculation, "draft_tokens");
    totals[TOTAL_ACCEPTED] = number_at(speculation, "accepted_tokens");
    totals[TOTAL_JOULES] = number_at(energy, "joules");
    totals[TOTAL_METERED_TOKENS] = totals[TOTAL_JOULES] / number_at(energy, "joules_per_token");
    totals[TOTAL_PREFIX_QUERIED] = number_at(prefixes, "queried_tokens");
    totals[TOTAL_PREFIX_HIT] = number_at(prefixes, "hit_tokens");
    totals[TOTAL_OPEN] = number_at(model, "requests.open");
    totals[TOTAL_WAITING] = number_at(model, "scheduler.waiting");
}

static void read_moment(const struct reader *reader, struct subject *subject, const json_t *model) {
    double window = fmin(number_at(reader->results->root, "daemon.uptime_seconds"), WINDOW_SECONDS);
    subject->rate_seconds = fmin(subject->totals[TOTAL_TOKENS] / subject->token_rate, window);
    subject->oldest_open_seconds = number_at(model, "requests.oldest_open_seconds");
    subject->created = number_at(model, "created_unix_seconds");
    subject->is_live = number_at(model, "live_producers") > 0;
    subject->is_recent |= subject->token_rate > 0;
}

static void read_span(struct subject *subject, const json_t *model) {
    static const enum part HOLD_UPS[] = {PART_PAUSE, PART_CPU_WAIT, PART_STRAGGLER, PART_BETWEEN_STEPS, PART_OTHER};
    subject->totals[TOTAL_HELD_UP_SECONDS] = 0;
    for (size_t i = 0; i < COUNT_OF(HOLD_UPS); i++)
        subject->totals[TOTAL_HELD_UP_SECONDS] += part_seconds(json_at(model, "requests.parts"), HOLD_UPS[i]);
    subject->totals[TOTAL_LIVE_SECONDS] = number_at(model, "live_seconds");
    subject->rate_seconds = subject->totals[TOTAL_LIVE_SECONDS];
    subject->kv_usage_peak = number_at(model, "scheduler.kv_cache_usage_ratio_peak");
    subject->from = number_at(model, "from_unix_seconds");
    subject->to = number_at(model, "to_unix_seconds");
    batches_read(&subject->batches, json_at(model, "steps.by_batch"));
}

void results_add_model(struct reader *reader, const json_t *model) {
    const char *title = model_text(model);
    int name_length = (int)(strlen(title) - strlen(labels_text(json_at(model, "labels"))));
    struct subject *subject =
        reader_add_subject(reader, (struct subject){.kind = SUBJECT_MODEL,
                                                    .name = textf("%.*s", name_length, title),
                                                    .title = title,
                                                    .labels = json_at(model, "labels"),
                                                    .is_unknown_model = unknown_model_text(model) != NULL});
    subject->token_rate = reader_figure(reader, "tokens/s", model, "tokens_per_second", 0, false);
    read_latencies(reader, subject, model);
    read_timers(reader, subject, "phase", json_at(model, "phases"));
    read_timers(reader, subject, "lane", json_at(model, "lanes"));
    reader_add_distribution(reader, subject,
                            (struct measurement){.name = "request energy", .unit = "J", .goal = GOAL_LOWER},
                            json_at(model, "energy.per_request"), "_joules");
    read_load(reader, subject, model);
    read_totals(reader, subject->totals, model);
    if (reader->results->kind == RESULTS_HISTORY)
        read_span(subject, model);
    else
        read_moment(reader, subject, model);
}
