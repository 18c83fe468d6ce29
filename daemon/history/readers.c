#include "history/readers.h"

#include "base/thread.h"
#include "history/request_table.h"

#include <errno.h>

/* With two, a quick query need not wait for a long one. */
enum { THREADS = 2, STEPS_BETWEEN_LOOKS = 2000 };
#define WRITER_PATIENCE_NS NS_PER_SECOND
#define STOP_PATIENCE_NS (2 * NS_PER_SECOND)

struct readers {
    struct database *database;
    struct writer *writer;
    void (*on_done)(void *data);
    void *data;
    pthread_t threads[THREADS];
    size_t thread_count;
    atomic_bool is_stopping; /* set under the lock, and after it nobody touches `done` */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    uv_async_t done;
    struct inquiry *queue;
    size_t waiting_count, running_count;
    bool is_stuck;
};

struct deadline {
    const struct readers *readers;
    uint64_t ns;
};

void inquiry_drop(struct inquiry *inquiry) {
    /* Whichever thread lets go last sees all that the other wrote. */
    if (atomic_fetch_sub_explicit(&inquiry->references, 1, memory_order_acq_rel) == 1)
        inquiry->destroy(inquiry);
}

static int is_time_up(void *data) {
    const struct deadline *deadline = data;
    return monotonic_ns() > deadline->ns || atomic_load(&deadline->readers->is_stopping);
}

static void conclude(struct inquiry *inquiry, const struct sql *sql, const char *writers_problem) {
    char *problem = inquiry->problem;
    size_t room = sizeof inquiry->problem;
    inquiry->result = sql->failure ? INQUIRY_FAILED : INQUIRY_WHOLE;
    if (sql->failure == SQLITE_INTERRUPT) {
        inquiry->result = INQUIRY_CUT_SHORT;
        snprintf(problem, room, "Reading the history was cut short after 5 s: ask for a shorter span.");
    } else if (sql->failure && (sql->failure != SQLITE_NOTFOUND || !*writers_problem)) {
        snprintf(problem, room, "The history cannot be read: %s.",
                 sql->failure == SQLITE_NOTFOUND ? "it is not open yet" : sql->message);
    } else if (sql->failure || inquiry->lacks_latest) {
        snprintf(problem, room, "%s", *writers_problem ? writers_problem : "The latest is still being written.");
    }
}

static void answer(struct readers *readers, struct inquiry *inquiry) {
    struct deadline deadline = {readers, inquiry->asked_ns + INQUIRY_LIMIT_NS};
    struct lookup lookup = {0};
    inquiry->lacks_latest = !writer_wait(readers->writer, inquiry->ticket, inquiry->asked_ns + WRITER_PATIENCE_NS);
    struct writer_report report = writer_report(readers->writer);
    database_begin_reading(readers->database, &lookup.sql);
    /* Until the writer has had the file, all of its requests come before this run's. */
    lookup.number_offset =
        report.facts.was_opened ? report.facts.number_offset : request_table_last_number(&lookup.sql);
    if (!lookup.sql.failure) {
        sqlite3_progress_handler(lookup.sql.db, STEPS_BETWEEN_LOOKS, is_time_up, &deadline);
        inquiry->run(inquiry, &lookup);
    }
    conclude(inquiry, &lookup.sql, report.problem);
    database_end_reading(readers->database, &lookup.sql);
    stored_names_free(&lookup.names);
    /* Pairs with the loop's acquire, after which it reads the answer. */
    atomic_store_explicit(&inquiry->is_done, true, memory_order_release);
}

static void *run(void *data) {
    struct readers *readers = data;
    pthread_mutex_lock(&readers->lock);
    while (!atomic_load(&readers->is_stopping)) {
        struct inquiry *inquiry = readers->queue;
        if (!inquiry) {
            pthread_cond_wait(&readers->changed, &readers->lock);
            continue;
        }
        DL_DELETE(readers->queue, inquiry);
        readers->waiting_count--;
        readers->running_count++;
        pthread_mutex_unlock(&readers->lock);
        answer(readers, inquiry);
        inquiry_drop(inquiry);
        pthread_mutex_lock(&readers->lock);
        readers->running_count--;
        if (atomic_load(&readers->is_stopping))
            pthread_cond_broadcast(&readers->changed);
        else
            uv_async_send(&readers->done);
    }
    pthread_mutex_unlock(&readers->lock);
    return NULL;
}

static void on_async(uv_async_t *async) {
    struct readers *readers = async->data;
    readers->on_done(readers->data);
}

struct readers *readers_start(uv_loop_t *loop, struct database *database, struct writer *writer,
                              void (*on_done)(void *data), void *data) {
    struct readers *readers = alloc_zeroed(sizeof *readers);
    *readers = (struct readers){.database = database, .writer = writer, .on_done = on_done, .data = data};
    pthread_mutex_init(&readers->lock, NULL);
    thread_condition_init(&readers->changed);
    uv_async_init(loop, &readers->done, on_async);
    readers->done.data = readers;
    for (; readers->thread_count < THREADS; readers->thread_count++) {
        int error = thread_start(&readers->threads[readers->thread_count], "history query", run, readers);
        if (error) {
            readers_stop(readers);
            errno = error;
            return NULL;
        }
    }
    return readers;
}

void readers_add(struct readers *readers, struct inquiry *inquiry) {
    atomic_fetch_add(&inquiry->references, 1);
    pthread_mutex_lock(&readers->lock);
    DL_APPEND(readers->queue, inquiry);
    readers->waiting_count++;
    pthread_cond_signal(&readers->changed);
    pthread_mutex_unlock(&readers->lock);
}

size_t readers_load(struct readers *readers) {
    pthread_mutex_lock(&readers->lock);
    size_t load = readers->waiting_count + readers->running_count;
    pthread_mutex_unlock(&readers->lock);
    return load;
}

static void on_closed(uv_handle_t *handle) {
    struct readers *readers = handle->data;
    if (readers->is_stuck)
        return;
    pthread_cond_destroy(&readers->changed);
    pthread_mutex_destroy(&readers->lock);
    free(readers);
}

bool readers_stop(struct readers *readers) {
    uint64_t until_ns = monotonic_ns() + STOP_PATIENCE_NS;
    pthread_mutex_lock(&readers->lock);
    atomic_store(&readers->is_stopping, true);
    pthread_cond_broadcast(&readers->changed);
    while (readers->queue) {
        struct inquiry *inquiry = readers->queue;
        DL_DELETE(readers->queue, inquiry);
        inquiry_drop(inquiry);
    }
    while (readers->running_count && thread_wait_until(&readers->changed, &readers->lock, until_ns))
        continue;
    readers->is_stuck = readers->running_count != 0;
    pthread_mutex_unlock(&readers->lock);
    for (size_t i = 0; i < readers->thread_count; i++) {
        if (readers->is_stuck)
            pthread_detach(readers->threads[i]);
        else
            pthread_join(readers->threads[i], NULL);
    }
    uv_close((uv_handle_t *)&readers->done, on_closed);
    return !readers->is_stuck;
}
