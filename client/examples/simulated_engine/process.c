#include "process.h"

#include "pretend.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile sig_atomic_t stop_signal;
static double deadline = INFINITY;
static uint32_t run_id;
static pid_t children[MAX_CHILDREN];
static size_t child_count;

static void on_signal(int number) {
    stop_signal = number;
}

__attribute__((noreturn)) static void fail(const char *what) {
    perror(what);
    process_end_children();
    exit(EXIT_FAILURE);
}

void process_start(void) {
    signal(SIGINT, on_signal);
    signal(SIGTERM, on_signal);
    /* Not the pid, which is often the same in two containers. */
    if (getentropy(&run_id, sizeof run_id) != 0)
        fail("simulated_engine: getentropy");
}

void process_stop_after(double seconds) {
    deadline = seconds_now() + seconds;
}

bool process_is_stopping(void) {
    return stop_signal || seconds_now() >= deadline;
}

uint32_t process_run_id(void) {
    return run_id;
}

bool process_fork(const char *child_name, int *link) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) != 0)
        fail("simulated_engine: socketpair");
    pid_t parent = getpid();
    pid_t child = fork();
    if (child < 0)
        fail("simulated_engine: fork");
    *link = ends[child == 0];
    close(ends[child != 0]);
    if (child) {
        children[child_count++] = child;
        printf("%s is process %d.\n", child_name, (int)child);
        fflush(stdout);
        return false;
    }
    /* Only SIGKILL ends a child that has been stopped. The parent may have died before this call. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(EXIT_FAILURE);
    srand48(getpid());
    return true;
}

void process_end_children(void) {
    for (size_t i = 0; i < child_count; i++)
        kill(children[i], SIGTERM);
    for (size_t i = 0; i < child_count; i++) {
        /* SIGCONT goes only to one that is stopped: it would hang LeakSanitizer in one that is exiting. */
        int status;
        while (waitpid(children[i], &status, WUNTRACED) > 0 && WIFSTOPPED(status))
            kill(children[i], SIGCONT);
    }
}
