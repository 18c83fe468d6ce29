#include "model.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void print_errors_only(enum ggml_log_level level, const char *text, void *unused) {
    (void)unused;
    if (level == GGML_LOG_LEVEL_ERROR)
        fputs(text, stderr);
}

static void start_backends(void) {
    static bool started;
    if (started)
        return;
    started = true;
    llama_log_set(print_errors_only, NULL);
    ggml_backend_load_all();
    llama_backend_init();
}

const char *model_load(struct model *model, const char *path, uint32_t context_tokens, uint32_t threads) {
    *model = (struct model){.capacity = context_tokens};
    if (access(path, R_OK))
        return strerror(errno);
    start_backends();
    model->weights = llama_model_load_from_file(path, llama_model_default_params());
    if (!model->weights)
        return "llama.cpp cannot load it";
    if (llama_model_has_encoder(model->weights))
        return "it has an encoder, and this example runs only decoders";

    struct llama_context_params settings = llama_context_default_params();
    uint32_t trained_tokens = (uint32_t)llama_model_n_ctx_train(model->weights);
    if (trained_tokens && trained_tokens < model->capacity)
        model->capacity = trained_tokens;
    settings.n_ctx = model->capacity;
    settings.n_batch = MODEL_BATCH_TOKENS;
    settings.n_threads = settings.n_threads_batch = (int32_t)threads;
    model->context = llama_init_from_model(model->weights, settings);
    model->cached = calloc(context_tokens, sizeof *model->cached);
    if (!model->context || !model->cached)
        return "there is no room for its context";
    if (!llama_get_memory(model->context))
        return "it does not generate text";
    model->vocab = llama_model_get_vocab(model->weights);
    model->batch = llama_batch_init(MODEL_BATCH_TOKENS, 0, 1);

    const char *slash = strrchr(path, '/');
    if (llama_model_meta_val_str(model->weights, "general.name", model->name, sizeof model->name) <= 0)
        snprintf(model->name, sizeof model->name, "%s", slash ? slash + 1 : path);
    return NULL;
}

void model_free(struct model *model) {
    llama_batch_free(model->batch);
    free(model->cached);
    llama_free(model->context);
    llama_model_free(model->weights);
}

bool model_shares_vocabulary(const struct model *model, const struct model *other) {
    int32_t count = llama_vocab_n_tokens(model->vocab);
    if (count != llama_vocab_n_tokens(other->vocab))
        return false;
    for (llama_token token = 0; token < count; token++)
        if (strcmp(llama_vocab_get_text(model->vocab, token), llama_vocab_get_text(other->vocab, token)) != 0)
            return false;
    return true;
}

uint32_t model_tokenize(const struct model *model, const char *text, llama_token *tokens, uint32_t room) {
    return (uint32_t)abs(llama_tokenize(model->vocab, text, (int32_t)strlen(text), tokens, (int32_t)room, true, true));
}

void model_print(const struct model *model, llama_token token, FILE *out) {
    char piece[1024];
    int32_t length = llama_token_to_piece(model->vocab, token, piece, sizeof piece, 0, false);
    if (length > 0)
        fwrite(piece, 1, (size_t)length, out);
}

bool model_is_end(const struct model *model, llama_token token) {
    return llama_vocab_is_eog(model->vocab, token);
}

uint32_t model_rewind(struct model *model, const llama_token *tokens, uint32_t count) {
    llama_memory_t memory = llama_get_memory(model->context);
    uint32_t kept = 0;
    while (kept < count && kept < model->cached_count && model->cached[kept] == tokens[kept])
        kept++;
    /* A recurrent model cannot step back, so it starts again. */
    if (!llama_memory_seq_rm(memory, 0, (llama_pos)kept, -1)) {
        llama_memory_clear(memory, false);
        kept = 0;
    }
    return model->cached_count = kept;
}

bool model_evaluate(struct model *model, const llama_token *tokens, uint32_t count, uint32_t predictions) {
    struct llama_batch *batch = &model->batch;
    if (count > model->capacity)
        return false;
    for (uint32_t at = model_rewind(model, tokens, count - predictions); at < count; model->cached_count = at) {
        /* The short batch goes first, so that all the predictions come from the last. */
        batch->n_tokens = (int32_t)((count - at - 1) % llama_n_batch(model->context) + 1);
        for (int32_t i = 0; i < batch->n_tokens; i++, at++) {
            batch->token[i] = model->cached[at] = tokens[at];
            batch->pos[i] = (llama_pos)at;
            batch->n_seq_id[i] = 1;
            batch->seq_id[i][0] = 0;
            batch->logits[i] = (int8_t)(at >= count - predictions);
        }
        if (llama_decode(model->context, *batch))
            return false;
    }
    llama_synchronize(model->context); /* or a GPU's time would fall to whichever phase reads the logits */
    return true;
}

struct choice model_likeliest(const struct model *model, uint32_t from_last, float *logprob) {
    const float *logits = llama_get_logits_ith(model->context, -1 - (int32_t)from_last);
    llama_token best = 0;
    llama_token count = llama_vocab_n_tokens(model->vocab);
    bool saw_nan = false;
    for (llama_token token = 0; token < count; token++) {
        best = logits[token] > logits[best] ? token : best;
        saw_nan |= isnan(logits[token]) != 0;
    }
    struct choice choice = {best, saw_nan};
    if (!logprob)
        return choice;
    float sum = 0;
    for (llama_token token = 0; token < count; token++)
        sum += expf(logits[token] - logits[best]);
    *logprob = -logf(sum);
    return choice;
}
