#include "proxy/dialects.h"

#include "base/alloc.h"

enum route route_of(const char *path_end) {
    static const struct {
        const char *end;
        enum route route;
    } ROUTES[] = {{"/completions", ROUTE_GENERATION}, {"/responses", ROUTE_GENERATION},
                  {"/v1/messages", ROUTE_GENERATION}, {"/api/chat", ROUTE_STREAMED},
                  {"/api/generate", ROUTE_STREAMED},  {"/completion", ROUTE_GENERATION},
                  {"/infill", ROUTE_GENERATION},      {"/embeddings", ROUTE_EMBEDDING},
                  {"/embedding", ROUTE_EMBEDDING},    {"/api/embed", ROUTE_EMBEDDING}};
    size_t length = strlen(path_end);
    length -= length && path_end[length - 1] == '/';
    for (size_t i = 0; i < COUNT_OF(ROUTES); i++) {
        size_t size = strlen(ROUTES[i].end);
        if (length >= size && memcmp(path_end + length - size, ROUTES[i].end, size) == 0)
            return ROUTES[i].route;
    }
    return ROUTE_OTHER;
}

/* Only a KEPT text is ever copied, and none of those is a prompt or an output. */
/* clang-format off */
#define KEY(key, meaning) {.name = (key), .field = FIELD_##meaning}
#define KEPT(key, meaning) {.name = (key), .field = FIELD_##meaning, .keeps_text = true}
#define OBJECT(key, meaning, list) {.name = (key), .field = FIELD_##meaning, .members = (list)}
#define KEYS(list, ...) static const struct scan_key list[] = {__VA_ARGS__, {0}}

KEYS(REQUEST, KEPT("model", MODEL), KEY("n", CHOICE_COUNT), KEY("n_cmpl", CHOICE_COUNT), KEY("stream", STREAM));

KEYS(TOKEN_DETAILS, KEY("cached_tokens", CACHED));

KEYS(USAGE,
     KEY("prompt_tokens", PROMPT),
     KEY("completion_tokens", GENERATED),
     OBJECT("prompt_tokens_details", NONE, TOKEN_DETAILS),
     KEY("input_tokens", INPUT),
     KEY("output_tokens", GENERATED),
     OBJECT("input_tokens_details", NONE, TOKEN_DETAILS),
     KEY("cache_read_input_tokens", CACHE_READ),
     KEY("cache_creation_input_tokens", CACHE_WRITTEN));

KEYS(TIMINGS,
     KEY("prompt_n", OWN_COMPUTED),
     KEY("cache_n", OWN_CACHED),
     KEY("predicted_n", OWN_GENERATED),
     KEY("draft_n", OWN_DRAFTED),
     KEY("draft_n_accepted", OWN_ACCEPTED),
     KEY("prompt_ms", PREFILL_MS),
     KEY("predicted_ms", DECODE_MS));

KEYS(FUNCTION, KEY("name", OUTPUT), KEY("arguments", OUTPUT));

KEYS(TOOL_CALL, OBJECT("function", NONE, FUNCTION));

/* A message, a delta or a block, in any dialect. */
#define CONTENT \
     KEY("content", OUTPUT), \
     KEY("text", OUTPUT), \
     KEY("reasoning", OUTPUT), \
     KEY("reasoning_content", OUTPUT), \
     KEY("thinking", OUTPUT), \
     KEY("refusal", OUTPUT), \
     KEY("partial_json", OUTPUT), \
     OBJECT("tool_calls", NONE, TOOL_CALL), \
     OBJECT("function_call", NONE, FUNCTION)

KEYS(DELTA, CONTENT);

KEYS(CHOICE,
     KEY("index", CHOICE_INDEX),
     OBJECT("delta", NONE, DELTA),
     OBJECT("message", NONE, DELTA),
     KEY("text", OUTPUT),
     KEPT("finish_reason", REASON));

/* Ollama's output, and the start of Anthropic's stream. */
KEYS(MESSAGE, CONTENT, KEPT("id", ID), KEPT("model", MODEL), OBJECT("usage", NONE, USAGE));

KEYS(ANTHROPIC_DELTA, CONTENT, KEPT("stop_reason", REASON));

KEYS(TOOL, KEY("name", TOOL_NAME));

KEYS(INCOMPLETE, KEPT("reason", REASON));

KEYS(PROBLEM, KEY("code", ERROR_STATUS));

/* OpenAI's responses have these at the top, or in a stream under `response`. */
#define SUMMARY \
     KEPT("id", ID), \
     KEPT("model", MODEL), \
     OBJECT("usage", NONE, USAGE), \
     KEPT("status", STATUS), \
     OBJECT("incomplete_details", NONE, INCOMPLETE), \
     OBJECT("error", ERROR, PROBLEM)

KEYS(RESPONSE, SUMMARY);

KEYS(EVENT,
     OBJECT("choices", CHOICE, CHOICE),
     SUMMARY,
     KEPT("object", TYPE),
     KEPT("type", TYPE),
     KEY("index", INDEX),
     OBJECT("delta", OUTPUT, ANTHROPIC_DELTA),
     OBJECT("content", OUTPUT, DELTA),
     OBJECT("message", NONE, MESSAGE),
     OBJECT("response", OUTPUT, RESPONSE),
     KEY("thinking", OUTPUT),
     OBJECT("tool_calls", NONE, TOOL_CALL),
     OBJECT("content_block", NONE, TOOL),
     OBJECT("item", NONE, TOOL),
     KEPT("stop_reason", REASON),
     /* Ollama */
     KEY("done", DONE),
     KEPT("done_reason", REASON),
     KEY("prompt_eval_count", PROMPT),
     KEY("eval_count", GENERATED),
     KEY("total_duration", TOTAL_NS),
     KEY("load_duration", LOAD_NS),
     KEY("prompt_eval_duration", PREFILL_NS),
     KEY("eval_duration", DECODE_NS),
     /* llama-server */
     KEY("stop", STOP),
     KEPT("stop_type", STATUS),
     KEY("stopped_limit", HIT_LIMIT),
     KEY("tokens_evaluated", OWN_PROMPT),
     KEY("tokens_predicted", OWN_GENERATED),
     OBJECT("timings", NONE, TIMINGS));
/* clang-format on */

const struct scan_key REQUEST_KEYS = OBJECT("", EVENT, REQUEST);
const struct scan_key REPLY_KEYS = OBJECT("", EVENT, EVENT);

unsigned word_meaning(enum field field, const char *word) {
    enum { ENDS = SAYS_FINISHED | SAYS_OVER };
    static const struct {
        const char *word;
        enum field field;
        unsigned meaning;
    } WORDS[] = {
        {"length", FIELD_REASON, SAYS_HIT_LIMIT},
        {"max_tokens", FIELD_REASON, SAYS_HIT_LIMIT},
        {"max_output_tokens", FIELD_REASON, SAYS_HIT_LIMIT},
        {"model_context_window_exceeded", FIELD_REASON, SAYS_HIT_LIMIT},
        {"abort", FIELD_REASON, SAYS_ABORTED},
        {"error", FIELD_REASON, SAYS_FAILED},
        {"load", FIELD_REASON, SAYS_NO_INFERENCE},
        {"unload", FIELD_REASON, SAYS_NO_INFERENCE},
        {"limit", FIELD_STATUS, SAYS_HIT_LIMIT},
        {"cancelled", FIELD_STATUS, SAYS_FINISHED | SAYS_ABORTED},
        {"failed", FIELD_STATUS, SAYS_FAILED},
        {"error", FIELD_TYPE, SAYS_FAILED},
        {"message_stop", FIELD_TYPE, ENDS},
        {"response.completed", FIELD_TYPE, ENDS},
        {"response.incomplete", FIELD_TYPE, ENDS},
        {"response.failed", FIELD_TYPE, SAYS_FAILED},
        {"content_block_start", FIELD_TYPE, SAYS_OPENS_CALL},
        {"response.output_item.added", FIELD_TYPE, SAYS_OPENS_CALL},
    };
    unsigned meaning = field == FIELD_REASON && *word ? SAYS_FINISHED : 0;
    for (size_t i = 0; i < COUNT_OF(WORDS); i++)
        if (WORDS[i].field == field && *WORDS[i].word == *word && strcmp(WORDS[i].word, word) == 0)
            return meaning | WORDS[i].meaning;
    return meaning;
}
