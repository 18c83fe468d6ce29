/* A GGUF model with one sequence in its KV cache. This is all of the example that calls libllama,
 * and it knows nothing of metrics. */
#pragma once

#include <llama.h>

enum { MODEL_BATCH_TOKENS = 512 };

struct model {
    struct llama_model *weights;
    struct llama_context *context;
    const struct llama_vocab *vocab;
    struct llama_batch batch;
    llama_token *cached; /* the tokens that the KV cache holds */
    uint32_t cached_count;
    uint32_t capacity;
    char name[128];
};

/* Returns NULL, or why it failed. Either way, model_free undoes it. */
const char *model_load(struct model *model, const char *path, uint32_t context_tokens, uint32_t threads);
void model_free(struct model *model);

/* Whether one's tokens mean the same to the other, as a drafter's must. */
bool model_shares_vocabulary(const struct model *model, const struct model *other);

/* Returns the number of tokens in `text`. They are written only if there is room for all. */
uint32_t model_tokenize(const struct model *model, const char *text, llama_token *tokens, uint32_t room);
void model_print(const struct model *model, llama_token token, FILE *out);
bool model_is_end(const struct model *model, llama_token token);

/* Drops from the cache all but the start that it shares with `tokens`. Returns how many it kept. */
uint32_t model_rewind(struct model *model, const llama_token *tokens, uint32_t count);

/* Runs whatever the cache lacks of `tokens`, and predicts what follows each of the last `predictions`. */
bool model_evaluate(struct model *model, const llama_token *tokens, uint32_t count, uint32_t predictions);

struct choice {
    llama_token token;
    bool saw_nan; /* among the logits */
};

/* The likeliest token of a prediction, counted back from the last, which is 0. `logprob` may be NULL. */
struct choice model_likeliest(const struct model *model, uint32_t from_last, float *logprob);
