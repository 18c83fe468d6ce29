/* Times three pieces of a token sampler with infermeter/bench.h.
 *
 *     sampler_benchmark json 4096 > before.json
 *     sampler_benchmark json 8192 > after.json
 *     infermeter compare before.json after.json */
#include <infermeter/bench.h>

static const char USAGE[] =
    "Usage: sampler_benchmark [text|markdown|json [VOCABULARY]]\n\n"
    "Times three pieces of a token sampler. The vocabulary has 1 to 100000000 tokens, and 4096 by default.\n";

enum { MAX_VOCABULARY = 100000000 };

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

static bool parse_format(const char *text, unsigned *format) {
    static const char *const FORMATS[] = {
        [INFERMETER_BENCH_TEXT] = "text", [INFERMETER_BENCH_MARKDOWN] = "markdown", [INFERMETER_BENCH_JSON] = "json"};
    for (*format = 0; *format < sizeof FORMATS / sizeof *FORMATS; ++*format)
        if (strcmp(text, FORMATS[*format]) == 0)
            return true;
    return false;
}

static bool parse_vocabulary(const char *text, size_t *vocabulary) {
    char *end;
    double number = strtod(text, &end);
    if (*end || !(number >= 1 && number <= MAX_VOCABULARY))
        return false;
    *vocabulary = (size_t)number;
    return (double)*vocabulary == number;
}

int main(int argc, char **argv) {
    unsigned format = INFERMETER_BENCH_TEXT;
    struct sampler sampler = {.vocabulary = 4096};
    if (argc == 2 && strcmp(argv[1], "--help") == 0) {
        fputs(USAGE, stdout);
        return EXIT_SUCCESS;
    }
    if (argc > 3 || (argc > 1 && !parse_format(argv[1], &format)) ||
        (argc > 2 && !parse_vocabulary(argv[2], &sampler.vocabulary))) {
        fputs(USAGE, stderr);
        return 2;
    }

    sampler.logits = calloc(sampler.vocabulary, sizeof(float));
    if (!sampler.logits) {
        perror(argv[0]);
        return EXIT_FAILURE;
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
