"""Flags and variables: a bad one stops the start and says why, and an untidy one works."""

import re
import socket
import subprocess

import pytest

from harness import BUILD
from harness.common import environment


@pytest.fixture
def run_daemon(channel, tmp_path):
    """Runs a daemon that is expected to end by itself."""

    def run(*flags, env=None):
        variables = environment(channel, {"INFERMETER_LISTEN": "127.0.0.1:0", **(env or {})})
        command = [BUILD / "infermeterd", *flags]
        return subprocess.run(
            command, env=variables, cwd=tmp_path, capture_output=True, text=True, timeout=30, check=False
        )

    return run


@pytest.mark.parametrize(
    ("name", "values", "takes"),
    [
        (
            "listen",
            ["9478", ":9478", "localhost", "::1:80", "[::1]", "[::1]80", "a:65536", "a:-1", "http://a:1"],
            "HOST:PORT",
        ),
        ("listen", ["unix:", "unix:" + "x" * 108], "unix:PATH with a path of 1 to 107 bytes"),
        ("linger", ["soon", "-1s", "s", "1,5s", "1e", "1m30", "30s1m"], "a duration, such as 0, 250ms, 30s or 5m"),
        ("stall-after", ["0", "nan", "5 days", "9" * 30], "a duration above 0"),
        ("recorder-memory", ["0", "1Mii", "1G1M", "-1Ki", "1e+30"], "a size above 0"),
        ("max-connections", ["0", "1.5", "0x10", "2147483648", "1e+10", "1e-1"], "a whole number from 1 to 2147483647"),
        ("max-header-size", ["100", "2M"], "a size from 1K to 1M"),
        ("compat", ["sglang"], "none|vllm"),
    ],
)
def test_a_bad_setting_is_named_with_what_it_takes(run_daemon, name, values, takes):
    variable = "INFERMETER_" + name.upper().replace("-", "_")
    runs = [(f"--{name}", value, run_daemon(f"--{name}", value)) for value in values]
    for source, value, done in [*runs, (variable, values[0], run_daemon(env={variable: values[0]}))]:
        assert done.returncode == 2
        assert done.stderr.startswith(f"infermeterd: {source} takes {takes}")
        assert done.stderr.endswith(f', not "{value}"\n')


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--lingr", "1s"], 'unknown flag "--lingr"; see --help'),
        (["--linger"], "--linger needs a value: DURATION"),
        (["--token-file="], '--token-file takes PATH, not ""'),
        (["serve"], 'unexpected argument "serve"; see --help'),
    ],
)
def test_a_bad_command_line(run_daemon, flags, message):
    done = run_daemon(*flags)
    assert (done.returncode, done.stderr) == (2, f"infermeterd: {message}\n")


@pytest.mark.parametrize(
    ("flags", "content", "message"),
    [
        ("--token-file missing", b"", "--token-file: cannot use missing: No such file or directory"),
        ("--token-file .", b"", "--token-file: cannot use .: Is a directory"),
        ("--token-file /dev/zero", b"", "--token-file: cannot use /dev/zero: File too large"),
        ("--token-file f", b"\xef\xbb\xbf \r\n", "--token-file: cannot use f: it is empty"),
        ("--token-file f", b"# a comment\nsecret\n", "it has more than one line"),
        ("--token-file f", b"Bearer secret", "no spaces"),
        ("--token-file f", "secreté".encode(), "printable ASCII"),
        ("--token-file f", b"secret\0secret", "it is not text"),
        ("--token-file f", b"secret" * 700, "at most 4096 characters"),
        ("--tls-cert f --tls-key f", b"secret", "--tls-cert: cannot use f: it holds no PEM certificate"),
        ("--tls-cert f", b"-----BEGIN CERTIFICATE-----", "needs both a certificate and a key: add --tls-key"),
        ("--tls-key f", b"-----BEGIN ENCRYPTED PRIVATE KEY-----", "the key has a passphrase"),
        ("--final-snapshot no/f", b"", "--final-snapshot: cannot write no/f: No such file or directory"),
        ("--final-snapshot .", b"", "--final-snapshot: cannot write .: Is a directory"),
        ("--final-snapshot /dev/stdout", b"", "it is not a regular file"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_file_that_cannot_be_used_stops_the_start(run_daemon, tmp_path, flags, content, message):
    (tmp_path / "f").write_bytes(content)
    done = run_daemon(*flags.split())
    assert done.returncode == 1
    assert message in done.stderr
    assert "secret" not in done.stderr


def test_an_empty_credential_does_not_open_the_door(run_daemon, tmp_path):
    (tmp_path / "token").touch()
    done = run_daemon(env={"CREDENTIALS_DIRECTORY": str(tmp_path)})
    assert done.returncode == 1
    assert f"credential token: cannot use {tmp_path}/token: it is empty" in done.stderr


def test_a_port_in_use_is_named(run_daemon):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        done = run_daemon("--listen", address)
    assert done.returncode == 1
    assert f"--listen: cannot listen on {address}: Address already in use" in done.stderr


@pytest.mark.parametrize("form", ["{}\r", "\ufeff{}", "  {} \t\r\n", '"{}"\r', "'{}' "])
def test_variables_work_as_people_save_them(start_daemon, producer, channel, form):
    values = {"CHANNEL": channel, "COMPAT": "vLLM", "LINGER": "1.5 MIN", "LABEL": "zone=a", "LOG_LEVEL": "INFO"}
    variables = {f"INFERMETER_{name}": form.format(value) for name, value in values.items()}
    daemon = start_daemon(env={**variables, "INFERMETER_TOKEN_FILE": form.format("")})
    producer.publish(3)
    assert daemon.scrape()("vllm:num_requests_waiting", zone="a") == 3
    daemon.process.terminate()
    daemon.wait_for_log("linger_seconds=90")


@pytest.mark.parametrize(("text", "seconds"), [("1m30s", 90), ("1h0m0s", 3600), ("1d", 86400), ("1e+03", 1000)])
def test_durations_as_go_and_helm_write_them(start_daemon, text, seconds):
    daemon = start_daemon(env={"INFERMETER_LINGER": text})
    daemon.process.terminate()
    daemon.wait_for_log(f"linger_seconds={seconds}")


def test_sizes_and_counts_as_kubernetes_and_helm_write_them(start_daemon, producer):
    sizes = {"INFERMETER_MAX_QUANTILE_MEMORY": "512Mi", "INFERMETER_MAX_DUMP_SIZE": "1Gi"}
    daemon = start_daemon("--max-series", "1e+06", "--max-family-series=1.2e+01", "--max-header-size=2Ki", env=sizes)
    for number in range(15):
        producer.add(producer.counter("c_total", n=number), 1)
    assert daemon.scrape()("c_total", overflow="true") == 3
    assert [daemon.request("/healthz", headers={"Pad": "x" * size}).status for size in (1500, 2500)] == [200, 431]


def test_a_parameter_takes_the_same_forms(daemon, producer):
    producer.phase_span(producer.phase("old"), producer.now() - 21 * 10**9, producer.now() - 20 * 10**9)
    found = {"10s": False, "1e+01": False, "1e+06": True, "1e%2B06": True, "1m30s": True, "1d": True}
    assert {span: b'"old"' in daemon.request(f"/trace?seconds={span}").body for span in found} == found


def test_a_flag_wins_over_its_variable(start_daemon):
    daemon = start_daemon("--linger=0", env={"INFERMETER_LINGER": "1h", "INFERMETER_LISTEN": "nonsense"})
    daemon.stop()
    assert "linger_seconds" not in daemon.log()


def test_help_gives_the_defaults(run_daemon):
    defaults = dict(re.findall(r"  --(\S+) \S+\n.* Default: (\S+)\.\n", run_daemon("--help").stdout))
    expected = {
        "listen": "127.0.0.1:9478",
        "max-connections": "256",
        "max-header-size": "16K",
        "request-timeout": "10s",
    }
    assert expected.items() <= defaults.items()
