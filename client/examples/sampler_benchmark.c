/* Times three pieces of a token sampler with infermeter/bench.h.
 *
 * Usage: sampler_benchmark [text|markdown|json [VOCABULARY]]
 *
 *     sampler_benchmark json 4096 > before.json
 *     sampler_benchmark json 8192 > after.json
 *     infermeter compare before.json after.json */
#include <infermeter/bench.h>

struct sampler {
    float *logits;
    size_t vocabulary;
    uint64_t random;
};

/* Far too quick for the clock, so it is timed in batches. */
static void draw(void *context) {
    struct sampler *sampler = context;
    sampler->random = sampler->random * 6364136223846793005U + 1442695040888963407U;
}

static void argmax(void *context) {
    const struct sampler *sampler = context;
    size_t best = 0;
    for (size_t i = 1; i < sampler->vocabulary; i++)
        if (sampler->logits[i] > sampler->logits[best])
            best = i;
    INFERMETER_BENCH_KEEP(best);
}

static void min_p_count(void *context) {
    const struct sampler *sampler = context;
    size_t kept = 0;
    for (size_t i = 0; i < sampler->vocabulary; i++)
        kept += sampler->logits[i] > 0.9F;
    INFERMETER_BENCH_KEEP(kept);
}

int main(int argc, char **argv) {
    static const char *const FORMATS[] = {
        [INFERMETER_BENCH_TEXT] = "text", [INFERMETER_BENCH_MARKDOWN] = "markdown", [INFERMETER_BENCH_JSON] = "json"};
    unsigned format = 0;
    while (argc > 1 && format < 3 && strcmp(argv[1], FORMATS[format]) != 0)
        format++;
    struct sampler sampler = {.vocabulary = argc > 2 ? strtoul(argv[2], NULL, 10) : 4096};
    if (format == 3 || !sampler.vocabulary || !(sampler.logits = calloc(sampler.vocabulary, sizeof(float)))) {
        fprintf(stderr, "Usage: %s [text|markdown|json [VOCABULARY]]\n", argv[0]);
        return 2;
    }
    for (size_t i = 0; i < sampler.vocabulary; i++) {
        draw(&sampler);
        sampler.logits[i] = (float)(sampler.random >> 40) * 0x1p-24F;
    }

    infermeter_bench suite;
    infermeter_bench_init(&suite);
    infermeter_bench_run(&suite, "draw", draw, &sampler);
    infermeter_bench_run(&suite, "argmax", argmax, &sampler);
    infermeter_bench_run(&suite, "min-p count", min_p_count, &sampler);
    bool printed = infermeter_bench_print(&suite, format, stdout);
    if (!printed)
        perror(argv[0]);
    infermeter_bench_free(&suite);
    free(sampler.logits);
    return printed ? EXIT_SUCCESS : EXIT_FAILURE;
}
