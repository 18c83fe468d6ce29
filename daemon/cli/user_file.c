#include "cli/user_file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READ_BYTES = 64 << 10, WRITER_WAIT_MS = 3000 };

/* Returns false if the time ran out. -1 sets no limit. */
static bool wait_for_input(int fd, int timeout_ms) {
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) != 0;
}

static const char *read_to_end(int fd, bool may_wait, size_t max_bytes, struct buffer *out) {
    size_t start = out->size;
    while (out->size - start <= max_bytes) {
        ssize_t size = read(fd, buffer_reserve(out, READ_BYTES), READ_BYTES);
        if (size == 0)
            return NULL;
        if (size > 0)
            out->size += (size_t)size;
        else if (errno == EAGAIN && may_wait)
            wait_for_input(fd, -1);
        else if (errno == EAGAIN)
            return "it is a device with nothing to read";
        else if (errno != EINTR)
            return strerror(errno);
    }
    return strerror(EFBIG);
}

/* Until its first writer comes, a pipe never polls as ready, and yet reads as ended. */
static const char *read_pipe(int fd, size_t max_bytes, struct buffer *out) {
    size_t start = out->size;
    wait_for_input(fd, WRITER_WAIT_MS);
    const char *problem = read_to_end(fd, true, max_bytes, out);
    if (!problem && out->size == start && !wait_for_input(fd, 0))
        return "it is a pipe that no program writes to";
    return problem;
}

static const char *read_descriptor(int fd, size_t max_bytes, struct buffer *out) {
    struct stat file;
    if (fstat(fd, &file) != 0)
        return strerror(errno);
    if (S_ISFIFO(file.st_mode))
        return read_pipe(fd, max_bytes, out);
    if (S_ISREG(file.st_mode) && (size_t)file.st_size > max_bytes)
        return strerror(EFBIG);
    bool is_our_terminal = tcgetpgrp(fd) == getpgrp();
    return read_to_end(fd, is_our_terminal, max_bytes, out);
}

const char *user_file_read(const char *path, size_t max_bytes, struct buffer *out) {
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return strerror(errno);
    const char *problem = read_descriptor(fd, max_bytes, out);
    close(fd);
    return problem;
}

const char *user_file_read_stdin(size_t max_bytes, struct buffer *out) {
    return read_to_end(STDIN_FILENO, true, max_bytes, out);
}
