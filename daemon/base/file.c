#include "base/file.h"

#include "base/alloc.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READ_BYTES = 4096, NEW_FILE_MODE = 0640 };

int file_read(const char *path, size_t max_bytes, struct buffer *out) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY), error = fd < 0 ? errno : 0;
    for (size_t start = out->size; !error;) {
        ssize_t size = read(fd, buffer_reserve(out, READ_BYTES), READ_BYTES);
        if (size == 0)
            break;
        if (size > 0)
            out->size += (size_t)size;
        if (size < 0 && errno != EINTR)
            error = errno;
        if (out->size - start > max_bytes)
            error = EFBIG;
    }
    if (fd >= 0)
        close(fd);
    return error;
}

/* The new file, written beside the old one because a rename cannot cross file systems. */
struct draft {
    char *target;
    struct buffer path;
    int fd;
};

static int draft_open(struct draft *draft, const char *path) {
    struct stat old = {.st_mode = S_IFREG | NEW_FILE_MODE};
    *draft = (struct draft){.target = realpath(path, NULL), .fd = -1};
    if (!draft->target)
        draft->target = copy_text(path);
    if (stat(path, &old) != 0 && errno != ENOENT)
        return errno;
    if (!S_ISREG(old.st_mode))
        return S_ISDIR(old.st_mode) ? EISDIR : EINVAL;
    buffer_printf(&draft->path, "%s.XXXXXX", draft->target);
    draft->fd = mkostemp(buffer_text(&draft->path), O_CLOEXEC);
    if (draft->fd < 0)
        return errno;
    fchmod(draft->fd, old.st_mode & ACCESSPERMS); /* some file systems have no modes */
    return 0;
}

static void draft_close(struct draft *draft, bool remove) {
    if (draft->fd >= 0)
        close(draft->fd);
    if (draft->fd >= 0 && remove)
        unlink(draft->path.bytes);
    buffer_free(&draft->path);
    free(draft->target);
}

static int write_all(int fd, const char *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, bytes + done, size - done);
        if (written < 0 && errno != EINTR)
            return errno;
        if (written > 0)
            done += (size_t)written;
    }
    return 0;
}

int file_replace(const char *path, const void *bytes, size_t size) {
    struct draft draft;
    int error = draft_open(&draft, path);
    if (!error)
        error = write_all(draft.fd, bytes, size);
    if (!error && (fsync(draft.fd) != 0 || rename(draft.path.bytes, draft.target) != 0))
        error = errno;
    draft_close(&draft, error != 0);
    return error;
}

int file_check_replaceable(const char *path) {
    struct draft draft;
    int error = draft_open(&draft, path);
    draft_close(&draft, true);
    return error;
}
