#include "cli/parts.h"

#include "base/alloc.h"
#include "cli/snapshot.h"
#include "cli/styled.h"

#include <string.h>

const struct part_words PARTS[PART_COUNT] = {
    [PART_QUEUE] = {"queue", "queue", "waiting to be scheduled", "waiting in the queue"},
    [PART_PREEMPTED] = {"preempted", "preempted", "waiting to resume", "waiting to resume after being preempted"},
    [PART_TRANSFER] = {"transfer", "transfer", "moving between servers", "on the way from one server to another"},
    [PART_PAUSE] = {"pause", "pause", "the engine was paused", "while the engine was paused"},
    [PART_CPU_WAIT] = {"cpu_wait", "CPU wait", "the engine had no CPU", "while the engine waited for a CPU"},
    [PART_STRAGGLER] = {"straggler", "straggler", "waiting for a late rank", "while the engine waited for a late rank"},
    [PART_PREFILL] = {"prefill", "own prefill", "its prompt, as if alone", NULL},
    [PART_DECODE] = {"decode", "own decode", "its output, as if alone", NULL},
    [PART_OTHER_PREFILL] = {"other_prefill", "others' prefill", "other requests' prompts",
                            "to other requests' prompts"},
    [PART_OTHER_DECODE] = {"other_decode", "others' decode", "sharing the batch", "by sharing the batch with others"},
    [PART_SLOW_STEP] = {"slow_step", "slow steps", "steps slow for their batch",
                        "to steps that took longer than usual for their batch"},
    [PART_BETWEEN_STEPS] = {"between_steps", "between steps", "no step was running", "while the engine ran no step"},
    [PART_OTHER] = {"other", "other", "the records do not say", NULL},
};

const struct part_words *part_words(const json_t *subject, enum part part) {
    static const struct part_words PROXIED[PART_COUNT] = {
        [PART_PAUSE] = {"pause", "model load", "waiting for the model", "waiting for the model to load"},
        [PART_PREFILL] = {"prefill", "prefill", "reading its prompt", NULL},
        [PART_DECODE] = {"decode", "decode", "generating its output", NULL},
        [PART_OTHER] = {"other", "other", "hidden from the proxy", NULL},
    };
    return is_proxied(subject) && PROXIED[part].key ? &PROXIED[part] : &PARTS[part];
}

const char *part_own_text(const json_t *subject, const char *whose) {
    return is_proxied(subject) ? "prefill and decode" : textf("%s own work", whose);
}

enum part cause_named(const char *key) {
    for (enum part part = 0; key && part < PART_COUNT; part++)
        if (PARTS[part].delay && strcmp(key, PARTS[part].key) == 0)
            return part;
    return PART_NONE;
}

const char *shortage_text(const char *short_of) {
    static const char *const SHORTAGES[][2] = {
        {"kv_blocks", "Meanwhile the engine was mainly short of KV cache."},
        {"batch_room", "Meanwhile the engine was mainly short of room in the batch."},
        {"neither", "Meanwhile the engine mostly had both KV cache and room in the batch."}};
    for (size_t i = 0; short_of && i < COUNT_OF(SHORTAGES); i++)
        if (strcmp(short_of, SHORTAGES[i][0]) == 0)
            return SHORTAGES[i][1];
    return NULL;
}

double part_seconds(const json_t *split, enum part part) {
    return fmax(number_at(json_at(split, "time_seconds"), PARTS[part].key), 0);
}

double part_share(const json_t *split, enum part part) {
    double duration = number_at(split, "duration_seconds");
    return duration > 0 ? fmin(part_seconds(split, part) / duration, 1) : 0;
}

double part_own_share(const json_t *split) {
    return part_share(split, PART_PREFILL) + part_share(split, PART_DECODE);
}

void parts_by_size(const json_t *split, enum part order[PART_COUNT]) {
    for (enum part part = 0; part < PART_COUNT; part++) {
        size_t at = part;
        for (; at && part_seconds(split, order[at - 1]) < part_seconds(split, part); at--)
            order[at] = order[at - 1];
        order[at] = part;
    }
}

enum part part_main_delay(const json_t *split, enum part except) {
    enum part order[PART_COUNT];
    parts_by_size(split, order);
    for (size_t i = 0; i < PART_COUNT; i++)
        if (order[i] != except && PARTS[order[i]].delay && part_share(split, order[i]) >= NOTABLE_SHARE)
            return order[i];
    return PART_NONE;
}
