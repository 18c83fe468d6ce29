/* The keys and words of the APIs that the proxy understands: OpenAI's, Anthropic's, Ollama's and
 * llama-server's. They hardly clash, so one vocabulary serves all, and a server may mix them. */
#pragma once

#include "proxy/json_scan.h"

/* The end of a path is enough to tell a route, whatever it is mounted under. */
enum { ROUTE_END_BYTES = 24 };

enum route {
    ROUTE_OTHER,
    ROUTE_GENERATION,
    ROUTE_STREAMED, /* generation that is streamed unless the request says no */
    ROUTE_EMBEDDING
};

enum route route_of(const char *path_end);

enum field {
    FIELD_NONE,
    FIELD_EVENT,     /* an outermost object */
    FIELD_CHOICE,    /* one of its `choices` */
    FIELD_OUTPUT,    /* text, reasoning or part of a tool call */
    FIELD_TOOL_NAME, /* output only in an event that opens a call */
    FIELD_ID,
    FIELD_MODEL,
    FIELD_TYPE,
    FIELD_STATUS,
    FIELD_REASON, /* why a choice has finished */
    FIELD_ERROR,
    FIELD_DONE,      /* Ollama's: true ends the reply */
    FIELD_STOP,      /* llama-server's: true ends a choice */
    FIELD_HIT_LIMIT, /* an older llama-server's */
    FIELD_CHOICE_COUNT,
    FIELD_STREAM,

    /* Numbers. */
    FIELD_INDEX,
    FIELD_CHOICE_INDEX,
    FIELD_ERROR_STATUS,
    FIELD_PROMPT,
    FIELD_INPUT,  /* the same, less what Anthropic's cache has read or written */
    FIELD_CACHED, /* among those of the prompt */
    FIELD_CACHE_READ,
    FIELD_CACHE_WRITTEN,
    FIELD_GENERATED,
    FIELD_TOTAL_NS,
    FIELD_LOAD_NS,
    FIELD_PREFILL_NS,
    FIELD_DECODE_NS,
    /* llama-server gives these for each choice. */
    FIELD_OWN_PROMPT,
    FIELD_OWN_COMPUTED,
    FIELD_OWN_CACHED,
    FIELD_OWN_GENERATED,
    FIELD_OWN_DRAFTED,
    FIELD_OWN_ACCEPTED,
    FIELD_PREFILL_MS,
    FIELD_DECODE_MS,
    FIELD_COUNT
};

extern const struct scan_key REQUEST_KEYS, REPLY_KEYS;

/* What the text of a type, a status or a reason says. */
enum {
    SAYS_FINISHED = 1,      /* of one choice */
    SAYS_OVER = 2,          /* of the whole reply */
    SAYS_HIT_LIMIT = 4,     /* on its tokens */
    SAYS_ABORTED = 8,       /* by the server, at someone's request */
    SAYS_FAILED = 16,       /* the server has met an error */
    SAYS_OPENS_CALL = 32,   /* see FIELD_TOOL_NAME */
    SAYS_NO_INFERENCE = 64, /* it only loaded or unloaded a model */
};

unsigned word_meaning(enum field field, const char *word);
