#include "base/directory.h"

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
