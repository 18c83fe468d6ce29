"""Under `infermeter run`, a command sees and does what it would have without it."""

import contextlib
import fcntl
import os
import pty
import resource
import signal
import socket
import subprocess
import sys
import termios

import pytest

from e2e.cli.running import daemons_of, has_ended, read, state_of
from harness import wait_until
from harness.daemon import is_stopped
from harness.tool import TOOL, Terminal

# Prints its pid, and then the number of each signal that it gets.
LISTENER = [
    sys.executable,
    "-uc",
    """
import os, signal, sys
watched = signal.valid_signals() - {signal.SIGCONT}
signal.pthread_sigmask(signal.SIG_BLOCK, watched)
if sys.argv[1:]:
    os.setpgid(0, 0)
print(os.getpid())
while True:
    print(int(signal.sigwaitinfo(watched).si_signo))
""",
]
MARKER = signal.SIGRTMAX - 1


def signals_so_far(run):
    """Lower numbers are passed on first, so none is still on its way when the marker arrives."""
    run.process.send_signal(MARKER)
    return [int(line) for line in iter(run.line, str(MARKER))]


@contextlib.contextmanager
def held_back(run):
    """A signal that came twice in quick succession would merge, and hide the fault."""
    run.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: is_stopped(run.process.pid))
    yield
    run.process.send_signal(signal.SIGCONT)


@pytest.fixture
def on_terminal(runs, cleanup):
    """Gives a run that leads a session on a new terminal, and the terminal's other side."""

    def start(*command):
        master, slave = pty.openpty()
        keyboard = cleanup.enter_context(open(master, "wb", buffering=0))  # noqa: SIM115
        run = runs(*command, stdin=slave, prefix=["setsid", "--ctty"])
        os.close(slave)
        return run, keyboard

    return start


def test_streams_and_status_pass_through(runs):
    run = runs("sh", "-c", "cat; echo complaint >&2; exit 42")
    assert run.process.communicate("one\ntwo")[0] == "one\ntwo"
    assert run.wait() == 42
    assert run.errors().splitlines()[1:3] == [f"infermeter: dashboard at {run.url()}", "complaint"]


@pytest.mark.parametrize("before", [["--"], [], ["--ca-file=absent", "--"], ["--ca-file", "absent"]], ids=str)
def test_the_commands_flags_are_its_own(runs, before):
    words = ["--help", "-h", "--channel", "x", "--", "", " two words "]
    run = runs("printf", "[%s]", *words, before=before)
    assert run.process.communicate()[0] == "".join(f"[{word}]" for word in words)


def test_mistakes_in_our_own_words(tool):
    assert "run needs" in tool("run", "--", status=2)
    assert 'unknown flag "--port"' in tool("run", "--port", "1", "true", status=2)
    assert "Usage: infermeter run [FLAG]... [--] COMMAND..." in tool("run", "--help")


@pytest.mark.parametrize(
    ("name", "status", "words"),
    [
        ("no-such-program", 127, "no-such-program: command not found"),
        ("", 127, "'': command not found"),
        ("./absent", 127, "./absent: No such file or directory"),
        ("\x1b[2J\n", 127, r"'\u001b[2J\n': command not found"),
        ("./plain", 126, "./plain: Permission denied"),
        ("plain", 126, "plain: Permission denied"),
        ("/", 126, "/: Is a directory"),
        ("moved", 126, "moved: bad interpreter /absent/python: No such file or directory"),
    ],
)
def test_a_command_that_cannot_run_gives_one_line_and_no_daemon(tool, tmp_path, name, status, words):
    (tmp_path / "plain").touch()
    (tmp_path / "moved").write_text("#! /absent/python -u\n")
    (tmp_path / "moved").chmod(0o755)
    settings = {"PATH": str(tmp_path), "INFERMETER_LOG_FILE": "log"}
    assert tool("run", "--", name, status=status, env=settings) == f"infermeter: {words}\n"
    assert not (tmp_path / "log").exists()


def test_text_with_no_interpreter_is_for_the_shell_and_other_bytes_are_not(runs, tmp_path):
    for name, content in (("script", b"exit $1\n"), ("noise", b"\1\0\2\n")):
        (tmp_path / name).write_bytes(content)
        (tmp_path / name).chmod(0o755)
    assert runs("./script", 7).wait() == 7
    run = runs("./noise")
    assert (run.wait(), run.errors().splitlines()[2:]) == (126, ["infermeter: ./noise: Exec format error"])


@pytest.mark.parametrize(("given", "seen"), [(None, "1"), ("", "1"), ("0", "0"), ("vllm", "vllm")])
def test_the_plugins_variable_is_the_only_change_to_the_environment(runs, given, seen):
    extra = {"_INFERMETER_PRIVATE": "x"} | ({} if given is None else {"INFERMETER_PLUGINS": given})
    run = runs("env", "-0", env=extra)
    variables = dict(entry.split("=", 1) for entry in run.process.communicate()[0].split("\0")[:-1])
    assert variables == runs.environment({**extra, "INFERMETER_PLUGINS": seen})
    assert run.errors().splitlines()[1].startswith("infermeter: dashboard at ")


def test_the_channel_flag_reaches_the_command_and_the_daemon(runs, channel):
    run = runs("sh", "-c", "echo $INFERMETER_CHANNEL; cat", before=["--channel", f"{channel}-b"])
    assert (run.line(), len(daemons_of(f"{channel}-b"))) == (f"{channel}-b", 1)


def odd_inheritance():
    for number in (signal.SIGHUP, signal.SIGCHLD, signal.SIGPIPE):
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, 400))
    os.umask(0o027)


def test_ignored_signals_the_mask_and_limits_are_inherited(runs):
    command = ["grep", "-hE", "^(SigBlk|SigIgn|Umask|Max )", "/proc/self/status", "/proc/self/limits"]
    run = runs(*command, preexec_fn=odd_inheritance)
    assert run.process.communicate()[0] == subprocess.check_output(command, preexec_fn=odd_inheritance, text=True)
    assert run.wait() == 0


@pytest.mark.parametrize("closed", ["", "<&-", "<&- 2>&-"])
def test_it_has_the_descriptors_that_it_was_given(runs, closed):
    prefix = ["sh", "-c", f'exec "$@" 3</dev/null 7</dev/null {closed}', "sh"]
    run = runs("ls", "/proc/self/fd", prefix=prefix)
    assert run.process.communicate()[0] == subprocess.check_output([*prefix, "ls", "/proc/self/fd"], text=True)
    assert run.wait() == 0


def test_nothing_else_holds_its_pipes_open(runs):
    reader, writer = os.pipe()
    run = runs("bash", "-c", f"exec >&- {writer}>&-; read", pass_fds=[writer])
    os.close(writer)
    with open(reader) as extra:
        assert (extra.read(), run.process.stdout.read(), run.process.poll()) == ("", "", None)


def test_what_systemd_passes_is_the_commands(runs):
    script = """
import os, socket
assert os.environ["LISTEN_PID"] == os.environ["WATCHDOG_PID"] == str(os.getpid())
print(socket.socket(fileno=3).getsockname()[1])
manager = os.environ["NOTIFY_SOCKET"].replace("@", chr(0))
socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"from the command", manager)
"""
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{runs.channel}")
        settings = {"LISTEN_FDS": "1", "NOTIFY_SOCKET": f"@{runs.channel}", "WATCHDOG_USEC": "1000"}
        prefix = ["sh", "-c", 'LISTEN_PID=$$ WATCHDOG_PID=$$ exec "$@" 3<&0', "sh"]
        run = runs(sys.executable, "-c", script, env=settings, prefix=prefix, stdin=server)
        assert (run.line(), run.wait()) == (str(server.getsockname()[1]), 0), run.errors()
        assert f":{server.getsockname()[1]}/" not in run.url()
        assert manager.recv(100) == b"from the command"
        with pytest.raises(BlockingIOError):
            manager.recv(100, socket.MSG_DONTWAIT)


@pytest.mark.parametrize("kind", ["no reader", "full pipe", "full disk"])
@pytest.mark.parametrize(("command", "status"), [(["sh", "-c", "exit 3"], 3), (["no-such-program"], 127)])
def test_a_useless_standard_error_changes_nothing(runs, cleanup, kind, command, status):
    reader, writer = os.pipe()
    cleanup.callback(os.close, writer)
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    if kind == "no reader":
        os.close(reader)
    else:
        cleanup.callback(os.close, reader)
    with open("/dev/full", "w") as full:
        assert runs(*command, stderr=full if kind == "full disk" else writer).wait() == status


def test_each_signal_is_passed_on_once(runs):
    run = runs(*LISTENER)
    run.line()
    names = "HUP INT QUIT ABRT USR1 USR2 PIPE ALRM TERM TSTP WINCH RTMIN"
    for number in (signal.Signals[f"SIG{name}"] for name in names.split()):
        run.process.send_signal(number)
        assert signals_so_far(run) == [number]


def test_a_signal_to_the_whole_group_arrives_once_and_spares_the_daemon(runs):
    run = runs(*LISTENER, start_new_session=True)
    run.line()
    daemon = runs.daemon()
    for number in (signal.SIGTERM, signal.SIGTERM, signal.SIGINT):
        with held_back(run):
            os.killpg(run.process.pid, number)
            assert run.line() == str(int(number))
        assert signals_so_far(run) == []
        run.process.send_signal(number)
        assert signals_so_far(run) == [number]
    assert (runs.daemon(), os.getpgid(daemon)) == (daemon, daemon)


def test_the_terminals_signals_arrive_once(on_terminal):
    run, keyboard = on_terminal(*LISTENER)
    run.line()
    for number, act in {
        signal.SIGINT: lambda: keyboard.write(b"\x03"),
        signal.SIGQUIT: lambda: keyboard.write(b"\x1c"),
        signal.SIGWINCH: lambda: termios.tcsetwinsize(keyboard, (30, 100)),
    }.items():
        with held_back(run):
            act()
            assert run.line() == str(int(number))
        assert signals_so_far(run) == []
    keyboard.close()
    assert (run.line(), signals_so_far(run)) == (str(int(signal.SIGHUP)), [])


def test_ctrl_c_reaches_a_command_that_has_left_our_group(on_terminal):
    run, keyboard = on_terminal(*LISTENER, "own group")
    run.line()
    keyboard.write(b"\x03")
    assert (run.line(), signals_so_far(run)) == (str(int(signal.SIGINT)), [])


def test_a_job_reads_the_terminal_is_suspended_and_ends_by_ctrl_c(runs, channel, tmp_path, cleanup):
    terminal = Terminal(channel, tmp_path, 150, 40, {"INFERMETER_LISTEN": "127.0.0.1:0"})
    cleanup.callback(terminal.close)
    terminal.run("run", "--", "sed", "s/.*/<&>/")
    terminal.wait_for("dashboard at")
    terminal.press("one", "Enter")
    terminal.wait_for("<one>")
    terminal.press("C-z")
    terminal.wait_for("Stopped")
    assert state_of(runs.daemon()) != "T"
    terminal.press("fg", "Enter")
    terminal.wait_for(lambda screen: "sed" in screen.partition(" fg\n")[2])
    terminal.press("two", "Enter")
    terminal.wait_for("<two>")
    terminal.press("C-c")
    terminal.wait_for("nothing was recorded")
    terminal.press("echo status $?", "Enter")
    terminal.wait_for("status 130")


def test_a_command_that_is_stopped_alone_does_not_stop_us(runs):
    run = runs("sh", "-c", "echo $$; kill -STOP $$; exit 5")
    pid = int(run.line())
    wait_until(lambda: is_stopped(pid))
    os.kill(pid, signal.SIGCONT)
    assert run.wait() == 5


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL, signal.SIGSEGV, signal.SIGPIPE])
def test_it_dies_of_the_commands_signal_after_the_summary(runs, number):
    run = runs("sh", "-c", f"ulimit -c 0; kill -{int(number)} $$")
    assert run.wait() == -number
    assert "nothing was recorded" in run.errors() and not daemons_of(runs.channel)


def test_sigkill_takes_the_command_and_then_the_daemon(runs):
    run = runs(*LISTENER)
    command, daemon = int(run.line()), runs.daemon()
    run.process.kill()
    wait_until(lambda: has_ended(command) and has_ended(daemon))


def test_a_signal_is_not_held_up_by_a_daemon_that_cannot_get_going(runs, tmp_path):
    os.mkfifo(tmp_path / "token")
    run = runs("cat", env={"INFERMETER_TOKEN_FILE": "token"})
    runs.daemon()
    run.process.terminate()
    assert run.wait() == -signal.SIGTERM
    assert "the daemon is not ready yet" in run.errors()


@pytest.fixture
def as_pid_1(unshare):
    return unshare("--pid", "--fork", "--kill-child", "--mount-proc")


def children_of(parent):
    stats = {int(name): read(f"/proc/{name}/stat") for name in os.listdir("/proc") if name.isdigit()}
    return [pid for pid, stat in stats.items() if stat.rpartition(")")[2].split()[1:2] == [str(parent)]]


def test_as_pid_1_it_passes_signals_on_and_stops_the_daemon_cleanly(runs, as_pid_1, tmp_path):
    run = runs("sh", "-c", "echo $PPID; exec cat", prefix=as_pid_1, env={"INFERMETER_FINAL_SNAPSHOT": "final.json"})
    assert run.line() == "1"
    (init,) = children_of(run.process.pid)
    assert os.path.samefile(f"/proc/{init}/exe", TOOL)
    os.kill(init, signal.SIGTERM)
    assert run.wait() == 128 + signal.SIGTERM
    assert runs.channel in read(tmp_path / "final.json")


def test_as_pid_1_it_reaps_orphans_and_keeps_the_commands_status(runs, as_pid_1):
    script = "orphan=$(sh -c '(exit 9) & echo $!'); while [ -e /proc/$orphan ]; do sleep 0.01; done; exit 4"
    assert runs("sh", "-c", script, prefix=as_pid_1).wait() == 4
