"""Turning export on, the standard variables, headers and TLS."""

import signal
import socket
import ssl
import subprocess
from pathlib import Path

import pytest

from e2e.otlp.receiver import Receiver, Reply
from harness import BUILD, wait_until
from harness.common import environment, make_key_pair


@pytest.fixture
def refuse(channel):
    """Runs a daemon that must not start, and gives its status and what it said."""

    def run(*flags, **variables):
        command = [BUILD / "infermeterd", "--listen", "127.0.0.1:0", *flags]
        done = subprocess.run(command, env=environment(channel, variables), capture_output=True, text=True, timeout=20)
        return done.returncode, done.stderr

    return run


def paths(daemon, engine, receiver):
    engine.serve("A")
    daemon.stop()
    return sorted(post.path for post in receiver.posts)


@pytest.mark.parametrize("how", ["no flag", "disabled"])
def test_the_standard_variables_alone_export_nothing(export, receiver, engine, how):
    options = {"to": None} if how == "no flag" else {"SDK_DISABLED": "TRUE"}
    daemon = export(EXPORTER_OTLP_ENDPOINT=receiver.url, BSP_MAX_QUEUE_SIZE="many", **options)
    assert "otlp" not in daemon.get("/metrics")
    assert "libcurl" not in Path(f"/proc/{daemon.process.pid}/maps").read_text()
    assert paths(daemon, engine, receiver) == []
    assert "BSP" not in daemon.log() and ("OTEL_SDK_DISABLED" in daemon.log()) == (how == "disabled")


@pytest.mark.parametrize(
    ("endpoints", "wanted"),
    [
        ({"": ""}, ["/v1/metrics", "/v1/traces"]),
        ({"": "/otlp/"}, ["/otlp/v1/metrics", "/otlp/v1/traces"]),
        ({"": "/a%20b?key=1"}, ["/a%20b/v1/metrics?key=1", "/a%20b/v1/traces?key=1"]),
        ({"": "/base", "TRACES_": "/my-traces"}, ["/base/v1/metrics", "/my-traces"]),
        ({"": "", "METRICS_": ""}, ["/", "/v1/traces"]),
    ],
)
def test_a_general_endpoint_gains_a_path_and_a_signals_own_does_not(export, receiver, engine, endpoints, wanted):
    variables = {f"EXPORTER_OTLP_{own}ENDPOINT": receiver.url + path for own, path in endpoints.items()}
    assert paths(export("--otlp", to=None, **variables), engine, receiver) == wanted


def test_our_endpoint_wins_over_those_that_are_meant_for_the_engine(export, receiver, engine):
    engines = {"EXPORTER_OTLP_TRACES_ENDPOINT": "grpc://127.0.0.1:4317", "EXPORTER_OTLP_TRACES_PROTOCOL": "grpc"}
    daemon = export(to=None, env={"INFERMETER_OTLP_ENDPOINT": receiver.url}, **engines)
    assert paths(daemon, engine, receiver) == ["/v1/metrics", "/v1/traces"]
    daemon.wait_for_log('OTEL_EXPORTER_OTLP_TRACES_PROTOCOL is ignored: it takes http/protobuf, not \\"grpc\\"')


def test_the_default_endpoint_and_grpcs_port_are_logged(start_daemon, unshare):
    """In a network of its own, since these ports are not the test's."""
    prefix = [*unshare("--net"), "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    daemon = start_daemon("--otlp", prefix=prefix, env={"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://localhost:4317"})
    daemon.wait_for_log("signal=metrics url=http://localhost:4318/v1/metrics")
    daemon.wait_for_log("4317 is usually for OTLP over gRPC")


@pytest.mark.parametrize(
    "url",
    [
        "localhost:4318",
        "grpc://localhost",
        "file:///etc/passwd",
        "http://",
        "http:///v1",
        "http://a b",
        "http://a:0",
        "http://a:99999",
    ],
)
def test_a_bad_endpoint_stops_the_start_with_its_name(refuse, url):
    status, said = refuse("--otlp-endpoint", url)
    assert status == 2 and "--otlp-endpoint takes a URL such as http://HOST:4318" in said and f'"{url}"' in said


@pytest.mark.parametrize(
    "name", ["INFERMETER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT"]
)
def test_so_does_a_bad_one_in_a_variable_and_its_secrets_are_not_shown(refuse, name):
    status, said = refuse("--otlp", **{name: "htp://user:s3cret@host/?key=s3cret"})
    assert status == 2 and f"{name} takes" in said and '"htp://***@host/"' in said


@pytest.mark.parametrize("url", ["host/?user=a@b&key=s3cret", "host/#key=s3cret", "u:s3cret?@host", "u:s3cret://@host"])
def test_nor_are_they_however_it_is_malformed(refuse, url):
    status, said = refuse("--otlp-endpoint", url)
    assert status == 2 and "s3cret" not in said


@pytest.mark.parametrize(("theirs", "is_sent"), [("https://vendor.test", False), ("localhost:4317", True)])
def test_headers_for_another_host_are_not_sent_to_ours(export_metrics, receiver, theirs, is_sent):
    daemon = export_metrics(EXPORTER_OTLP_ENDPOINT=theirs, EXPORTER_OTLP_HEADERS="key=s3cret")
    daemon.stop()
    assert ("key" in receiver.posts[0].headers, "headers are not sent" in daemon.log()) == (is_sent, not is_sent)


@pytest.mark.parametrize("share", ["1.5", "-1", "half", "0.5x"])
def test_a_bad_share_stops_the_start(refuse, share):
    status, said = refuse("--otlp-trace-ratio", share)
    assert status == 2 and "--otlp-trace-ratio takes a number from 0 to 1" in said


def test_each_bad_variable_is_warned_about_once_and_ignored(export, receiver, engine):
    bad = {
        "SDK_DISABLED": "yes",
        "EXPORTER_OTLP_TIMEOUT": "10s",
        "EXPORTER_OTLP_TRACES_COMPRESSION": "zstd",
        "EXPORTER_OTLP_CERTIFICATE": "/dev/null",
        "EXPORTER_OTLP_CLIENT_KEY": "-----BEGIN PRIVATE KEY-----\ns3cret",
        "EXPORTER_OTLP_HEADERS": "key=s3cret%0D%0AX-Other: 1",
        "EXPORTER_OTLP_TRACES_HEADERS": "s3cret",
        "EXPORTER_OTLP_METRICS_HEADERS": "Content-Type=s3cret",
        "EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE": "both",
        "METRICS_EXPORTER": "prometheus",
        "METRIC_EXPORT_INTERVAL": "0",
        "BSP_MAX_QUEUE_SIZE": "-1",
        "BSP_SCHEDULE_DELAY": "99999999999",
        "TRACES_SAMPLER_ARG": "2",
        "RESOURCE_ATTRIBUTES": "good=1,bad=%ff",
    }
    daemon = export(EXPORTER_OTLP_COMPRESSION=" GZIP\r", TRACES_SAMPLER="traceidratio", SERVICE_NAME="", **bad)
    assert paths(daemon, engine, receiver) == ["/v1/metrics", "/v1/traces"]
    log = daemon.log()
    assert {name: log.count(f"OTEL_{name} is ignored") for name in bad} == dict.fromkeys(bad, 1)
    assert log.count("is ignored") == len(bad) and "s3cret" not in log
    for post in receiver.posts:
        assert (post.headers["Content-Encoding"], post.headers["Content-Type"]) == ("gzip", "application/x-protobuf")
        assert "good" not in post.resource and "key" not in post.headers


def test_the_resource_tells_daemons_apart(export_metrics, receiver, channel):
    export_metrics().stop()
    (post,) = receiver.posts
    assert post.resource["service.name"] == "infermeter"
    assert post.resource["service.instance.id"] == f"{socket.gethostname()}/{channel}"
    assert post.headers["User-Agent"] == f"infermeter-OTLP-Exporter-C/{post.resource['telemetry.sdk.version']}"


def test_the_variables_set_the_resource_of_both_signals(export, receiver, engine):
    given = "service.name=loses, team = a%2Cb%3D%C3%A9 ,service.instance.id=7,empty=,"
    assert paths(export(SERVICE_NAME="llm", RESOURCE_ATTRIBUTES=given), engine, receiver)
    wanted = {"service.name": "llm", "team": "a,b=é", "service.instance.id": "7", "empty": ""}
    assert all(wanted.items() <= post.resource.items() for post in receiver.posts)


def test_headers_come_from_the_variables_and_the_file_which_wins(export, receiver, engine, tmp_path):
    (path := tmp_path / "headers").write_text("# Ours\nX-Key: from=file\nX-A=1,X-B=two%20words\n")
    daemon = export(
        "--otlp-headers-file",
        path,
        EXPORTER_OTLP_HEADERS="Authorization=Basic%20YWJj==,x-key=loses,x-empty=",
        EXPORTER_OTLP_TRACES_HEADERS="x-own=1",
    )
    assert paths(daemon, engine, receiver)
    names = ("Authorization", "X-Empty", "X-Own", "X-Key", "X-B")
    assert {post.signal: [post.headers.get_all(name) for name in names] for post in receiver.posts} == {
        "metrics": [["Basic YWJj=="], [""], None, ["from=file"], ["two words"]],
        "traces": [None, None, ["1"], ["from=file"], ["two words"]],
    }


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_credential_works_as_an_editor_on_windows_saves_it(export_metrics, receiver, tmp_path, encoding):
    (tmp_path / "otlp-headers").write_bytes('Authorization: "Bearer s3cret" \r\n\r\n'.encode(encoding))
    export_metrics(env={"CREDENTIALS_DIRECTORY": str(tmp_path)}).stop()
    assert receiver.posts[0].headers["Authorization"] == "Bearer s3cret"


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (None, "No such file"),
        ("# s3cret\n", "it holds no header"),
        ("s3cret\n", "each line must be a header"),
        ("Bearer s3cret: x\n", "a header's name takes"),
        ("key: s3cret\x1b\n", "control character"),
        ("key: s3cret\0\n", "it is not text"),
    ],
)
def test_a_bad_headers_file_stops_the_start_and_is_not_shown(refuse, receiver, tmp_path, text, why):
    path = tmp_path / "headers"
    if text:
        path.write_text(text)
    status, said = refuse("--otlp-endpoint", receiver.url, "--otlp-headers-file", path)
    assert status == 1 and f"--otlp-headers-file: cannot use {path}" in said and why in said and "s3cret" not in said


def test_sighup_reads_the_headers_again_and_keeps_them_if_it_cannot(export_metrics, receiver, tmp_path):
    (path := tmp_path / "headers").write_text("key: old")
    daemon = export_metrics("--otlp-headers-file", path)
    for text, logged in (("key: new", "headers file read again"), ("broken", "the old OTLP headers file stays")):
        path.write_text(text)
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_for_log(logged)
    daemon.stop()
    assert receiver.posts[0].headers["key"] == "new"


def test_no_secret_is_logged_though_the_receiver_repeats_it(export_metrics, receiver):
    receiver.reply = Reply(
        401,
        b"the key s3cret-key is unknown at /?key=s3cret%2Bquery (s3cret+query), s3cret-password, Basic s3cret==",
        {"Content-Type": "text/plain"},
    )
    url = f"http://user:s3cret-password@127.0.0.1:{receiver.port}/?key=s3cret%2Bquery"
    flags = ("--otlp-endpoint", url, "--log-level", "debug")
    daemon = export_metrics(*flags, to=None, EXPORTER_OTLP_HEADERS="x-key=Bearer s3cret-key")
    shown = daemon.get("/snapshot") + daemon.get("/metrics")
    daemon.stop()
    assert "the key ********** is unknown" in daemon.log() and "s3cret" not in daemon.log() + shown
    assert receiver.posts[0].headers["Authorization"].startswith("Basic ")


def test_a_proxy_from_the_environment_is_for_other_hosts(export_metrics, receiver, cleanup):
    proxy = Receiver(cleanup).listen()
    env = {"http_proxy": proxy.url, "no_proxy": "", "NO_PROXY": ""}
    export_metrics(env=env).stop()
    export_metrics("--otlp-endpoint", "http://receiver.test", to=None, env=env).stop()
    assert [post.path for post in receiver.posts + proxy.posts] == ["/v1/metrics", "http://receiver.test/v1/metrics"]


@pytest.mark.parametrize("lacking", [None, "CERTIFICATE", "CLIENT_CERTIFICATE"])
def test_tls_checks_the_receiver_and_shows_it_a_certificate(export_metrics, cleanup, tmp_path, lacking):
    certificate, key = make_key_pair(tmp_path)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    context.load_cert_chain(certificate, key)
    context.verify_mode = ssl.CERT_REQUIRED
    receiver = Receiver(cleanup, tls=context).listen()
    files = {"CERTIFICATE": certificate, "CLIENT_CERTIFICATE": certificate, "CLIENT_KEY": key}
    variables = {f"EXPORTER_OTLP_{name}": path for name, path in files.items() if name != lacking}
    daemon = export_metrics(to=receiver, METRIC_EXPORT_INTERVAL=20, **variables)
    if lacking:
        (line,) = daemon.wait_for_log("an OTLP export has failed")
        assert not receiver.posts and (lacking != "CERTIFICATE" or "certificate" in line)
    else:
        assert wait_until(lambda: receiver.points("infermeter_build_info"))


def test_a_libcurl_that_cannot_be_loaded_stops_the_start(refuse, receiver, tmp_path):
    (tmp_path / "libcurl.so.4").touch()
    status, said = refuse("--otlp-endpoint", receiver.url, LD_LIBRARY_PATH=str(tmp_path))
    assert status == 2 and f"export over OTLP needs libcurl: {tmp_path}/libcurl.so.4" in said
