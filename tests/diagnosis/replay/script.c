#include "script.h"

#include "clock.h"

#include "../../harness/programs/require.h"

struct script script;

static enum effect effect_named(const char *name) {
    static const char *const NAMES[EFFECTS] = {"requests", "lend",      "transfer",  "pause",
                                               "cpu_wait", "straggler", "slow_step", "gap"};
    int effect = 0;
    while (effect < EFFECTS && strcmp(NAMES[effect], name) != 0)
        effect++;
    REQUIRE(effect < EFFECTS);
    return (enum effect)effect;
}

static void read_engine(FILE *file) {
    struct scheduler_settings *s = &script.scheduler;
    int is_noisy;
    REQUIRE(fscanf(file, "%ld %d %d %u %u %u", &script.seed, &is_noisy, &script.ranks, &s->max_batch, &s->kv_blocks,
                   &s->chunk_tokens) == 6);
    REQUIRE(s->max_batch <= MAX_BATCH);
    s->max_requests = MAX_REQUESTS;
    script.is_noisy = is_noisy;
}

static void read_fault(FILE *file) {
    REQUIRE(script.fault_count < MAX_FAULTS);
    struct fault *f = &script.faults[script.fault_count++];
    char effect[16];
    REQUIRE(fscanf(file, "%15s %lf %lf %lf %d %31s", effect, &f->at, &f->length, &f->size, &f->where, f->name) == 6);
    f->effect = effect_named(effect);
}

static void read_arrival(FILE *file) {
    REQUIRE(script.arrival_count < MAX_ARRIVALS);
    struct arrival *a = &script.arrivals[script.arrival_count++];
    REQUIRE(fscanf(file, "%lf %u %u %u %d", &a->at, &a->prompt_tokens, &a->cached_tokens, &a->wanted_tokens,
                   &a->fault) == 5);
}

void script_read(const char *path) {
    FILE *file = fopen(path, "r");
    REQUIRE(file);
    read_engine(file);
    for (char word[16]; fscanf(file, "%15s", word) == 1;) {
        if (strcmp(word, "fault") == 0)
            read_fault(file);
        else
            read_arrival(file);
    }
    fclose(file);
}

int script_due(enum effect effect) {
    double now = clock_seconds();
    for (int i = 0; i < script.fault_count && script.faults[i].at <= now; i++) {
        const struct fault *f = &script.faults[i];
        if (f->effect == effect && (f->length > 0 ? now < f->at + f->length : !f->has_struck))
            return i;
    }
    return NO_FAULT;
}
