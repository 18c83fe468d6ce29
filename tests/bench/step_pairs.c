/* Runs the example's engine twice in lockstep, once instrumented and once at level off, and prints
 * the nanoseconds of each decode step as "ON OFF", and last the tokens that each generated.
 * llama.py judges them.
 *
 * The two share their models and KV caches, so each step is the same work on the same memory,
 * moments apart. They take turns to go first.
 *
 * Usage: step_pairs SECONDS MODEL [DRAFT_MODEL] */
#include "engine.h"

enum { ON, OFF, CONTEXT_TOKENS = 512, MAX_TOKENS = 128 };

static uint64_t clock_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static struct model *load(struct model *model, const char *path) {
    /* One thread: more would wait on each other whenever the machine is busy. */
    const char *problem = model_load(model, path, CONTEXT_TOKENS, 1);
    if (!problem)
        return model;
    fprintf(stderr, "%s: %s\n", path, problem);
    exit(EXIT_FAILURE);
}

int main(int argc, char **argv) {
    static struct model target, drafter;
    struct engine engines[2];
    if (argc < 3)
        return EXIT_FAILURE;
    struct engine_settings settings = {.target = load(&target, argv[2]),
                                       .drafter = argc > 3 ? load(&drafter, argv[3]) : NULL,
                                       .max_tokens = MAX_TOKENS,
                                       .max_drafts = 4};
    for (int which = ON; which <= OFF; which++) {
        setenv("INFERMETER_LEVEL", which == ON ? "basic" : "off", 1);
        engine_start(&engines[which], settings);
    }

    uint64_t end_ns = clock_ns() + strtoull(argv[1], NULL, 10) * 1000000000;
    for (int first = ON; clock_ns() < end_ns;) {
        bool prefills = !engines[ON].queued || !engines[OFF].queued;
        uint64_t spent_ns[2];
        llama_token drafter_had[CONTEXT_TOKENS];
        uint32_t had_count = drafter.cached_count;
        if (had_count)
            memcpy(drafter_had, drafter.cached, had_count * sizeof *drafter_had);
        for (int i = 0; i < 2; i++) {
            struct engine *engine = &engines[first ^ i];
            if (!engine->queued)
                engine_submit(engine, "The history of the bicycle begins");
            if (!engine->queued)
                return EXIT_FAILURE;
            /* Or the second would be spared the drafter's catching up. */
            if (settings.drafter)
                model_rewind(&drafter, drafter_had, had_count);
            uint64_t start_ns = clock_ns();
            engine_step(engine);
            spent_ns[first ^ i] = clock_ns() - start_ns;
        }
        /* The second prefill finds the first one's work in the cache, so they make no pair. */
        if (prefills)
            continue;
        printf("%llu %llu\n", (unsigned long long)spent_ns[ON], (unsigned long long)spent_ns[OFF]);
        first ^= 1;
    }
    for (int which = ON; which <= OFF; which++)
        engine_stop(&engines[which]);
    printf("%u %u\n", engines[ON].totals.generated_tokens, engines[OFF].totals.generated_tokens);
    return EXIT_SUCCESS;
}
