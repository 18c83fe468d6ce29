#include "history/figures.h"

#include "explain/endings.h"

const struct figure_info FIGURES[FIGURE_KINDS] = {
#define FIGURE(id, metric, name, unit) [FIGURE_##id] = {METRIC_##metric, name, unit},
#include "history/figures.def"
};

const char *const RATED_NAMES[RATED_KINDS] = {"live_seconds", "generated_tokens", "prompt_tokens", "requests",
                                              "failed"};

enum figure_kind figure_of_metric(enum metric metric) {
    enum figure_kind kind = 0;
    while (kind < FIGURE_KINDS && FIGURES[kind].metric != metric)
        kind++;
    return kind;
}

enum figure_kind figure_named(const char *name) {
    enum figure_kind kind = 0;
    while (kind < FIGURE_KINDS && strcmp(FIGURES[kind].name, name) != 0)
        kind++;
    return kind;
}

void figure_add_to_rated(double rated[RATED_KINDS], enum figure_kind kind, const char *label, double sum) {
    rated[RATED_SECONDS] += kind == FIGURE_LIVE_SECONDS ? sum : 0;
    rated[RATED_TOKENS] += kind == FIGURE_GENERATED_TOKENS ? sum : 0;
    rated[RATED_PROMPT_TOKENS] += kind == FIGURE_PROMPT_TOKENS ? sum : 0;
    rated[RATED_REQUESTS] += kind == FIGURE_OUTCOMES ? sum : 0;
    for (enum outcome outcome = OUTCOME_TIMEOUT; kind == FIGURE_OUTCOMES && outcome < OUTCOME_COUNT; outcome++)
        rated[RATED_FAILED] += strcmp(label, OUTCOME_NAMES[outcome]) == 0 ? sum : 0;
    for (enum rated one = 0; kind == FIGURE_BACKLOG && one < RATED_KINDS; one++)
        rated[one] -= strcmp(label, RATED_NAMES[one]) == 0 ? sum : 0;
}

struct distribution figure_of_batch_class(const struct batch_class *batch) {
    struct bucket_packer sizes = packer_start(0);
    for (enum batch_size size = 0; size < BATCH_SIZES; size++)
        packer_add(&sizes, 1 + (int32_t)size, batch->sizes[size]);
    return (struct distribution){batch->seconds, packer_finish(&sizes)};
}
