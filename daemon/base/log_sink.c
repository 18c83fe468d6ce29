#include "base/log_sink.h"

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

enum { QUEUE_BYTES = 1 << 20 };

struct log_sink {
    pthread_t thread;
    char *path;
    int fd;        /* the thread's own, like `mid_line` */
    bool mid_line; /* the last write stopped part of the way through a line */
    pthread_mutex_t lock;
    pthread_cond_t wake;
    struct buffer queue;
    uint64_t lost;
    bool reopen, closing;
};

/* O_NONBLOCK, so that a FIFO with no reader is an error and not a hang. */
static int open_for_append(const char *path) {
    return open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, 0640);
}

/* Returns how many lines did not get out whole. */
static uint64_t write_lines(struct log_sink *sink, const struct buffer *lines) {
    size_t done = 0;
    if (sink->mid_line && lines->size)
        sink->mid_line = write(sink->fd, "\n", 1) != 1;
    while (done < lines->size && !sink->mid_line) {
        ssize_t written = write(sink->fd, lines->bytes + done, lines->size - done);
        if (written > 0)
            done += (size_t)written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){sink->fd, POLLOUT, 0}, 1, -1);
        else if (errno != EINTR)
            break;
    }
    sink->mid_line |= done > 0 && lines->bytes[done - 1] != '\n';
    uint64_t lost = 0;
    for (; done < lines->size; done++)
        lost += lines->bytes[done] == '\n';
    return lost;
}

/* If the path cannot be opened, the old file is better than none. */
static void reopen(struct log_sink *sink) {
    int fd = open_for_append(sink->path);
    if (fd < 0)
        return;
    close(sink->fd);
    sink->fd = fd;
}

static void *run(void *argument) {
    struct log_sink *sink = argument;
    pthread_mutex_lock(&sink->lock);
    while (sink->queue.size || !sink->closing) {
        if (!sink->queue.size && !sink->reopen) {
            pthread_cond_wait(&sink->wake, &sink->lock);
            continue;
        }
        struct buffer lines = sink->queue;
        bool reopening = sink->reopen;
        sink->queue = (struct buffer){0};
        sink->reopen = false;
        pthread_mutex_unlock(&sink->lock);
        if (reopening)
            reopen(sink);
        uint64_t lost = write_lines(sink, &lines);
        buffer_free(&lines);
        pthread_mutex_lock(&sink->lock);
        sink->lost += lost;
    }
    pthread_mutex_unlock(&sink->lock);
    return NULL;
}

static void destroy(struct log_sink *sink) {
    if (sink->path)
        close(sink->fd);
    free(sink->path);
    free(sink);
}

struct log_sink *log_sink_open(const char *path) {
    int fd = path ? open_for_append(path) : STDERR_FILENO;
    if (fd < 0)
        return NULL;
    struct log_sink *sink = alloc_zeroed(sizeof *sink);
    sink->path = copy_text_if_any(path);
    sink->fd = fd;
    pthread_mutex_init(&sink->lock, NULL);
    pthread_cond_init(&sink->wake, NULL);
    int error = thread_start(&sink->thread, "log", run, sink);
    if (!error)
        return sink;
    destroy(sink);
    errno = error;
    return NULL;
}

void log_sink_write(struct log_sink *sink, const char *line, size_t length) {
    pthread_mutex_lock(&sink->lock);
    if (sink->queue.size + length <= QUEUE_BYTES)
        buffer_add(&sink->queue, line, length);
    else
        sink->lost++;
    pthread_cond_signal(&sink->wake);
    pthread_mutex_unlock(&sink->lock);
}

void log_sink_reopen(struct log_sink *sink) {
    pthread_mutex_lock(&sink->lock);
    sink->reopen = sink->path != NULL;
    pthread_cond_signal(&sink->wake);
    pthread_mutex_unlock(&sink->lock);
}

uint64_t log_sink_lost(struct log_sink *sink) {
    pthread_mutex_lock(&sink->lock);
    uint64_t lost = sink->lost;
    pthread_mutex_unlock(&sink->lock);
    return lost;
}

void log_sink_close(struct log_sink *sink) {
    pthread_mutex_lock(&sink->lock);
    sink->closing = true;
    pthread_cond_signal(&sink->wake);
    pthread_mutex_unlock(&sink->lock);
    if (thread_join_within(sink->thread, NS_PER_SECOND))
        destroy(sink);
}
