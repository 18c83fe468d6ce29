/* The proxy's handles: a book for each model, and one with no name.
 *
 * A client may ask for any name, so a model gets its book only once the server has accepted it. Until
 * then a request is in the book with no name, and one that fails stays there. */
#pragma once

#include "base/containers.h"
#include "proxy/news.h"
#include "proxy/recording.h"

struct book {
    char *name; /* NULL for none */
    infermeter *meter;
    infermeter_counter_id estimated;
    uint64_t overcounted; /* tokens, which later requests make up for */
    size_t requests;      /* that are open in it */
    size_t owing;         /* those of them from which a byte is due */
    uint64_t used_ns;
    struct book *prev, *next; /* among those with any that are owing */
    UT_hash_handle hh;
};

struct books {
    struct proxy_news *news;
    uint64_t limit;
    struct book *unnamed, *named, *owing;
    struct alias *aliases;
    infermeter_counter_id unmeasured[UNMEASURED_COUNT], unreachable, over_limit;
};

void books_open(struct books *books, uint64_t limit, struct proxy_news *news);

/* Requests that are still open are then taken for abandoned. */
void books_close(struct books *books);

/* Where the last request for this name went, or NULL. `asked` is NULL for a request that names no model. */
struct book *books_guess(const struct books *books, const char *asked);

/* The server has served a request for `asked` with the model `served`. Either may be NULL. */
struct book *books_learn(struct books *books, const char *asked, const char *served, uint64_t now_ns);

/* A stream that has produced output owes more until it ends. The server has stalled when one does, and it
 * has not been heard on any. */
void books_set_owing(struct books *books, struct book *book, bool is_owing, uint64_t now_ns);
void books_note_heard(const struct books *books, uint64_t now_ns);

/* Brings a request's tokens from `counted` to `total`. */
void book_count_tokens(struct book *book, uint32_t counted, uint32_t total);

void books_count_unmeasured(struct books *books, enum unmeasured why);
void books_count_unreachable(struct books *books);
