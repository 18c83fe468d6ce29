#include "cli/parts.h"

#include <string.h>

#define LEAST_SHARE_OF_A_CAUSE 0.1

const struct part_words PARTS[PART_COUNT] = {
    [PART_QUEUE] = {"queue", "queue", "waiting in the queue"},
    [PART_PREEMPTED] = {"preempted", "preempted", "set aside by the scheduler"},
    [PART_TRANSFER] = {"transfer", "transfer", "on the way from one server to another"},
    [PART_PAUSE] = {"pause", "pause", "while the engine was paused"},
    [PART_CPU_WAIT] = {"cpu_wait", "CPU wait", "while the engine waited for a CPU"},
    [PART_STRAGGLER] = {"straggler", "straggler", "while the engine waited for a late rank"},
    [PART_PREFILL] = {"prefill", "own prefill", NULL},
    [PART_DECODE] = {"decode", "own decode", NULL},
    [PART_OTHER_PREFILL] = {"other_prefill", "others' prefill", "to other requests' prompts"},
    [PART_OTHER_DECODE] = {"other_decode", "others' decode", "by sharing the batch with other requests"},
    [PART_SLOW_STEP] = {"slow_step", "slow steps", "to steps that were slow for their batch"},
    [PART_BETWEEN_STEPS] = {"between_steps", "between steps", "while the engine ran no step"},
    [PART_OTHER] = {"other", "other", NULL},
};

enum part part_named(const char *key) {
    for (enum part part = 0; key && part < PART_COUNT; part++)
        if (strcmp(key, PARTS[part].key) == 0)
            return part;
    return PART_NONE;
}

enum part cause_named(const char *key) {
    enum part part = part_named(key);
    return part != PART_NONE && PARTS[part].delay ? part : PART_NONE;
}

double part_seconds(const json_t *split, enum part part) {
    return fmax(number_at(json_at(split, "time_seconds"), PARTS[part].key), 0);
}

double part_share(const json_t *split, enum part part) {
    double duration = number_at(split, "duration_seconds");
    return duration > 0 ? fmin(part_seconds(split, part) / duration, 1) : 0;
}

void parts_by_size(const json_t *split, enum part order[PART_COUNT]) {
    for (enum part part = 0; part < PART_COUNT; part++) {
        size_t at = part;
        for (; at && part_seconds(split, order[at - 1]) < part_seconds(split, part); at--)
            order[at] = order[at - 1];
        order[at] = part;
    }
}

enum part part_main_cause(const json_t *split) {
    enum part order[PART_COUNT];
    parts_by_size(split, order);
    for (size_t i = 0; i < PART_COUNT; i++)
        if (PARTS[order[i]].delay && part_share(split, order[i]) >= LEAST_SHARE_OF_A_CAUSE)
            return order[i];
    return PART_NONE;
}
