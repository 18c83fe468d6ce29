#include "history/writer.h"

#include "base/thread.h"

#include <errno.h>
#include <math.h>

#define RETRY_NS NS_PER_SECOND
#define IDLE_NS (2 * NS_PER_SECOND)
#define BEHIND_NS (2 * NS_PER_SECOND)
#define STOP_PATIENCE_NS (8 * NS_PER_SECOND)

struct writer {
    pthread_t thread;
    struct archive archive; /* these two are the thread's own */
    struct parcel *taken;

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t changed;
    struct parcel *queue;
    uint64_t added, wanted, written; /* parcels so far */
    uint64_t attempts;
    uint64_t progress_ns; /* when it was last woken with nothing to do, or wrote something */
    struct writer_report report;
    bool is_stopping, has_stopped;
};

static bool has_work(const struct writer *writer) {
    return writer->written < writer->wanted;
}

static void log_change(const struct writer *writer, const struct fault *fault) {
    const char *path = writer->archive.database->path;
    if (fault->loss)
        loss_count(fault->loss, 1, path, *fault->detail ? fault->detail : NULL);
    else
        LOG(LOG_LEVEL_INFO, "the history is being written again", LOG_TEXT("path", path));
}

struct parcel_bytes {
    size_t news, figures;
};

static struct parcel_bytes bytes_of(const struct parcel *parcel) {
    return parcel->models.size ? (struct parcel_bytes){0, parcel->bytes} : (struct parcel_bytes){parcel->bytes, 0};
}

static struct parcel_bytes free_first(struct parcel **list, size_t count) {
    struct parcel_bytes freed = {0};
    for (; count && *list; count--) {
        struct parcel *parcel = *list;
        *list = parcel->next;
        if (*list)
            (*list)->prev = parcel->prev;
        freed.news += bytes_of(parcel).news;
        freed.figures += bytes_of(parcel).figures;
        parcel_free(parcel);
    }
    return freed;
}

static void take_queue(struct writer *writer) {
    DL_CONCAT(writer->taken, writer->queue);
    writer->queue = NULL;
}

/* It lets go of the lock meanwhile. */
static void attempt(struct writer *writer) {
    enum loss before = writer->report.fault.loss;
    if (has_work(writer))
        take_queue(writer);
    pthread_mutex_unlock(&writer->lock);

    size_t count;
    struct fault fault = archive_write(&writer->archive, writer->taken, unix_ms(), &count);
    struct parcel_bytes freed = free_first(&writer->taken, count);
    if (fault.loss != before)
        log_change(writer, &fault);

    pthread_mutex_lock(&writer->lock);
    writer->written += count;
    writer->attempts++;
    if (count)
        writer->progress_ns = monotonic_ns();
    writer->report.facts = writer->archive.facts;
    writer->report.fault = fault;
    writer->report.queued_news_bytes -= freed.news;
    writer->report.queued_figure_bytes -= freed.figures;
    pthread_cond_broadcast(&writer->changed);
}

static bool is_due(const struct writer *writer) {
    return writer->is_stopping ||
           (!writer->report.fault.loss && (has_work(writer) || archive_has_work(&writer->archive)));
}

/* Even with nothing to write, it looks now and then for a file that has gone or been found damaged. */
static void wait_for_work(struct writer *writer) {
    uint64_t until_ns = monotonic_ns() + (writer->report.fault.loss ? RETRY_NS : IDLE_NS);
    while (!is_due(writer) && monotonic_ns() < until_ns)
        thread_wait_until(&writer->changed, &writer->lock, until_ns);
}

static void *run(void *data) {
    struct writer *writer = data;
    pthread_mutex_lock(&writer->lock);
    for (bool is_last = false; !is_last;) {
        bool was_stopping = writer->is_stopping;
        attempt(writer);
        is_last = was_stopping && (!has_work(writer) || writer->report.fault.loss);
        if (!is_last)
            wait_for_work(writer);
    }
    take_queue(writer);
    pthread_mutex_unlock(&writer->lock);

    for (const struct parcel *parcel = writer->taken; parcel; parcel = parcel->next)
        parcel_count_lost(parcel);
    free_first(&writer->taken, SIZE_MAX);
    database_close(writer->archive.database);

    pthread_mutex_lock(&writer->lock);
    writer->has_stopped = true;
    pthread_cond_broadcast(&writer->changed);
    pthread_mutex_unlock(&writer->lock);
    return NULL;
}

struct writer *writer_start(struct database *database, int64_t limit_bytes) {
    struct writer *writer = alloc_zeroed(sizeof *writer);
    writer->archive = (struct archive){database, limit_bytes, .facts.extent = {NAN, NAN, NAN, 0}};
    writer->archive.facts.room = room_for(limit_bytes);
    writer->report.facts = writer->archive.facts;
    pthread_mutex_init(&writer->lock, NULL);
    thread_condition_init(&writer->changed);
    int error = thread_start(&writer->thread, "history", run, writer);
    if (!error)
        return writer;
    writer_free(writer);
    errno = error;
    return NULL;
}

void writer_add(struct writer *writer, struct parcel *parcel) {
    pthread_mutex_lock(&writer->lock);
    DL_APPEND(writer->queue, parcel);
    writer->added++;
    writer->report.queued_news_bytes += bytes_of(parcel).news;
    writer->report.queued_figure_bytes += bytes_of(parcel).figures;
    pthread_mutex_unlock(&writer->lock);
}

uint64_t writer_wake(struct writer *writer) {
    pthread_mutex_lock(&writer->lock);
    if (!has_work(writer))
        writer->progress_ns = monotonic_ns();
    writer->wanted = writer->added;
    uint64_t ticket = writer->wanted;
    bool is_needed = has_work(writer);
    pthread_mutex_unlock(&writer->lock);
    if (is_needed)
        pthread_cond_broadcast(&writer->changed);
    return ticket;
}

bool writer_wait(struct writer *writer, uint64_t ticket, uint64_t until_ns) {
    pthread_mutex_lock(&writer->lock);
    while ((!writer->attempts || writer->written < ticket) && !writer->report.fault.loss &&
           thread_wait_until(&writer->changed, &writer->lock, until_ns))
        continue;
    bool is_written = writer->written >= ticket;
    pthread_mutex_unlock(&writer->lock);
    return is_written;
}

struct writer_report writer_report(struct writer *writer) {
    pthread_mutex_lock(&writer->lock);
    struct writer_report report = writer->report;
    bool is_behind = has_work(writer) && monotonic_ns() - writer->progress_ns > BEHIND_NS;
    pthread_mutex_unlock(&writer->lock);
    const struct fault *fault = &report.fault;
    if (fault->loss)
        snprintf(report.problem, sizeof report.problem, "The history is not being written: %s%s%s.",
                 fault_reason(fault), *fault->detail ? ": " : "", fault->detail);
    else if (is_behind)
        snprintf(report.problem, sizeof report.problem, "The history is behind: its disk is slow.");
    return report;
}

bool writer_stop(struct writer *writer) {
    writer_wake(writer);
    pthread_mutex_lock(&writer->lock);
    writer->is_stopping = true;
    writer->progress_ns = monotonic_ns();
    pthread_cond_broadcast(&writer->changed);
    while (!writer->has_stopped && monotonic_ns() < writer->progress_ns + STOP_PATIENCE_NS)
        thread_wait_until(&writer->changed, &writer->lock, writer->progress_ns + STOP_PATIENCE_NS);
    bool has_stopped = writer->has_stopped;
    uint64_t unwritten = writer->added - writer->written;
    pthread_mutex_unlock(&writer->lock);
    if (has_stopped) {
        pthread_join(writer->thread, NULL);
        return true;
    }
    pthread_detach(writer->thread);
    if (unwritten)
        LOG(LOG_LEVEL_WARN, "the disk does not answer, so the latest of the history is not stored",
            LOG_TEXT("path", writer->archive.database->path));
    return false;
}

void writer_free(struct writer *writer) {
    pthread_cond_destroy(&writer->changed);
    pthread_mutex_destroy(&writer->lock);
    free(writer);
}
