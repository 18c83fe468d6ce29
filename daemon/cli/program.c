#include "cli/program.h"

#include "cli/styled.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* As much as the kernel reads to tell a file's format. */
enum { HEAD_BYTES = 256 };

/* Returns how many bytes it read. A NUL follows them. */
static size_t read_head(const char *path, char head[static HEAD_BYTES + 1]) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = 0;
    if (fd >= 0) {
        size = read(fd, head, HEAD_BYTES);
        close(fd);
    }
    if (size < 0)
        size = 0;
    head[size] = '\0';
    return (size_t)size;
}

/* Returns 0 or an errno. */
static int check_executable(const char *path) {
    struct stat file;
    if (stat(path, &file) != 0)
        return errno;
    if (!S_ISREG(file.st_mode))
        return S_ISDIR(file.st_mode) ? EISDIR : EACCES;
    return eaccess(path, X_OK) == 0 ? 0 : errno;
}

static struct program refused(int status, const char *problem) {
    return (struct program){.status = status, .problem = problem};
}

/* A virtual environment that was moved leaves scripts that name a missing Python. */
static struct program check_interpreter(const char *path) {
    char head[HEAD_BYTES + 1];
    read_head(path, head);
    if (strncmp(head, "#!", 2) != 0)
        return (struct program){.path = path};
    char *interpreter = head + 2 + strspn(head + 2, " \t");
    interpreter[strcspn(interpreter, " \t\n")] = '\0';
    int cause = *interpreter ? check_executable(interpreter) : 0;
    if (cause)
        return refused(EXIT_CANNOT_EXECUTE, textf("bad interpreter %s: %s", printable(interpreter), strerror(cause)));
    return (struct program){.path = path};
}

static struct program search_path(const char *name) {
    const char *folders = getenv("PATH");
    struct program failure = refused(EXIT_NOT_FOUND, "command not found");
    for (char *rest = (char *)textf("%s", folders ? folders : "/usr/local/bin:/usr/bin:/bin"); rest;) {
        const char *folder = strsep(&rest, ":");
        const char *path = textf("%s/%s", *folder ? folder : ".", name);
        int cause = check_executable(path);
        if (!cause)
            return check_interpreter(path);
        /* A folder that is closed to us gives EACCES too, and says nothing of the command. */
        if (cause == EACCES && access(path, F_OK) == 0)
            failure = refused(EXIT_CANNOT_EXECUTE, strerror(cause));
    }
    return failure;
}

struct program program_find(const char *name) {
    if (!strchr(name, '/'))
        return search_path(name);
    int cause = check_executable(name);
    if (cause)
        return refused(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE, strerror(cause));
    return check_interpreter(name);
}

const char *program_own_folder(void) {
    char self[PATH_MAX] = "";
    const char *slash = readlink("/proc/self/exe", self, sizeof self - 1) > 0 ? strrchr(self, '/') : NULL;
    return slash ? textf("%.*s", (int)(slash - self), self) : NULL;
}

static bool is_text(const char *path) {
    char head[HEAD_BYTES + 1];
    size_t size = read_head(path, head);
    return strlen(head) == size || strchr(head, '\n');
}

int program_execute(const char *path, char *const *words) {
    execv(path, words);
    int cause = errno;
    /* A script with no #! line is for the shell, which execvp sees to. It would do so for any bytes. */
    if (cause != ENOEXEC || !is_text(path))
        return cause;
    execvp(path, words);
    return errno;
}
