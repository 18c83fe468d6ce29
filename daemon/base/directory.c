#include "base/directory.h"

#include "base/alloc.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

int directory_prepare(const char *path) {
    struct stat found;
    if (stat(path, &found) != 0)
        return errno == ENOENT && mkdir(path, 0750) == 0 ? 0 : errno;
    if (!S_ISDIR(found.st_mode))
        return ENOTDIR;
    return access(path, R_OK | W_OK | X_OK) == 0 ? 0 : errno;
}

int directory_make_private(const char *path) {
    char *start = copy_text(path);
    int error = 0;
    for (char *end = start; end && !error;) {
        end = *end ? strchr(end + 1, '/') : NULL;
        if (end)
            *end = '\0';
        if (access(start, F_OK) != 0 && mkdir(start, 0700) != 0 && errno != EEXIST)
            error = errno;
        if (end)
            *end = '/';
    }
    free(start);
    return error;
}
