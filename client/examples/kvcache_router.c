/* The KV-cache index pack in a toy router. It sends each line of standard input, as a prompt, to
 * the pod that holds the longest start of it. A token is a byte, and the pods are only bits. */
#include <infermeter/kvcache.h>

static const char USAGE[] = "Usage: kvcache_router < PROMPTS\n\n"
                            "Picks a pod for each line of input, which is a prompt.\n";

enum { PODS = 4, BLOCK_TOKENS = 16, SLOTS = 256, MAX_PROMPT = 4096, MAX_KEYS = MAX_PROMPT / BLOCK_TOKENS + 1 };

static struct slot {
    uint64_t key;
    unsigned pods;
} slots[SLOTS];

static infermeter *m;
static infermeter_kvcache_index_id block_index;
static infermeter_kvcache_tokenizer_id tokenizer;

/* A block's key hashes every token up to its end. Returns the number of whole blocks. */
static uint32_t make_keys(const char *prompt, uint64_t *keys) {
    char text[MAX_PROMPT + BLOCK_TOKENS];
    uint64_t start = infermeter_now(m);
    uint64_t hash = 0;
    uint32_t tokens = (uint32_t)snprintf(text, sizeof text, "User: %s", prompt);
    uint64_t rendered = infermeter_now(m);
    infermeter_kvcache_render(m, &tokenizer, start, rendered);

    for (uint32_t i = 0; i < tokens; i++) {
        hash = hash * 131 + (unsigned char)text[i];
        keys[i / BLOCK_TOKENS] = hash;
    }
    infermeter_kvcache_tokenize(m, &tokenizer, tokens, rendered, infermeter_now(m));
    return tokens / BLOCK_TOKENS;
}

static unsigned choose_pod(const uint64_t *keys, uint32_t count) {
    static unsigned turn;
    uint64_t start = infermeter_now(m);
    uint32_t hits = 0;
    uint32_t by_pod[PODS] = {0};
    for (; hits < count && slots[keys[hits] % SLOTS].key == keys[hits]; hits++)
        for (unsigned pod = 0; pod < PODS; pod++)
            by_pod[pod] += slots[keys[hits] % SLOTS].pods >> pod & 1;
    unsigned best = turn++ % PODS;
    for (unsigned pod = 0; pod < PODS; pod++)
        best = by_pod[pod] > by_pod[best] ? pod : best;
    infermeter_kvcache_lookup(m, &block_index, count, hits, by_pod[best], start, infermeter_now(m));
    return best;
}

static void remember(uint64_t key, unsigned pod) {
    struct slot *slot = &slots[key % SLOTS];
    if (slot->key != key) {
        if (slot->pods)
            infermeter_kvcache_evict(m, &block_index, 1);
        infermeter_kvcache_admit(m, &block_index, 1);
        *slot = (struct slot){.key = key};
    }
    slot->pods |= 1U << pod;
}

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], "--help") == 0) {
        fputs(USAGE, stdout);
        return EXIT_SUCCESS;
    }
    if (argc > 1) {
        fputs(USAGE, stderr);
        return 2;
    }

    m = infermeter_open(NULL);
    block_index = infermeter_kvcache_index(m);
    tokenizer = infermeter_kvcache_tokenizer(m, "bytes");

    for (char prompt[MAX_PROMPT]; fgets(prompt, sizeof prompt, stdin);) {
        uint64_t keys[MAX_KEYS];
        uint32_t count = make_keys(prompt, keys);
        unsigned pod = choose_pod(keys, count);
        for (uint32_t i = 0; i < count; i++)
            remember(keys[i], pod);
        printf("pod-%u\n", pod);
    }
    infermeter_close(m);
    return EXIT_SUCCESS;
}
