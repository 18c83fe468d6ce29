#include "cli/launch.h"

#include "base/alloc.h"
#include "base/array.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/notice.h"
#include "cli/program.h"
#include "cli/styled.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define DAEMON_NAME "infermeterd"
#define ERROR_PREFIX DAEMON_NAME ": "

enum { KEPT_BYTES = 4 << 10, READ_BYTES = 64 << 10, MOST_PASSED_ON = 8 };

/* The one beside us comes first, since it is of our version. */
static const char *find_daemon(void) {
    const char *own = program_own_folder();
    const char *beside = own ? program_find(textf("%s/" DAEMON_NAME, own)).path : NULL;
    return beside ? beside : program_find(DAEMON_NAME).path;
}

const char *launch_command(void) {
    const char *ours = find_daemon();
    const char *on_path = program_find(DAEMON_NAME).path;
    return !ours || (on_path && file_is_same(ours, on_path)) ? DAEMON_NAME : ours;
}

/* Returns a socket whose name the kernel chose, and that name as NOTIFY_SOCKET has it; or -1. */
static int open_notifications(const char **name) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    if (setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof address.sun_family) != 0 ||
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) != 0) {
        close(fd);
        return -1;
    }
    *name = textf("@%s", address.sun_path + 1);
    return fd;
}

/* What a service manager gave us is for the server. */
static bool is_for_server(const char *assignment) {
    static const char *const PREFIXES[] = {"LISTEN_", "NOTIFY_SOCKET=", "WATCHDOG_", "CREDENTIALS_DIRECTORY="};
    for (size_t i = 0; i < COUNT_OF(PREFIXES); i++)
        if (text_starts_with(assignment, PREFIXES[i]))
            return true;
    return false;
}

static void add_word(struct buffer *list, const char *word) {
    *ARRAY_APPEND(const char *, *list) = word;
}

static struct buffer make_environment(const char *socket_name) {
    struct buffer list = {0};
    for (char **assignment = environ; *assignment; assignment++)
        if (!is_for_server(*assignment))
            add_word(&list, *assignment);
    add_word(&list, textf("NOTIFY_SOCKET=%s", socket_name));
    add_word(&list, NULL);
    return list;
}

static void add_flag(struct buffer *list, const char *name, const char *value) {
    if (value)
        add_word(list, textf("--%s=%s", name, value));
}

static struct buffer make_command(const char *path, const struct launch_flags *flags) {
    struct buffer list = {0};
    add_word(&list, path);
    add_word(&list, "--stop-when-unused");
    add_flag(&list, "channel", flags->channel);
    add_flag(&list, "listen", flags->listen);
    add_flag(&list, "token-file", flags->token_file);
    add_flag(&list, "history-size", flags->history_size);
    add_flag(&list, "history-dir", flags->history_directory);
    add_word(&list, NULL);
    return list;
}

/* With no terminal and none of our streams. Returns 0 or an errno. */
static int spawn_detached(pid_t *pid, char *const *command, char *const *environment, int log) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0);
    posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, log, STDERR_FILENO);

    sigset_t none;
    sigset_t all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    int failure = posix_spawn(pid, command[0], &actions, &attributes, command, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

static void close_descriptors(struct launch *launch) {
    if (launch->log >= 0)
        close(launch->log);
    if (launch->notifications >= 0)
        close(launch->notifications);
    launch->state = LAUNCH_ENDED;
}

/* Returns 0 or an errno. */
static int spawn_daemon(struct launch *launch, const struct buffer *command) {
    const char *socket_name;
    int log[2];
    launch->notifications = open_notifications(&socket_name);
    if (launch->notifications < 0 || pipe2(log, O_CLOEXEC | O_NONBLOCK) != 0)
        return errno;
    launch->log = log[0];
    struct buffer environment = make_environment(socket_name);
    int failure = spawn_detached(&launch->pid, ARRAY_ITEMS(char *, *command), ARRAY_ITEMS(char *, environment), log[1]);
    buffer_free(&environment);
    close(log[1]);
    return failure;
}

void launch_start(struct launch *launch, const struct launch_flags *flags) {
    launch_free(launch);
    *launch = (struct launch){.log = -1, .notifications = -1};
    const char *path = find_daemon();
    if (!path) {
        buffer_add_text(&launch->words, ERROR_PREFIX DAEMON_NAME " is neither beside this program nor on PATH");
        return;
    }
    struct buffer command = make_command(path, flags);
    int failure = spawn_daemon(launch, &command);
    buffer_free(&command);
    launch->state = LAUNCH_STARTING;
    if (failure) {
        buffer_printf(&launch->words, ERROR_PREFIX "%s: %s", path, strerror(failure));
        close_descriptors(launch);
    }
}

/* A warning that has LOG_ABOUT_EXPORT, in each format of the log. */
#define TEXT_WARNING "level=warn msg="
#define TEXT_EXPORT_MARK " export=otlp"
#define JSON_WARNING "\"level\":\"warn\""
#define JSON_EXPORT_MARK ",\"export\":\"otlp\"}"

static bool ends_with(const char *text, const char *ending) {
    size_t length = strlen(text);
    return length >= strlen(ending) && strcmp(text + length - strlen(ending), ending) == 0;
}

/* Nobody else sees its log, and an export that fails would show in no other way. */
static void pass_on_export_warnings(struct launch *launch, const char *lines) {
    while (*lines && launch->passed_on_count < MOST_PASSED_ON) {
        const char *line = take_line(&lines);
        const char *text_start = strstr(line, TEXT_WARNING);
        if (text_start && ends_with(line, TEXT_EXPORT_MARK)) {
            line = text_start + strlen(TEXT_WARNING);
            line = textf("%.*s", (int)(strlen(line) - strlen(TEXT_EXPORT_MARK)), line);
        } else if (!strstr(line, JSON_WARNING) || !ends_with(line, JSON_EXPORT_MARK)) {
            continue;
        }
        notice(WARN "the daemon warns:" PLAIN " %s", printable(line));
        launch->passed_on_count++;
    }
}

static void read_log(struct launch *launch) {
    struct buffer *words = &launch->words;
    ssize_t size = read(launch->log, buffer_reserve(words, READ_BYTES), READ_BYTES);
    if (size > 0) {
        words->size += (size_t)size;
        pass_on_export_warnings(launch, buffer_text(words) + words->size - size);
    }
    if (words->size > KEPT_BYTES)
        ARRAY_DROP_FIRST(char, *words, words->size - KEPT_BYTES);
}

/* Returns false if none waits. Anybody may write to the socket, so another's message is left empty. */
static bool receive_notification(const struct launch *launch, char *text, size_t room) {
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred))];
    struct iovec part = {text, room - 1};
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
    ssize_t size = recvmsg(launch->notifications, &message, 0);
    if (size < 0)
        return false;
    struct ucred sender = {.uid = (uid_t)-1};
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header && header->cmsg_type == SCM_CREDENTIALS)
        memcpy(&sender, CMSG_DATA(header), sizeof sender);
    text[sender.uid == getuid() ? size : 0] = '\0';
    return true;
}

static void read_notifications(struct launch *launch) {
    char text[512];
    while (receive_notification(launch, text, sizeof text))
        if (sscanf(text, "READY=1 STATUS=Serving channel %*s on %127[^\n]", launch->address) == 1)
            launch->state = LAUNCH_READY;
}

enum launch_state launch_check(struct launch *launch) {
    if (launch->state == LAUNCH_ENDED)
        return LAUNCH_ENDED;
    /* First, so that the last words of one that has ended are all there to read. */
    bool has_ended = waitpid(launch->pid, NULL, WNOHANG) != 0;
    read_log(launch);
    read_notifications(launch);
    if (has_ended)
        close_descriptors(launch);
    return launch->state;
}

const char *launch_error(struct launch *launch) {
    const char *line = "";
    for (const char *rest = buffer_text(&launch->words); *rest;)
        line = take_line(&rest);
    if (text_starts_with(line, ERROR_PREFIX))
        return line + strlen(ERROR_PREFIX);
    /* The loader's complaint, say. A daemon that got as far as being ready leaves only its log. */
    return *line && !*launch->address ? line : NULL;
}

void launch_terminate(struct launch *launch) {
    if (launch_check(launch) != LAUNCH_ENDED)
        kill(launch->pid, SIGTERM);
}

void launch_free(struct launch *launch) {
    if (launch->state != LAUNCH_ENDED)
        close_descriptors(launch);
    buffer_free(&launch->words);
}
