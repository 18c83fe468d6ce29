#include "proxy/books.h"

#include "base/alloc.h"
#include "base/clock.h"

enum { MOST_ALIASES = 1024 };

/* At the limit, a model that has had no request for so long gives way to a new one. */
#define UNUSED_NS (3600 * NS_PER_SECOND)

const char *const UNMEASURED_NAMES[UNMEASURED_COUNT] = {"tls",   "http2",    "upgrade", "request",
                                                        "reply", "encoding", "pipeline"};

/* A name that clients ask for, which the server answers with another. llama-server does so for any. */
struct alias {
    struct book *book;
    UT_hash_handle hh;
    char asked[];
};

static struct book *open_book(struct books *books, const char *name) {
    struct book *book = alloc_zeroed(sizeof *book);
    book->name = copy_text_if_any(name);
    book->meter = recording_open(name);
    book->estimated = recording_counter(book->meter, METRIC_ESTIMATED_TOKENS, NULL);
    if (infermeter_error(book->meter))
        books->news->recording_error = infermeter_error_text(book->meter);
    return book;
}

static void free_book(struct book *book) {
    recording_close(book->meter);
    free(book->name);
    free(book);
}

static void remove_alias(struct books *books, struct alias *alias) {
    HASH_DEL(books->aliases, alias);
    free(alias);
}

static void remove_aliases_of(struct books *books, const struct book *book) {
    for (struct alias *alias = books->aliases, *next; alias; alias = next) {
        next = alias->hh.next;
        if (alias->book == book)
            remove_alias(books, alias);
    }
}

static void remove_named(struct books *books, struct book *book) {
    remove_aliases_of(books, book);
    HASH_DEL(books->named, book);
    free_book(book);
}

void books_open(struct books *books, uint64_t limit, struct proxy_news *news) {
    *books = (struct books){.news = news, .limit = limit};
    books->unnamed = open_book(books, NULL);
    infermeter *meter = books->unnamed->meter;
    for (enum unmeasured why = 0; why < UNMEASURED_COUNT; why++)
        books->unmeasured[why] =
            recording_counter(meter, METRIC_PROXY_UNMEASURED, (const char *[]){"reason", UNMEASURED_NAMES[why], NULL});
    books->unreachable = recording_counter(meter, METRIC_PROXY_UNREACHABLE, NULL);
    books->over_limit = recording_counter(meter, METRIC_PROXY_OVER_LIMIT, NULL);
}

void books_close(struct books *books) {
    while (books->named)
        remove_named(books, books->named);
    remove_aliases_of(books, books->unnamed);
    free_book(books->unnamed);
}

static struct alias *find_alias(const struct books *books, const char *asked) {
    struct alias *alias;
    HASH_FIND_STR(books->aliases, asked ? asked : "", alias);
    return alias;
}

static struct book *find_named(const struct books *books, const char *name) {
    struct book *book = NULL;
    if (name)
        HASH_FIND_STR(books->named, name, book);
    return book;
}

struct book *books_guess(const struct books *books, const char *asked) {
    const struct alias *alias = find_alias(books, asked);
    return alias ? alias->book : find_named(books, asked);
}

static bool make_room(struct books *books, uint64_t now_ns) {
    if (HASH_COUNT(books->named) < books->limit)
        return true;
    for (struct book *book = books->named; book; book = book->hh.next) {
        if (!book->requests && now_ns - book->used_ns >= UNUSED_NS) {
            remove_named(books, book);
            return true;
        }
    }
    return false;
}

static struct book *add_named(struct books *books, const char *name, uint64_t now_ns) {
    if (!make_room(books, now_ns)) {
        books->news->has_met_model_limit = true;
        infermeter_add(books->unnamed->meter, books->over_limit, 1);
        return books->unnamed;
    }
    struct book *book = open_book(books, name);
    /* Descriptors or room may be short only for now, so the next request tries again. */
    if (!recording_has_segment(book->meter)) {
        free_book(book);
        return books->unnamed;
    }
    /* An operator who has changed the proxy's level meant that for its later models too. */
    if (recording_has_segment(books->unnamed->meter))
        recording_set_level(book->meter, infermeter_get_level(books->unnamed->meter));
    HASH_ADD_KEYPTR(hh, books->named, book->name, strlen(book->name), book);
    return book;
}

static void forget_alias(struct books *books, const char *asked) {
    struct alias *alias = find_alias(books, asked);
    if (alias)
        remove_alias(books, alias);
}

static void set_alias(struct books *books, const char *asked, struct book *book) {
    forget_alias(books, asked);
    if (HASH_COUNT(books->aliases) == MOST_ALIASES)
        remove_alias(books, books->aliases);
    asked = asked ? asked : "";
    size_t length = strlen(asked);
    struct alias *alias = alloc_zeroed(sizeof *alias + length + 1);
    alias->book = book;
    memcpy(alias->asked, asked, length + 1);
    HASH_ADD_KEYPTR(hh, books->aliases, alias->asked, length, alias);
}

struct book *books_learn(struct books *books, const char *asked, const char *served, uint64_t now_ns) {
    struct book *book = find_named(books, served);
    if (!book)
        book = served ? add_named(books, served, now_ns) : books->unnamed;
    book->used_ns = now_ns;
    /* One that got no book is not remembered, so that it is counted and tried again each time. */
    if (served && book == books->unnamed)
        forget_alias(books, asked);
    else if (books_guess(books, asked) != book)
        set_alias(books, asked, book);
    return book;
}

void books_set_owing(struct books *books, struct book *book, bool is_owing, uint64_t now_ns) {
    if (is_owing && !book->owing)
        DL_APPEND(books->owing, book);
    book->owing = is_owing ? book->owing + 1 : book->owing - 1;
    if (!book->owing)
        DL_DELETE(books->owing, book);
    if (is_owing || !book->owing)
        recording_heard(book->meter, is_owing ? now_ns : 0);
}

void books_note_heard(const struct books *books, uint64_t now_ns) {
    for (const struct book *book = books->owing; book; book = book->next)
        recording_heard(book->meter, now_ns);
}

/* A counter cannot fall, so where a server's count is less than its events, the total is put right later. */
void book_count_tokens(struct book *book, uint32_t counted, uint32_t total) {
    if (total <= counted) {
        book->overcounted += counted - total;
        return;
    }
    uint32_t tokens = total - counted;
    uint32_t made_up = book->overcounted < tokens ? (uint32_t)book->overcounted : tokens;
    book->overcounted -= made_up;
    if (tokens > made_up)
        infermeter_tokens(book->meter, tokens - made_up);
}

void books_count_unmeasured(struct books *books, enum unmeasured why) {
    books->news->has_met[why] = true;
    infermeter_add(books->unnamed->meter, books->unmeasured[why], 1);
}

void books_count_unreachable(struct books *books) {
    infermeter_add(books->unnamed->meter, books->unreachable, 1);
}
