/* A real inference engine on libllama: the flags, the loop, and the totals at the end. */
#include "engine.h"

#include <getopt.h>
#include <stdarg.h>

static const char USAGE[] =
    "Usage: llama_engine [FLAG]... MODEL.gguf PROMPT...\n\n"
    "Continues each prompt greedily, and records what it does for infermeterd. The text goes to\n"
    "standard output, and the engine's own totals, as JSON, to standard error.\n\n"
    "  --draft FILE.gguf  Speculate with this model, which must have the same vocabulary.\n"
    "  --lookup           Speculate by copying from earlier in the prompt and the output.\n"
    "  --max-drafts N     Drafts for each verify, up to 64 (default 4).\n"
    "  --max-tokens N     Tokens to generate for each prompt (default 64).\n"
    "  --context N        Tokens in the KV cache (default 2048, or less if the model takes less).\n"
    "  --threads N        Threads to compute with (default 1).\n"
    "  --help             Print this help, and exit.\n";

enum { MAX_TOKENS = 1 << 24, MAX_THREADS = 512 };

struct flags {
    const char *draft_path;
    uint32_t context_tokens;
    uint32_t threads;
    struct engine_settings engine;
};

static volatile sig_atomic_t stopping;

static void on_signal(int number) {
    stopping = number;
}

__attribute__((noreturn, format(printf, 1, 2))) static void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("llama_engine: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(EXIT_FAILURE);
}

static uint32_t number(const char *flag, uint32_t most) {
    char *end;
    double value = strtod(optarg, &end);
    if (*end || !(value >= 1 && value <= most) || value != (uint32_t)value)
        fail("%s takes a number from 1 to %u, not \"%s\"", flag, most, optarg);
    return (uint32_t)value;
}

static struct flags read_flags(int argc, char **argv) {
    static const struct option OPTIONS[] = {{"draft", required_argument, NULL, 'd'},
                                            {"lookup", no_argument, NULL, 'l'},
                                            {"max-drafts", required_argument, NULL, 'k'},
                                            {"max-tokens", required_argument, NULL, 'n'},
                                            {"context", required_argument, NULL, 'c'},
                                            {"threads", required_argument, NULL, 't'},
                                            {"help", no_argument, NULL, 'h'},
                                            {NULL, 0, NULL, 0}};
    struct flags flags = {
        .context_tokens = 2048, .threads = 1, .engine = {.max_tokens = 64, .max_drafts = 4, .out = stdout}};
    for (int option; (option = getopt_long(argc, argv, "", OPTIONS, NULL)) != -1;) {
        if (option == 'd')
            flags.draft_path = optarg;
        if (option == 'l')
            flags.engine.lookup = true;
        if (option == 'k')
            flags.engine.max_drafts = number("--max-drafts", ENGINE_MAX_DRAFTS);
        if (option == 'n')
            flags.engine.max_tokens = number("--max-tokens", MAX_TOKENS);
        if (option == 'c')
            flags.context_tokens = number("--context", MAX_TOKENS);
        if (option == 't')
            flags.threads = number("--threads", MAX_THREADS);
        if (option == 'h')
            exit(fputs(USAGE, stdout) == EOF);
        if (option == '?')
            exit(EXIT_FAILURE); /* getopt has said why */
    }
    if (argc - optind < 2)
        fail("needs a model and a prompt; see --help");
    return flags;
}

static uint64_t monotonic_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static struct model *load(struct model *model, const char *path, const struct flags *flags) {
    const char *problem = model_load(model, path, flags->context_tokens, flags->threads);
    if (problem)
        fail("%s: %s", path, problem);
    return model;
}

static void print_totals(const struct engine_totals *totals) {
    fprintf(stderr,
            "{\"completed\": %u, \"length\": %u, \"cancelled\": %u, \"error\": %u, \"refused\": %u, \"steps\": %u, "
            "\"prompt_tokens\": %u, \"cached_tokens\": %u, \"prefill_tokens\": %u, \"generated_tokens\": %u, "
            "\"verifies\": %u, \"draft_tokens\": %u, \"accepted_tokens\": %u, \"nan_outputs\": %u}\n",
            totals->outcomes[INFERMETER_COMPLETED], totals->outcomes[INFERMETER_LENGTH],
            totals->outcomes[INFERMETER_CANCELLED], totals->outcomes[INFERMETER_ERROR], totals->refused, totals->steps,
            totals->prompt_tokens, totals->cached_tokens, totals->prefill_tokens, totals->generated_tokens,
            totals->verifies, totals->draft_tokens, totals->accepted_tokens, totals->nan_outputs);
}

int main(int argc, char **argv) {
    struct flags flags = read_flags(argc, argv);
    struct model target;
    struct model drafter;
    flags.engine.traceparent = getenv("TRACEPARENT");
    flags.engine.load_start_ns = monotonic_ns();
    flags.engine.target = load(&target, argv[optind], &flags);
    if (flags.draft_path) {
        flags.engine.drafter = load(&drafter, flags.draft_path, &flags);
        if (!model_shares_vocabulary(&target, &drafter))
            fail("%s: its vocabulary differs from that of %s", flags.draft_path, argv[optind]);
    }
    signal(SIGINT, on_signal);
    signal(SIGTERM, on_signal);

    struct engine engine;
    engine_start(&engine, flags.engine);
    for (int i = optind + 1; i < argc; i++)
        engine_submit(&engine, argv[i]);
    while (engine.queued && !stopping)
        engine_step(&engine);
    engine_stop(&engine);

    print_totals(&engine.totals);
    if (flags.draft_path)
        model_free(&drafter);
    model_free(&target);
    return engine.totals.outcomes[INFERMETER_ERROR] ? EXIT_FAILURE : EXIT_SUCCESS;
}
