/* The proxy's models over hours, which no test of the real program can wait for. */
#include "base/clock.h"
#include "proxy/books.h"
#include "suites.h"

#include <glob.h>

#define HOUR_NS (3600 * NS_PER_SECOND)

static char segments[128];

static void open_books(struct books *books, uint64_t limit, struct proxy_news *news) {
    char channel[32];
    snprintf(channel, sizeof channel, "unit-%d", getpid());
    snprintf(segments, sizeof segments, IMSHM_DIRECTORY "/" IMSHM_PREFIX "%s.*", channel);
    setenv("INFERMETER_CHANNEL", channel, true);
    books_open(books, limit, news);
}

static void close_books(struct books *books) {
    glob_t found;
    books_close(books);
    ck_assert_int_eq(glob(segments, 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++)
        unlink(found.gl_pathv[i]);
    globfree(&found);
}

START_TEST(at_the_limit_only_a_model_that_has_been_idle_for_an_hour_gives_way) {
    struct proxy_news news = {0};
    struct books books;
    open_books(&books, 2, &news);
    struct book *busy = books_learn(&books, "busy", "busy", 1);
    busy->requests++;
    books_learn(&books, "alias", "idle", 1);

    ck_assert_ptr_eq(books_learn(&books, "new", "new", HOUR_NS), books.unnamed);
    ck_assert(news.has_met_model_limit);
    ck_assert_str_eq(books_learn(&books, "new", "new", HOUR_NS + 1)->name, "new");
    ck_assert_ptr_eq(books_guess(&books, "busy"), busy);
    ck_assert_ptr_null(books_guess(&books, "idle"));
    ck_assert_ptr_null(books_guess(&books, "alias"));
    close_books(&books);
}

START_TEST(only_the_latest_names_that_were_asked_for_are_remembered) {
    struct proxy_news news = {0};
    struct books books;
    open_books(&books, 1, &news);
    char asked[16];
    for (int i = 0; i < 2000; i++) {
        snprintf(asked, sizeof asked, "%d", i);
        books_learn(&books, asked, "served", 1);
    }
    ck_assert_ptr_null(books_guess(&books, "975"));
    ck_assert_ptr_eq(books_guess(&books, "976"), books.named);
    close_books(&books);
}

SUITE(books, at_the_limit_only_a_model_that_has_been_idle_for_an_hour_gives_way,
      only_the_latest_names_that_were_asked_for_are_remembered)
