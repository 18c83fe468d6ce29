#include "cli/witness.h"

#include "base/file.h"
#include "cli/styled.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t spawn_cat(int input) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);

    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

    pid_t pid;
    int failure = posix_spawn(&pid, "/bin/cat", &actions, &attributes, (char *[]){"cat", NULL}, (char *[]){NULL});
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure ? 0 : pid;
}

void witness_start(struct witness *witness) {
    int ends[2];
    *witness = (struct witness){0};
    if (pipe2(ends, O_CLOEXEC) != 0)
        return;
    *witness = (struct witness){.pid = spawn_cat(ends[0]), .input = ends[1]};
    close(ends[0]);
    if (!witness->pid)
        close(ends[1]);
}

void witness_stop(struct witness *witness) {
    if (!witness->pid)
        return;
    close(witness->input);
    /* Once it has been reaped, the pid may be another's. */
    if (waitpid(witness->pid, NULL, WNOHANG) == 0) {
        kill(witness->pid, SIGKILL);
        waitpid(witness->pid, NULL, 0);
    }
    witness->pid = 0;
}

/* Signal N is bit N - 1. */
static uint64_t pending_bits(const struct witness *witness) {
    static const char KEY[] = "\nShdPnd:\t";
    struct buffer file = {0};
    file_read(textf("/proc/%d/status", witness->pid), 1 << 20, &file);
    const char *status = scratch_take(&file);
    const char *line = strstr(status, KEY);
    /* /proc may be that of another pid namespace. */
    if (!line || !strstr(status, textf("\nPPid:\t%d\n", getpid())))
        return 0;
    return strtoull(line + strlen(KEY), NULL, 16);
}

sigset_t witness_take(struct witness *witness) {
    sigset_t seen;
    sigemptyset(&seen);
    if (!witness->pid || !pending_bits(witness))
        return seen;
    /* Only a new witness has nothing pending. The two overlap, so that no signal falls between them. */
    struct witness old = *witness;
    witness_start(witness);
    uint64_t bits = pending_bits(&old);
    witness_stop(&old);
    for (int number = 1; bits; number++, bits >>= 1)
        if (bits & 1)
            sigaddset(&seen, number);
    return seen;
}
