/* signal_at MOMENT SIGNAL PROGRAM [ARGUMENT]...
 *
 * Runs a server, and sends it the signal as its main thread enters its MOMENT-th system call. When it
 * first waits for events it is also told to stop, unless the signal has told it so. So the moments
 * from 1 up cover its start and its stop. Prints whether the moment came, and the wait status. */
#include "require.h"

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { EXIT_SKIP = 77, SYSCALL_STOP = SIGTRAP | 0x80, NO_CALL = -1 };

static pid_t start_traced(char **command, int signal_number) {
    pid_t server = fork();
    REQUIRE(server >= 0);
    if (server == 0) {
        signal(signal_number, SIG_DFL); /* a shell may have left it ignored */
        if (ptrace(PTRACE_TRACEME, 0, 0L, 0L) != 0)
            _exit(EXIT_SKIP);
        execv(command[0], command);
        _exit(EXIT_FAILURE);
    }
    int status;
    REQUIRE(waitpid(server, &status, 0) == server);
    if (WIFEXITED(status))
        _exit(WEXITSTATUS(status));
    REQUIRE(ptrace(PTRACE_SETOPTIONS, server, 0L, (long)(PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL)) == 0);
    return server;
}

/* Mapping memory changes nothing that outlasts the process, and the loader does much of it. */
static long call_entered(pid_t server) {
    struct __ptrace_syscall_info info = {0};
    if (ptrace(PTRACE_GET_SYSCALL_INFO, server, sizeof info, &info) < 0 || info.op != PTRACE_SYSCALL_INFO_ENTRY)
        return NO_CALL;
    return info.entry.nr == SYS_mmap || info.entry.nr == SYS_mprotect ? NO_CALL : (long)info.entry.nr;
}

static bool waits_for_events(long call) {
#ifdef SYS_epoll_wait
    if (call == SYS_epoll_wait)
        return true;
#endif
    return call == SYS_epoll_pwait;
}

int main(int argc, char **argv) {
    REQUIRE(argc > 3);
    long calls_left = strtol(argv[1], NULL, 10);
    int signal_number = (int)strtol(argv[2], NULL, 10);
    pid_t server = start_traced(&argv[3], signal_number);
    bool told_to_stop = false;
    long pass_on = 0;
    int status;
    for (;;) {
        ptrace(PTRACE_SYSCALL, server, 0L, pass_on); /* fails once SIGKILL has been sent */
        REQUIRE(waitpid(server, &status, 0) == server);
        if (!WIFSTOPPED(status))
            break;
        pass_on = WSTOPSIG(status) == SYSCALL_STOP ? 0 : WSTOPSIG(status);
        long call = pass_on ? NO_CALL : call_entered(server);
        if (call != NO_CALL && --calls_left == 0) {
            kill(server, signal_number);
            told_to_stop |= signal_number != SIGHUP;
        }
        if (waits_for_events(call) && !told_to_stop) {
            kill(server, SIGTERM);
            told_to_stop = true;
        }
    }
    printf("%d %d\n", calls_left <= 0, status);
    return EXIT_SUCCESS;
}
