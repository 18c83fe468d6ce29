"""Where the daemon listens, the bearer token, and TLS."""

import re
import signal
import socket
import ssl
import subprocess
import time

import pytest

from e2e.http.test_exemplars import TRACE_ID, TRACEPARENT, request_calls
from e2e.http.test_formats import OPENMETRICS, PROTOBUF
from harness import Daemon, Scrape, wait_until
from harness.common import make_key_pair

TOKEN = "s3cret-Token_+/=="


class DaemonElsewhere(Daemon):
    """One that does not listen on 127.0.0.1, so a test talks to `address` itself."""

    def _announced_port(self):
        found = re.search(r"msg=listening address=\"?([^\" ]+)\"? ", self.log())
        assert found or self.process.poll() is None, self.log()
        self.address = found and found[1]
        return found and -1


@pytest.fixture
def listen_on(channel, tmp_path, cleanup):
    def start(address, *flags, **options):
        daemon = DaemonElsewhere(channel, tmp_path / "elsewhere.log", "--listen", address, *flags, **options)
        cleanup.callback(daemon.stop)
        return daemon

    return start


def curl(*arguments):
    command = ["curl", "--silent", "--show-error", "--noproxy", "*", "--globoff", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return done.stdout + done.stderr


def status(daemon, path, authorization=None):
    return daemon.request(path, headers={"Authorization": authorization} if authorization else {}).status


@pytest.fixture
def token_file(tmp_path):
    (tmp_path / "token").write_text(TOKEN + "\n")
    return tmp_path / "token"


@pytest.fixture
def key_pair(tmp_path):
    return make_key_pair(tmp_path)


def test_ipv6(listen_on):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError as error:
        pytest.skip(f"no IPv6 loopback here: {error}")
    daemon = listen_on("[::1]:0")
    assert curl(f"http://{daemon.address}/healthz") == "ok\n"
    assert "level=warn" not in daemon.log()


def test_a_unix_socket_is_replaced_after_a_kill_and_removed_at_a_stop(listen_on, tmp_path):
    listen_on("unix:s", cwd=tmp_path).kill()
    daemon = listen_on("UNIX:s", cwd=tmp_path, umask=0o077)
    assert daemon.address == "unix:s"
    assert "infermeter_build_info" in curl("--unix-socket", tmp_path / "s", "http://localhost/metrics")
    assert (tmp_path / "s").stat().st_mode & 0o777 == 0o660
    daemon.stop()
    assert not (tmp_path / "s").exists()


def test_a_path_that_is_in_use_is_left_alone(listen_on, tmp_path):
    (tmp_path / "file").write_text("precious")
    with socket.socket(socket.AF_UNIX) as other:
        other.bind(str(tmp_path / "live"))
        other.listen()
        for name, reason in [("file", "is not a socket"), ("live", "Address already in use")]:
            with pytest.raises(AssertionError, match=f"--listen: cannot listen on unix:{name}: .*{reason}"):
                listen_on(f"unix:{name}", cwd=tmp_path)
    assert ((tmp_path / "file").read_text(), (tmp_path / "live").is_socket()) == ("precious", True)


@pytest.mark.parametrize("with_token", [False, True])
def test_listening_beyond_loopback_with_no_token_is_warned_of(listen_on, unshare, token_file, with_token):
    daemon = listen_on("0.0.0.0:0", *(["--token-file", token_file] * with_token), prefix=unshare("--net"))
    assert ('level=warn msg="serving beyond loopback with no token' in daemon.log()) != with_token


def test_the_token_guards_all_data_and_nothing_else(start_daemon, token_file):
    daemon = start_daemon("--token-file", token_file)
    assert [status(daemon, path) for path in ("/metrics", "/snapshot", "/events", "/trace")] == [401] * 4
    assert [status(daemon, path) for path in ("/healthz", "/readyz")] == [200] * 2
    assert status(daemon, "/") != 401
    assert daemon.request("/metrics", "HEAD").headers["WWW-Authenticate"] == 'Bearer realm="infermeter"'
    wrong = [TOKEN[:-1], TOKEN + "=", TOKEN * 2, TOKEN.lower(), "x" + TOKEN[1:], ""]
    assert {status(daemon, "/metrics", f"Bearer {guess}") for guess in wrong} == {401}
    assert [status(daemon, "/metrics", header) for header in (TOKEN, f"Basic {TOKEN}")] == [401] * 2
    assert status(daemon, "/snapshot", f"bearer  {TOKEN} ") == 200
    scrape = Scrape(daemon.request("/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).body.decode())
    assert scrape("infermeter_http_rejected_total", reason="token") == 13
    assert TOKEN[:6] not in daemon.log()


def test_public_metrics_opens_that_route_alone_and_not_to_a_wrong_token(start_daemon, token_file):
    daemon = start_daemon("--token-file", token_file, "--public-metrics")
    assert [status(daemon, "/metrics", header) for header in (None, f"Bearer {TOKEN}")] == [200] * 2
    assert [status(daemon, "/metrics", header) for header in ("Bearer old", "Bearer", f"Basic {TOKEN}")] == [401] * 3
    assert {status(daemon, path) for path in ("/snapshot", "/events", "/trace", "/requests", "/history")} == {401}
    assert daemon.scrape()("infermeter_http_rejected_total", reason="token") == 8
    assert daemon.wait_for_log("--public-metrics")


@pytest.mark.parametrize("accept", [OPENMETRICS, PROTOBUF], ids=["openmetrics", "protobuf"])
def test_public_metrics_show_ids_only_with_the_token(start_daemon, producer, token_file, accept):
    daemon = start_daemon("--token-file", token_file, "--public-metrics")
    producer.call_all(request_calls("private-id", time.monotonic_ns(), TRACEPARENT))

    def shown(**headers):
        body = daemon.request("/metrics", headers={"Accept": accept, **headers}).body
        return [text.encode() in body for text in ("request_duration_seconds", "private-id", TRACE_ID)]

    wait_until(lambda: shown(Authorization=f"Bearer {TOKEN}") == [True, True, True])
    assert shown() == [True, False, False]


@pytest.mark.parametrize(("first_scraper", "unseen"), [({}, 1), ({"Authorization": f"Bearer {TOKEN}"}, 4)])
def test_a_scraper_with_no_token_sees_counts_only_if_none_has_one(
    start_daemon, start_producer, token_file, first_scraper, unseen
):
    daemon = start_daemon("--token-file", token_file, "--public-metrics", "--max-family-series", 1)
    old, new = start_producer(), start_producer()
    counter = old.counter("c", n="old")
    old.add(counter, 5)
    assert daemon.request("/metrics", headers=first_scraper).status == 200
    old.add(counter, 3)
    assert daemon.scrape()("c") == 8
    old.add(counter, 1)
    old.kill()
    assert status(daemon, "/snapshot", f"Bearer {TOKEN}") == 200
    new.add(new.counter("c", n="new"), 1)
    assert daemon.scrape()("c", overflow="true") == unseen


@pytest.mark.parametrize(
    "saved",
    [
        TOKEN.encode(),
        f"\ufeff{TOKEN}\r\n".encode(),
        f'\n  "{TOKEN}" \t\n\n'.encode(),
        f"'{TOKEN}'\r".encode(),
        f"\ufeff{TOKEN}\r\n".encode("utf-16-le"),
        f"\ufeff{TOKEN}\n".encode("utf-16-be"),
    ],
)
def test_a_token_file_works_as_people_save_it(start_daemon, token_file, saved):
    token_file.write_bytes(saved)
    assert status(start_daemon(env={"INFERMETER_TOKEN_FILE": str(token_file)}), "/metrics", f"Bearer {TOKEN}") == 200


def test_sighup_takes_a_new_token_but_never_none(start_daemon, token_file):
    daemon = start_daemon(env={"CREDENTIALS_DIRECTORY": str(token_file.parent)})
    token_file.write_text("new")
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for_log("token read again")
    token_file.unlink()
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for_log("the old token stays")
    assert [status(daemon, "/metrics", header) for header in ("Bearer new", f"Bearer {TOKEN}", None)] == [200, 401, 401]


def test_a_flag_wins_over_a_credential(start_daemon, token_file, tmp_path):
    (tmp_path / "other").write_text("other")
    daemon = start_daemon("--token-file", tmp_path / "other", env={"CREDENTIALS_DIRECTORY": str(tmp_path)})
    assert [status(daemon, "/metrics", f"Bearer {token}") for token in ("other", TOKEN)] == [200, 401]


def test_tls_from_credentials_saved_on_windows(start_daemon, producer, key_pair, tmp_path):
    trusted = tmp_path / "trusted.pem"
    trusted.write_bytes(key_pair[0].read_bytes())
    for path in key_pair:
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    daemon = start_daemon("--request-timeout", "2s", env={"CREDENTIALS_DIRECTORY": str(tmp_path)})
    producer.many("histogram", "big", 0, 3000)
    assert curl("--cacert", trusted, f"https://127.0.0.1:{daemon.port}/metrics").count("\nbig_count") == 3000
    assert "infermeter" not in curl(f"{daemon.url}/metrics")
    with socket.create_connection(("127.0.0.1", daemon.port), timeout=8) as unfinished:
        unfinished.sendall(b"\x16\x03\x01")  # the deadline covers the handshake
        assert unfinished.recv(1) == b""


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion")
def test_tls_before_1_2_is_refused(start_daemon, key_pair):
    daemon = start_daemon("--tls-cert", key_pair[0], "--tls-key", key_pair[1])

    def handshake(version):
        context = ssl.create_default_context(cafile=key_pair[0])
        context.set_ciphers("DEFAULT:@SECLEVEL=0")
        context.minimum_version = context.maximum_version = version
        with socket.create_connection(("127.0.0.1", daemon.port), timeout=20) as client:
            context.wrap_socket(client, server_hostname="127.0.0.1").close()

    handshake(ssl.TLSVersion.TLSv1_2)
    with pytest.raises((ssl.SSLError, ConnectionResetError)):
        handshake(ssl.TLSVersion.TLSv1_1)


def test_a_key_of_another_certificate_stops_the_start(start_daemon, key_pair):
    certificate, key = key_pair
    subprocess.run(["openssl", "ecparam", "-name", "P-256", "-genkey", "-noout", "-out", key], check=True)
    with pytest.raises(AssertionError, match=r"--tls-cert and --tls-key: .*do not match"):
        start_daemon("--tls-cert", certificate, "--tls-key", key)


@pytest.mark.unsanitized
def test_prometheus_scrapes_over_tls_with_the_token(start_daemon, start_prometheus, key_pair, token_file):
    daemon = start_daemon("--tls-cert", key_pair[0], "--tls-key", key_pair[1], "--token-file", token_file)
    job = {
        "scheme": "https",
        "tls_config": {"ca_file": str(key_pair[0])},
        "authorization": {"credentials_file": str(token_file)},
    }
    assert start_prometheus([daemon], job=job).value("infermeter_build_info") == 1
