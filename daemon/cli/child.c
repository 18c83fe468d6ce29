#include "cli/child.h"

#include "base/descriptors.h"
#include "cli/program.h"
#include "cli/styled.h"
#include "cli/variable.h"
#include "shm_protocol/locks.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* Our end of the gate moves here, so that all above it can be closed. */
enum { GATE_FD = 3 };

struct go_ahead {
    char channel[IMSHM_MAX_CHANNEL + 1];
};

/* What we change before the fork, and the command gets back. */
struct inheritance {
    pid_t parent;
    sigset_t mask;
    struct sigaction on_child;
};

/* systemd addresses sockets and the watchdog to a pid, and meant the command's. */
static void readdress(const char *variable, pid_t parent) {
    const char *value = getenv(variable);
    if (value && strcmp(value, textf("%d", parent)) == 0)
        setenv(variable, textf("%d", getpid()), true);
}

static void set_variables(const char *channel, pid_t parent) {
    if (!variable_text("INFERMETER_PLUGINS"))
        setenv("INFERMETER_PLUGINS", "1", true);
    if (*channel && (variable_text("INFERMETER_CHANNEL") || strcmp(channel, "default") != 0))
        setenv("INFERMETER_CHANNEL", channel, true);
    readdress("LISTEN_PID", parent);
    readdress("WATCHDOG_PID", parent);
    readdress("SYSTEMD_EXEC_PID", parent);
    unsetenv("LISTEN_PIDFDID"); /* names us too, and is checked only if it is there */
}

static _Noreturn void become_command(int gate, const struct inheritance *inheritance, const char *path,
                                     char *const *words) {
    struct go_ahead message;
    /* The one signal that we cannot pass on ourselves. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != inheritance->parent || recv(gate, &message, sizeof message, 0) != sizeof message)
        _exit(EXIT_CANNOT_EXECUTE);
    set_variables(message.channel, inheritance->parent);
    sigaction(SIGCHLD, &inheritance->on_child, NULL);
    sigprocmask(SIG_SETMASK, &inheritance->mask, NULL);
    int cause = program_execute(path, words);
    send(gate, &cause, sizeof cause, MSG_NOSIGNAL);
    _exit(EXIT_CANNOT_EXECUTE);
}

static void close_from(int first) {
#ifdef SYS_close_range
    if (syscall(SYS_close_range, first, ~0U, 0) == 0)
        return;
#endif
    long limit = sysconf(_SC_OPEN_MAX);
    for (int fd = first; fd < limit && fd < 1 << 20; fd++)
        close(fd);
}

/* Whoever is at the other end of a pipe or a socket must see it close when the command closes it. */
static void let_go_of_descriptors(int gate) {
    if (gate != GATE_FD)
        dup3(gate, GATE_FD, O_CLOEXEC);
    close_from(GATE_FD + 1);
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    descriptors_fill_closed_streams();
}

/* All but those of faults, which cannot wait. */
static sigset_t handled_signals(void) {
    sigset_t set;
    sigfillset(&set);
    sigdelset(&set, SIGSEGV);
    sigdelset(&set, SIGBUS);
    sigdelset(&set, SIGILL);
    sigdelset(&set, SIGFPE);
    return set;
}

bool child_prepare(struct child *child, const char *path, char *const *words) {
    struct inheritance inheritance = {.parent = getpid()};
    sigset_t handled = handled_signals();
    /* A blocked signal is queued even if it is ignored, and even for pid 1. */
    sigprocmask(SIG_BLOCK, &handled, &inheritance.mask);
    /* With SIGCHLD ignored, the kernel would throw the command's status away. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &inheritance.on_child);
    descriptors_fill_closed_streams();

    int gate[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, gate) != 0)
        return false;
    *child = (struct child){.pid = fork(), .gate = GATE_FD};
    if (child->pid < 0)
        return false;
    if (child->pid == 0) {
        close(gate[0]);
        become_command(gate[1], &inheritance, path, words);
    }
    let_go_of_descriptors(gate[0]);
    /* So that a worker whose parent has ended is still known for the command's. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    child->signals = signalfd(-1, &handled, SFD_NONBLOCK | SFD_CLOEXEC);
    witness_start(&child->witness);
    return true;
}

void child_release(struct child *child, const char *channel) {
    struct go_ahead message = {0};
    snprintf(message.channel, sizeof message.channel, "%s", channel);
    /* It still has its signals blocked, so one that it gets twice up to here counts once. */
    child_tend(child);
    send(child->gate, &message, sizeof message, MSG_NOSIGNAL);
}

static bool is_stop(int number) {
    return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

/* These need no witness. A hang-up is not among them, as it goes to the session's leader alone. */
static bool is_from_terminal(const siginfo_t *signal) {
    int number = signal->si_signo;
    return signal->si_code == SI_KERNEL &&
           (number == SIGINT || number == SIGQUIT || number == SIGWINCH || is_stop(number));
}

static void pass_on(struct child *child, const siginfo_t *signal, bool was_witnessed) {
    int number = signal->si_signo;
    /* A write of ours that fails raises SIGPIPE or SIGXFSZ in our own name. */
    if (number == SIGCHLD || (signal->si_code == SI_USER && signal->si_pid == getpid()))
        return;
    if (number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT)
        child->is_urgent = true;
    if (is_stop(number) || number == SIGCONT)
        child->was_asked_to_stop = number != SIGCONT;
    if (child->has_ended)
        return;
    if ((was_witnessed || is_from_terminal(signal)) && getpgid(child->pid) == getpgrp())
        return;
    if (signal->si_code == SI_QUEUE)
        sigqueue(child->pid, number, signal->si_value);
    else
        kill(child->pid, number);
}

/* A signal that comes after we have asked the witness waits for the next round, when we ask again. */
static void pass_on_signals(struct child *child) {
    sigset_t due;
    sigpending(&due);
    sigset_t witnessed = witness_take(&child->witness);
    sigorset(&due, &due, &witnessed);
    siginfo_t signal;
    while (sigtimedwait(&due, &signal, &(struct timespec){0}) > 0) {
        sigdelset(&due, signal.si_signo);
        pass_on(child, &signal, sigismember(&witnessed, signal.si_signo));
    }
}

/* Lets a signal do to us what it does by default. To pid 1 that is nothing. */
static void take_default_action(int number) {
    sigset_t only;
    sigset_t mask;
    sigemptyset(&only);
    sigaddset(&only, number);
    signal(number, SIG_DFL);
    kill(getpid(), number);
    sigprocmask(SIG_UNBLOCK, &only, &mask);
    sigprocmask(SIG_SETMASK, &mask, NULL);
}

/* The shell waits for us, so it learns from our stop that the job is suspended. */
static void follow_stop(const struct child *child, int number) {
    sigset_t pending;
    sigpending(&pending);
    /* Whoever sent SIGSTOP to the command alone will continue it alone. */
    bool is_job_control = number != SIGSTOP || child->was_asked_to_stop;
    if (is_job_control && !sigismember(&pending, SIGCONT))
        take_default_action(number);
}

void child_tend(struct child *child) {
    pass_on_signals(child);
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
        if (pid != child->pid || child->has_ended)
            continue;
        if (WIFSTOPPED(status)) {
            follow_stop(child, WSTOPSIG(status));
            continue;
        }
        child->wait_status = status;
        child->has_ended = true;
        child->is_urgent = true;
    }
}

int child_execution_error(const struct child *child) {
    int cause;
    return recv(child->gate, &cause, sizeof cause, MSG_DONTWAIT) == sizeof cause ? cause : 0;
}

int child_finish(struct child *child) {
    witness_stop(&child->witness);
    close(child->signals);
    close(child->gate);
    if (WIFEXITED(child->wait_status))
        return WEXITSTATUS(child->wait_status);
    /* A core file of ours could replace the command's. */
    prctl(PR_SET_DUMPABLE, 0);
    take_default_action(WTERMSIG(child->wait_status));
    return 128 + WTERMSIG(child->wait_status);
}
