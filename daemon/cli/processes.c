#include "cli/processes.h"

#include "base/array.h"
#include "base/file.h"
#include "cli/styled.h"
#include "shm_protocol/locks.h"

#include <arpa/inet.h>
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* As scratch text, which is empty if the process has gone or is not ours to see. */
static char *contents(const char *path) {
    struct buffer text = {0};
    file_read(path, 16 << 20, &text);
    return (char *)scratch_take(&text);
}

/* Calls `matches` on each process until it returns true, and returns that one's pid, or 0. */
static pid_t find_process(bool (*matches)(pid_t pid, const char *channel), const char *channel) {
    glob_t found;
    pid_t pid = 0;
    if (glob("/proc/[0-9]*", GLOB_NOSORT, NULL, &found) != 0)
        return 0;
    for (size_t i = 0; !pid && i < found.gl_pathc; i++) {
        pid = (pid_t)strtol(found.gl_pathv[i] + strlen("/proc/"), NULL, 10);
        if (!matches(pid, channel))
            pid = 0;
    }
    globfree(&found);
    return pid;
}

/* The first descriptor whose fdinfo holds `text`, as its path under /proc/PID/fd, or NULL. */
static const char *find_descriptor(pid_t pid, const char *text) {
    glob_t found;
    const char *path = NULL;
    if (glob(textf("/proc/%d/fdinfo/*", pid), GLOB_NOSORT, NULL, &found) != 0)
        return NULL;
    for (size_t i = 0; !path && i < found.gl_pathc; i++)
        if (strstr(contents(found.gl_pathv[i]), text))
            path = textf("/proc/%d/fd%s", pid, strrchr(found.gl_pathv[i], '/'));
    globfree(&found);
    return path;
}

/* The channel's lock names no pid, but it shows in the fdinfo of the process that holds it. */
static bool holds_channel(pid_t pid, const char *channel) {
    char program[PATH_MAX] = "";
    if (readlink(textf("/proc/%d/exe", pid), program, sizeof program - 1) < 0 || !strstr(program, "/infermeterd"))
        return false;
    const char *descriptor = find_descriptor(pid, textf(" %jd\n", (intmax_t)imshm_channel_byte(channel)));
    return descriptor && file_is_same(descriptor, IMSHM_DIRECTORY);
}

static bool holds_socket(pid_t pid, const char *inode) {
    glob_t found;
    struct stat file;
    bool held = false;
    if (glob(textf("/proc/%d/fd/*", pid), GLOB_NOSORT, NULL, &found) != 0)
        return false;
    for (size_t i = 0; !held && i < found.gl_pathc; i++)
        held =
            stat(found.gl_pathv[i], &file) == 0 && S_ISSOCK(file.st_mode) && file.st_ino == strtoull(inode, NULL, 10);
    globfree(&found);
    return held;
}

/* The kernel prints an address as 32-bit words in the machine's own order. */
static const char *tcp_address(const char *hex, unsigned port) {
    uint32_t words[4] = {0};
    char host[INET6_ADDRSTRLEN];
    size_t count = strlen(hex) / 8;
    for (size_t i = 0; i < count; i++)
        words[i] = (uint32_t)strtoul(textf("%.8s", hex + 8 * i), NULL, 16);
    if (!hex[strspn(hex, "0")])
        return textf("127.0.0.1:%u", port);
    inet_ntop(count == 1 ? AF_INET : AF_INET6, words, host, sizeof host);
    return textf(count == 1 ? "%s:%u" : "[%s]:%u", host, port);
}

/* These two return the address at which the process listens, or NULL. */

static const char *find_tcp_listener(pid_t pid) {
    if (!file_is_same(textf("/proc/%d/ns/net", pid), "/proc/self/ns/net"))
        return NULL;
    char *rest = (char *)textf("%s%s", contents("/proc/net/tcp"), contents("/proc/net/tcp6"));
    while (rest) {
        char hex[33];
        char port[5];
        char inode[21];
        const char *line = strsep(&rest, "\n");
        /* State 0A is listening. */
        if (sscanf(line, "%*s %32[0-9A-F]:%4s %*s 0A %*s %*s %*s %*s %*s %20s", hex, port, inode) == 3 &&
            holds_socket(pid, inode))
            return tcp_address(hex, (unsigned)strtoul(port, NULL, 16));
    }
    return NULL;
}

static const char *find_unix_listener(pid_t pid) {
    char *rest = contents(textf("/proc/%d/net/unix", pid));
    while (rest) {
        char inode[21];
        char path[108];
        const char *line = strsep(&rest, "\n");
        /* Flag 10000 is listening. */
        if (sscanf(line, "%*s %*s %*s 00010000 %*s %*s %20s %107[^\n]", inode, path) == 2 && holds_socket(pid, inode))
            return *path == '/' ? textf("unix:%s", path) : textf("unix:/proc/%d/cwd/%s", pid, path);
    }
    return NULL;
}

static const char *listening_address(pid_t pid) {
    const char *address = find_tcp_listener(pid);
    if (!address)
        address = find_unix_listener(pid);
    return address ? address : "";
}

struct daemon_process process_find_daemon(const char *channel) {
    struct daemon_process process = {.pid = find_process(holds_channel, channel)};
    struct stat folder;
    if (!process.pid || stat(textf("/proc/%d", process.pid), &folder) != 0)
        return (struct daemon_process){0};
    process.uid = folder.st_uid;
    process.gid = folder.st_gid;
    process.stopped = strstr(contents(textf("/proc/%d/status", process.pid)), "\nState:\tT") != NULL;
    snprintf(process.address, sizeof process.address, "%s", listening_address(process.pid));
    return process;
}

/* Reading a process's maps can hold it up for a moment, so that is done only where it may tell. */
static bool records_in_another_shm(pid_t pid, const char *channel) {
    const char *directory = textf("/proc/%d/root" IMSHM_DIRECTORY, pid);
    if (access(directory, F_OK) != 0 || file_is_same(directory, IMSHM_DIRECTORY))
        return false;
    char *rest = contents(textf("/proc/%d/maps", pid));
    while (rest) {
        const char *line = strsep(&rest, "\n");
        if (strstr(line, IMSHM_DIRECTORY "/") && imshm_is_segment_name(strrchr(line, '/') + 1, channel))
            return true;
    }
    return false;
}

pid_t process_find_in_another_shm(const char *channel) {
    return find_process(records_in_another_shm, channel);
}

struct relative {
    pid_t pid, parent;
};

/* Every process but the daemons, which map segments that are not theirs. */
static struct buffer list_relatives(void) {
    struct buffer list = {0};
    glob_t found;
    if (glob("/proc/[0-9]*/stat", GLOB_NOSORT, NULL, &found) != 0)
        return list;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        /* PID (NAME) STATE PARENT ..., where the name may hold anything. */
        const char *line = contents(found.gl_pathv[i]);
        const char *name_end = strrchr(line, ')');
        if (!name_end || strlen(name_end) < strlen(") S 1") || strstr(line, " (infermeterd) "))
            continue;
        *ARRAY_APPEND(struct relative, list) =
            (struct relative){(pid_t)strtol(line, NULL, 10), (pid_t)strtol(name_end + strlen(") S "), NULL, 10)};
    }
    globfree(&found);
    return list;
}

/* Returns false if its maps are closed to us. */
static bool add_segments(pid_t pid, struct buffer *out) {
    struct buffer maps = {0};
    int status = file_read(textf("/proc/%d/maps", pid), 64 << 20, &maps);
    for (char *rest = buffer_text(&maps); rest;) {
        const char *line = strsep(&rest, "\n");
        if (strstr(line, "/" IMSHM_PREFIX))
            buffer_printf(out, "%s\n", line);
    }
    buffer_free(&maps);
    return status != EACCES && status != EPERM;
}

static bool add_segments_below(pid_t parent, const struct buffer *list, struct buffer *out) {
    bool is_whole = true;
    ARRAY_EACH(struct relative, each, *list) {
        if (each->parent != parent)
            continue;
        each->parent = -1; /* a pid that was used again while we listed could make a circle */
        is_whole &= add_segments(each->pid, out);
        is_whole &= add_segments_below(each->pid, list, out);
    }
    return is_whole;
}

const char *process_segments_of_descendants(void) {
    /* Not getpid(), since /proc may be that of an outer pid namespace. */
    pid_t self = (pid_t)strtol(contents("/proc/self/stat"), NULL, 10);
    struct buffer list = list_relatives();
    struct buffer lines = {0};
    bool is_whole = self && add_segments_below(self, &list, &lines);
    buffer_free(&list);
    const char *text = scratch_take(&lines);
    return is_whole ? text : NULL;
}
