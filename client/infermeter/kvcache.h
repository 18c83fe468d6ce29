/* The KV-cache index pack, under llm-d's names: for a router that tracks which pods hold which
 * blocks. Register once and keep the results. Times come from infermeter_now. */
#ifndef INFERMETER_KVCACHE_H
#define INFERMETER_KVCACHE_H

#include <infermeter/pack.h>

typedef struct {
    infermeter_counter_id admissions;
    infermeter_counter_id evictions;
    infermeter_counter_id lookups;
    infermeter_counter_id keys;
    infermeter_counter_id hits;
    infermeter_counter_id max_pod_hits;
    infermeter_histogram_id lookup_latency;
    uint64_t reserved[9];
} infermeter_kvcache_index_id;

typedef struct {
    infermeter_histogram_id render_latency;
    infermeter_histogram_id tokenize_latency;
    infermeter_counter_id tokens;
    uint64_t reserved[5];
} infermeter_kvcache_tokenizer_id;

static_assert(sizeof(infermeter_kvcache_index_id) == 128 && sizeof(infermeter_kvcache_tokenizer_id) == 64, "ABI");

static inline infermeter_kvcache_index_id infermeter_kvcache_index(infermeter *m) {
    infermeter_kvcache_index_id id = {
        infermeter_counter(m, "kvcache_index_admissions_total", "Block keys added to the index.", NULL),
        infermeter_counter(m, "kvcache_index_evictions_total", "Block keys removed from the index.", NULL),
        infermeter_counter(m, "kvcache_index_lookup_requests_total", "Lookups in the index.", NULL),
        infermeter_counter(m, "kvcache_index_lookup_keys_total", "Keys that lookups asked for.", NULL),
        infermeter_counter(m, "kvcache_index_lookup_hits_total", "Keys that lookups found.", NULL),
        infermeter_counter(m, "kvcache_index_max_pod_hit_count_total", "Keys found on each lookup's best pod.", NULL),
        infermeter_histogram(m, "kvcache_index_lookup_latency_seconds", "Time for one lookup.", NULL, NULL, 0),
        {0}};
    return id;
}

static inline infermeter_kvcache_tokenizer_id infermeter_kvcache_tokenizer(infermeter *m, const char *name) {
    const char *labels[] = {"tokenizer", name, NULL};
    infermeter_kvcache_tokenizer_id id = {
        infermeter_histogram(m, "kvcache_tokenization_render_chat_template_latency_seconds",
                             "Time to render a chat template.", labels, NULL, 0),
        infermeter_histogram(m, "kvcache_tokenization_tokenization_latency_seconds", "Time to tokenize a prompt.",
                             labels, NULL, 0),
        infermeter_counter(m, "kvcache_tokenization_tokenized_tokens_total", "Tokens that prompts gave.", labels),
        {0}};
    return id;
}

IMCORE_HOT void infermeter_kvcache_admit(infermeter *m, const infermeter_kvcache_index_id *id, uint32_t keys) {
    if (imcore_admits(m, keys <= IMSHM_MAX_COUNT))
        infermeter_add(m, id->admissions, keys);
}

IMCORE_HOT void infermeter_kvcache_evict(infermeter *m, const infermeter_kvcache_index_id *id, uint32_t keys) {
    if (imcore_admits(m, keys <= IMSHM_MAX_COUNT))
        infermeter_add(m, id->evictions, keys);
}

/* One lookup of `keys` keys, of which some pod held `hits`, and the best pod `max_pod_hits`. */
static inline void infermeter_kvcache_lookup(infermeter *m, const infermeter_kvcache_index_id *id, uint32_t keys,
                                             uint32_t hits, uint32_t max_pod_hits, uint64_t start_ns, uint64_t end_ns) {
    if (!imcore_admits(m, max_pod_hits <= hits && hits <= keys && keys <= IMSHM_MAX_COUNT))
        return;
    infermeter_add(m, id->lookups, 1);
    infermeter_add(m, id->keys, keys);
    infermeter_add(m, id->hits, hits);
    infermeter_add(m, id->max_pod_hits, max_pod_hits);
    imcore_observe_span(m, id->lookup_latency, start_ns, end_ns);
}

/* A chat template was rendered. */
IMCORE_HOT void infermeter_kvcache_render(infermeter *m, const infermeter_kvcache_tokenizer_id *tokenizer,
                                          uint64_t start_ns, uint64_t end_ns) {
    imcore_observe_span(m, tokenizer->render_latency, start_ns, end_ns);
}

static inline void infermeter_kvcache_tokenize(infermeter *m, const infermeter_kvcache_tokenizer_id *tokenizer,
                                               uint32_t tokens, uint64_t start_ns, uint64_t end_ns) {
    if (!imcore_admits(m, tokens <= IMSHM_MAX_COUNT))
        return;
    infermeter_add(m, tokenizer->tokens, tokens);
    imcore_observe_span(m, tokenizer->tokenize_latency, start_ns, end_ns);
}

#endif
