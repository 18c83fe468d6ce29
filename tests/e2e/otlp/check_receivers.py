"""Real receivers take what the daemon exports, and show what it meant. `make test-readers` runs this."""

import json
import re
import shlex
import socket
import subprocess
import urllib.request
from urllib.parse import urlencode

import pytest

from e2e.otlp.test_otlp_delivery import tally
from e2e.otlp.test_otlp_metrics import DELTAS, EXPLICIT, OFTEN
from e2e.otlp.test_otlp_traces import PARENT, SAMPLED, TRACE
from harness import BUILD, TOOLS, wait_until
from harness.common import environment, free_ports
from harness.tool import Terminal

GZIP = {"EXPORTER_OTLP_COMPRESSION": "gzip"}


def installed(path):
    program = TOOLS.parent / path
    if not program.exists():
        missing = program.with_name("missing")
        pytest.skip(missing.read_text() if missing.exists() else f"{program.name} could not be installed")
    return program


def wait_for_port(port):
    def is_open():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    wait_until(is_open, timeout=60)
    return f"http://127.0.0.1:{port}"


@pytest.fixture
def start_receiver(cleanup, tmp_path):
    def start(port, *command):
        with (tmp_path / "receiver.log").open("wb") as log:
            process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)
        cleanup.callback(process.wait)
        cleanup.callback(process.kill)
        return wait_for_port(port)

    return start


def expect_all_taken(daemon, *signals):
    wait_until(lambda: all(tally(daemon, signal).get("exported") for signal in signals))
    daemon.stop()
    assert "level=warn" not in daemon.log()


@pytest.mark.parametrize("variables", [{}, {**DELTAS, **EXPLICIT, **GZIP}], ids=["default", "deltas"])
def test_the_collectors_receiver_takes_both_signals(export, engine, channel, tmp_path, cleanup, variables):
    http, grpc = free_ports(2)
    command = [installed("otel-tui/bin/otel-tui"), "--host=127.0.0.1", f"--http={http}", f"--grpc={grpc}"]
    terminal = Terminal(channel, tmp_path, 200, 70)
    cleanup.callback(terminal.close)
    terminal.press(shlex.join([*map(str, command), "--disable-internal-metrics"]), "Enter")
    daemon = export(
        "--otlp-endpoint", wait_for_port(http), to=None, METRIC_EXPORT_INTERVAL=1000, BSP_SCHEDULE_DELAY=10, **variables
    )

    engine.serve("chatcmpl-7", traceparent=SAMPLED)
    terminal.wait_for("chat m")
    terminal.press("Down", "Enter")
    screen = terminal.wait_for("prefill 20ms")
    for text in (TRACE, f"parent span id: {PARENT}", "decode 100ms", "gen_ai.response.id: chatcmpl-7"):
        assert text in screen

    # Then every kind of series and of request, and a gauge that goes.
    subprocess.run(["timeout", "3", BUILD / "examples/simulated_engine"], env=environment(channel), capture_output=True)
    assert wait_until(lambda: tally(daemon).get("exported", 0) > 20)
    expect_all_taken(daemon, "traces", "metrics")
    terminal.press("Escape")
    terminal.wait_for("Span Name")
    terminal.press("Tab")
    terminal.wait_for("Metric Name")
    terminal.press("/", "gen_ai.server", "Enter")
    terminal.wait_for(lambda screen: re.search(r"gen_ai.server.time_per_output_token +Histogram", screen))


def test_rotel_reads_the_buckets_edges_and_the_exemplars(export, engine, start_receiver, tmp_path):
    http, grpc = free_ports(2)
    flags = f"--otlp-http-endpoint 127.0.0.1:{http} --otlp-grpc-endpoint 127.0.0.1:{grpc} --exporter blackhole"
    flags += " --debug-log traces --debug-log metrics --debug-log-verbosity detailed"
    url = start_receiver(http, installed("rotel/rotel/rotel-agent"), "start", *flags.split())
    daemon = export("--otlp-endpoint", url, to=None, BSP_SCHEDULE_DELAY=10, **OFTEN, **GZIP)
    engine.producer.observe(engine.producer.histogram("exactly_one"), 1)
    engine.serve("chatcmpl-7", traceparent=SAMPLED)
    expect_all_taken(daemon, "traces", "metrics")

    def printed(pattern):
        return wait_until(lambda: re.search(pattern, (tmp_path / "receiver.log").read_text(), re.S)).groups()

    low, high = map(float, printed(r"Name: exactly_one\n.*?Bucket \((\S+), (\S+)\], Count: 1\n"))
    assert (low, high) == pytest.approx((2 ** (-1 / 64), 1))
    (span,) = printed(rf"Trace ID +: {TRACE}\n +Parent ID +: {PARENT}\n +ID +: (\w+)\n +Name +: chat m\n")
    exemplar = r"Exemplar #0\n +-> Trace ID: (\w+)\n +-> Span ID: (\w+)\n.*?Value: (\S+)\n.*?request_id: Str\((\S+)\)"
    assert printed(rf"Name: infermeter_request_duration_seconds\n.*?{exemplar}") == (TRACE, span, "0.12", "chatcmpl-7")


def test_victoriametrics_answers_with_our_values(export_metrics, engine, start_receiver, tmp_path):
    (port,) = free_ports(1)
    flags = [f"-httpListenAddr=127.0.0.1:{port}", f"-storageDataPath={tmp_path}/data", "-search.disableCache"]
    url = start_receiver(
        port, installed("victoria-metrics-trixie/victoria-metrics"), *flags, "-search.latencyOffset=1ms"
    )

    def ask(query):
        urllib.request.urlopen(f"{url}/internal/force_flush").close()
        with urllib.request.urlopen(f"{url}/api/v1/query?{urlencode({'query': query})}") as reply:
            return [float(found["value"][1]) for found in json.load(reply)["data"]["result"]]

    daemon = export_metrics("--otlp-endpoint", f"{url}/opentelemetry", to=None, **OFTEN)
    for steps in range(1, 10):
        engine.serve("r", steps=10 * steps)
    engine.tick(4, 2, 30)
    wait_until(lambda: ask("infermeter_requests_waiting") == [4])
    assert ask("infermeter_generated_tokens_total") == [daemon.scrape()("infermeter_generated_tokens_total")] == [459]
    assert ask("histogram_quantile(0.5, infermeter_request_duration_seconds_bucket)") == [
        pytest.approx(0.52, rel=0.022)
    ]
    assert ask('{__name__="gen_ai.server.request.duration_count"}') == [9]
    engine.producer.kill()
    wait_until(lambda: not ask("infermeter_requests_waiting"))
    expect_all_taken(daemon, "metrics")
