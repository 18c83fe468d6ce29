#include "base/file.h"

#include "base/alloc.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READ_BYTES = 4096, NEW_FILE_MODE = 0640 };

static int check_regular(mode_t mode) {
    if (S_ISREG(mode))
        return 0;
    return S_ISDIR(mode) ? EISDIR : EINVAL;
}

static int read_all(int fd, size_t max_bytes, struct buffer *out) {
    for (size_t start = out->size; out->size - start <= max_bytes;) {
        ssize_t size = read(fd, buffer_reserve(out, READ_BYTES), READ_BYTES);
        if (size == 0)
            return 0;
        if (size > 0)
            out->size += (size_t)size;
        else if (errno != EINTR)
            return errno;
    }
    return EFBIG;
}

int file_read(const char *path, size_t max_bytes, struct buffer *out) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return errno;
    int error = read_all(fd, max_bytes, out);
    close(fd);
    return error;
}

int file_read_regular(const char *path, size_t max_bytes, struct buffer *out) {
    struct stat file;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd < 0)
        return errno;
    int error = fstat(fd, &file) == 0 ? check_regular(file.st_mode) : errno;
    if (!error)
        error = read_all(fd, max_bytes, out);
    close(fd);
    return error;
}

/* A change of name is on the disk only once its directory is. */
static int sync_directory_of(const char *path) {
    char *copy = copy_text(path);
    int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int error = fd >= 0 && fsync(fd) == 0 ? 0 : errno;
    if (fd >= 0)
        close(fd);
    free(copy);
    /* A directory that we may write but not read cannot be synced, nor can one on some file systems. */
    return error == EACCES || error == EINVAL ? 0 : error;
}

/* The new file, written beside the old one because a rename cannot cross file systems. */
struct partial {
    char *target;
    struct buffer path;
    int fd;
};

static int partial_open(struct partial *partial, const char *path) {
    struct stat old = {.st_mode = S_IFREG | NEW_FILE_MODE};
    *partial = (struct partial){.target = realpath(path, NULL), .fd = -1};
    if (!partial->target)
        partial->target = copy_text(path);
    if (stat(path, &old) != 0 && errno != ENOENT)
        return errno;
    if (!S_ISREG(old.st_mode))
        return check_regular(old.st_mode);
    buffer_printf(&partial->path, "%s" FILE_PARTIAL_SUFFIX, partial->target);
    unlink(buffer_text(&partial->path));
    /* O_EXCL follows no link, so nobody can have us write through one of theirs. */
    partial->fd = open(partial->path.bytes, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (partial->fd < 0)
        return errno;
    fchmod(partial->fd, old.st_mode & ACCESSPERMS); /* some file systems have no modes */
    return 0;
}

static void partial_close(struct partial *partial, bool remove) {
    if (partial->fd >= 0) {
        close(partial->fd);
        if (remove)
            unlink(partial->path.bytes);
    }
    buffer_free(&partial->path);
    free(partial->target);
}

static int write_all(int fd, const char *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, bytes + done, size - done);
        if (written > 0)
            done += (size_t)written;
        else if (written < 0 && errno != EINTR)
            return errno;
    }
    return fsync(fd) == 0 ? 0 : errno;
}

int file_replace(const char *path, const void *bytes, size_t size) {
    struct partial partial;
    int error = partial_open(&partial, path);
    if (!error)
        error = write_all(partial.fd, bytes, size);
    if (!error)
        error = rename(partial.path.bytes, partial.target) == 0 ? sync_directory_of(partial.target) : errno;
    partial_close(&partial, error != 0);
    return error;
}

int file_check_replaceable(const char *path) {
    struct partial partial;
    int error = partial_open(&partial, path);
    partial_close(&partial, true);
    return error;
}

int file_remove(const char *path) {
    return unlink(path) == 0 ? sync_directory_of(path) : errno;
}

bool file_is_same(const char *path, const char *other_path) {
    struct stat file;
    struct stat other;
    return stat(path, &file) == 0 && stat(other_path, &other) == 0 && file.st_dev == other.st_dev &&
           file.st_ino == other.st_ino;
}

const char *file_error_text(int error) {
    return error == EINVAL ? "it is not a regular file" : strerror(error);
}
