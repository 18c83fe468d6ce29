/* infermeter release-gpus: has every daemon on the host let go of NVML for a while. */
#include "base/clock.h"
#include "base/gpu_release.h"
#include "cli/commands.h"
#include "cli/program.h"
#include "cli/styled.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { POLL_US = 10000 };

static bool wait_for_daemons(int marks, uint64_t timeout_ns) {
    uint64_t began_ns = monotonic_ns();
    while (gpu_mark_is_held(marks, GPU_MARK_IN_USE)) {
        if (monotonic_ns() - began_ns > timeout_ns)
            return false;
        usleep(POLL_US);
    }
    return true;
}

static int hold_until_signal(void) {
    sigset_t ends;
    sigemptyset(&ends);
    sigaddset(&ends, SIGINT);
    sigaddset(&ends, SIGTERM);
    sigprocmask(SIG_BLOCK, &ends, NULL);
    puts("No daemon holds the GPUs now. Press Ctrl-C to have them read again.");
    fflush(stdout);
    sigwait(&ends, &(int){0});
    return EXIT_SUCCESS;
}

/* The command does not inherit the mark: anything that it left running would keep the daemons away for good. */
static int hold_during(const char *path, char *const *words) {
    int status = 0;
    void (*on_child)(int) = signal(SIGCHLD, SIG_DFL);
    pid_t child = fork();
    if (child == 0) {
        signal(SIGCHLD, on_child);
        print_error("%s: %s", shell_word(words[0]), strerror(program_execute(path, words)));
        _exit(EXIT_CANNOT_EXECUTE);
    }
    /* The terminal sends these to the command too, which decides what they mean. */
    signal(SIGINT, SIG_IGN);
    signal(SIGQUIT, SIG_IGN);
    if (child < 0 || waitpid(child, &status, 0) < 0) {
        print_error("%s: %s", shell_word(words[0]), strerror(errno));
        return EXIT_CANNOT_EXECUTE;
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static int release(int marks, const struct arguments *arguments, const char *path) {
    if (marks < 0 || !gpu_mark_set(marks, GPU_MARK_RELEASE_WANTED, true)) {
        print_error("cannot lock /dev/shm, where the daemons look: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    if (!wait_for_daemons(marks, arguments->target.timeout_ns)) {
        print_error("a daemon has not let go of the GPUs in time: it is suspended, or its call to NVML hangs. "
                    "Stop it, or give a longer --timeout");
        return EXIT_FAILURE;
    }
    return path ? hold_during(path, arguments->words) : hold_until_signal();
}

int release_run(const struct arguments *arguments) {
    const char *name = arguments->words[0];
    struct program program = name ? program_find(name) : (struct program){0};
    if (name && !program.path) {
        print_error("%s: %s", shell_word(name), program.problem);
        return program.status;
    }
    int marks = gpu_marks_open();
    int status = release(marks, arguments, program.path);
    if (marks >= 0)
        close(marks);
    return status;
}
