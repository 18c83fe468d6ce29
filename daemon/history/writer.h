/* The thread that writes the history, and its queue. While the disk fails, parcels wait and it tries again. */
#pragma once

#include "history/archive.h"

/* What may wait. The first is about 100,000 requests, and a quarter more is allowed for those that failed and for
 * incidents. */
#define MOST_QUEUED_NEWS_BYTES ((size_t)32 << 20)
#define MOST_QUEUED_FIGURE_BYTES ((size_t)8 << 20)

struct writer_report {
    struct archive_facts facts;
    struct fault fault;
    size_t queued_news_bytes, queued_figure_bytes;
    char problem[HISTORY_PROBLEM_BYTES]; /* a sentence on the fault, or on a slow disk; or empty */
};

/* `database` must outlast it. Returns NULL with errno set. */
struct writer *writer_start(struct database *database, int64_t limit_bytes);

/* Takes over a parcel. It waits for writer_wake, so that several can share a transaction. */
void writer_add(struct writer *writer, struct parcel *parcel);

/* Returns a ticket for all that has been added. */
uint64_t writer_wake(struct writer *writer);

/* For any thread. Waits until the ticket's parcels are written or there is a fault, but not beyond that time.
 * Returns whether they are written. A ticket of 0 waits for the first attempt to open the file. */
bool writer_wait(struct writer *writer, uint64_t ticket, uint64_t until_ns);

struct writer_report writer_report(struct writer *writer);

/* Writes what is left, for as long as that makes progress. Returns false if the thread is stuck on the disk, in
 * which case neither it nor the database may be freed. */
bool writer_stop(struct writer *writer);
void writer_free(struct writer *writer);
