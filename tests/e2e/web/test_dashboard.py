"""The dashboard, in a real browser against a real daemon."""

import base64
import hashlib
import json
import re
import subprocess
import time

import pytest

from harness import BUILD, REPOSITORY
from harness.nvml import NvmlScript

SECOND, MS = 10**9, 10**6
WEB = REPOSITORY / "daemon/web"

# A browser is costly, and test_events.py takes the daemon's side of this through the sanitizers.
in_browser = pytest.mark.unsanitized


def record_known_figures(producer):
    start = producer.now() - SECOND
    producer.begin(0, 10, start)
    producer.scheduled(0, start + 50 * MS)
    producer.output(0, 1, start + 250 * MS)
    producer.output(0, 4, start + 290 * MS)
    producer.end(0, 0, start + 300 * MS)
    producer.step_begin(0, 5, start)
    producer.phase_span(producer.phase("verify"), start, start + 30 * MS)
    producer.phase_span(producer.phase("draft"), start + 30 * MS, start + 40 * MS)
    producer.step_end(0, start + 40 * MS)
    producer.lane_span(producer.lane("decode"), start, start + 20 * MS)
    for drafted, accepted in ((4, 4), (4, 1), (2, 0)):
        producer.verify(drafted, accepted)
    producer.confidence(1, -0.001, -3)
    producer.publish(6, 2, 0, 0, 25, 100)


def plotted(browser, chart):
    """The values on a chart's first line, with None where it is broken."""
    canvas = f"document.querySelector('#chart-{chart} canvas')"
    return browser.evaluate(f"Chart.getChart({canvas})?.data.datasets[0].data.map((point) => point.y) ?? []")


def needs_charts(daemon):
    if "Chart.js v" not in daemon.get("/"):
        pytest.skip("the daemon was built without Chart.js")


def test_the_page_is_whole_and_its_policy_allows_nothing_else(daemon):
    response = daemon.request("/")
    page = response.body.decode()
    assert (response.status, response.getheader("Content-Type")) == (200, "text/html; charset=utf-8")
    policy = dict(rule.split(" ", 1) for rule in response.getheader("Content-Security-Policy").split("; "))
    for tag in ("script", "style"):
        parts = re.findall(f"<{tag}[^>]*>(.*?)</{tag}>", page, re.DOTALL)
        digests = [base64.b64encode(hashlib.sha256(part.encode()).digest()).decode() for part in parts]
        assert policy[f"{tag}-src"].split() == [f"'sha256-{digest}'" for digest in digests]
    assert (policy["default-src"], policy["connect-src"], policy["frame-ancestors"]) == ("'none'", "'self'", "'none'")
    assert [script.name for script in WEB.glob("*.js") if script.read_text() not in page] == []


@in_browser
def test_known_figures_appear_update_and_recover_after_a_restart(start_daemon, start_producer, browser):
    daemon = start_daemon()
    needs_charts(daemon)
    browser.open(daemon.url)
    channel = daemon.snapshot()["daemon"]["channel"]
    browser.wait_for("#empty", f"infermeter doctor --channel {channel}")
    assert f"infermeter run --channel {channel} -- vllm serve MODEL" in browser.text("#empty")

    producer = start_producer("llama")
    record_known_figures(producer)
    browser.wait_for("#tile-queue", "6 waiting peak 6 · 2 running")
    assert browser.text("#empty") == ""
    for selector, text in {
        "#tile-tokens": "5 in all",
        "#tile-ttft": "250 ms 60 s median · p99 250 ms",
        "#tile-itl": "10 ms",
        "#tile-kv": "75% peak 75% · 100 blocks",
        "#tile-acceptance": "50% 2.67 tokens a verify",
        "#phases": "verify 75% 30 ms 30 ms draft 25% 10 ms 10 ms",
        "#depth": "67% 1 33% 2 50% 3 50% 4",
        "#confidence": "0% .14",
        "#stages": "Queue 50 ms 50 ms Prefill 200 ms",
        "#outcomes": "completed 100% 1",
        "#lanes": "decode 100% 20 ms 20 ms",
        "#producers": f"driver {producer.pid()} basic",
        "#losses": "Nothing lost",
    }.items():
        browser.wait_for(selector, text)
    browser.wait_for("#chart-kv", "used 75%")

    producer.publish(0, 9, 0, 0, 50, 100)
    producer.verify(1, 2)
    browser.wait_for("#tile-queue", "0 waiting peak 6 · 9 running")
    browser.wait_for("#losses", "records invalid accepted_above_drafted 1")
    browser.wait_for("#chart-kv", "used 50%")
    browser.open(f"{daemon.url}/?again")
    assert 0.75 in browser.wait_until(
        lambda: plotted(browser, "kv")
    )  # which only the daemon's history can have brought
    assert browser.errors == []

    daemon.stop()
    browser.wait_for("#alerts", "The daemon is not answering")
    producer.publish(3, 1, 0, 0, 90, 100)
    start_daemon("--listen", f"127.0.0.1:{daemon.port}", "--stall-after", "100ms")
    browser.wait_for("#chart-kv", "used 10%")
    assert (browser.text("#status"), {0.75, 0.5, 0.1} <= set(plotted(browser, "kv"))) == ("Live", True)
    browser.wait_for("#alerts", f'Stalled: model "llama" (pid {producer.pid()})')
    producer.kill()
    browser.wait_for("#alerts", "no live producer")
    browser.take_network_notices("ERR_CONNECTION_(REFUSED|RESET)")
    assert [url for url in browser.urls if not url.startswith((daemon.url, "data:"))] == []


@in_browser
def test_gpus_kernels_and_energy_show_when_measured(start_daemon, start_producer, run_program, browser, tmp_path):
    nvml = NvmlScript(tmp_path)
    nvml.write({"count": 1, "0.power": 250000, "0.utilization": 87, "0.reasons": "0x4"})
    daemon = start_daemon("--gpu-interval", "100ms", env=nvml.environment)
    needs_charts(daemon)
    producer = start_producer("m")
    record_known_figures(producer)
    run_program("tests/kernel_totals")
    browser.open(daemon.url)
    browser.wait_for("#devices", "Stand-in GPU d0b1e000 throttled: power_cap 87% 62 GiB / 80 GiB 250 W")
    browser.wait_for("#chart-power", "250 W")
    browser.wait_for("#lanes", "decode 100% 20 ms 20 ms 50%")
    browser.wait_for("#kernels", "gemm<half> decode 75% 1,000 750 µs norm decode 25%")

    producer.begin(1, 10, producer.now())
    producer.scheduled(1, producer.now())
    producer.output(1, 1, producer.now())
    browser.wait_until(lambda: any(plotted(browser, "energy")))
    assert re.match(r"Energy per token [1-9][\d.]* k?J", browser.text("#tile-energy"))


@in_browser
def test_a_gpus_faults_show_as_they_come(start_daemon, start_producer, browser, tmp_path):
    nvml = NvmlScript(tmp_path)
    daemon = start_daemon("--gpu-interval", "100ms", env=nvml.environment)
    start_producer("m").tokens(1)
    browser.open(daemon.url)
    browser.wait_for("#gpu-health", "Stand-in GPU d0b1e000 0 0 0 never")
    nvml.write({"0.xids": "48,48", "0.field4": 2, "0.field143": 1, "0.field144": 1, "0.rate270": 500_000_000})
    browser.wait_for("#gpu-health", "2 \u00d7 Xid 48 2 1 hw_thermal")
    browser.wait_for("#devices", "needs a reset")
    for text in ("reported Xid 48 at", "needs a reset, to replace", "is being throttled by heat"):
        browser.wait_for("#alerts", text)


@in_browser
def test_names_stay_text_in_either_theme_and_at_a_phones_width(daemon, start_producer, browser):
    markup = '<img src=x onerror="document.title=1"></script>**\x1b[31m'
    start_producer("plain").tokens(11)
    browser.open(daemon.url)
    browser.wait_for("#tile-tokens", "11 in all")
    producer = start_producer(markup, env={"INFERMETER_LABELS": "zone=<b>a</b>"})
    record_known_figures(producer)
    for name in (markup, "__proto__", "w" * 500):
        start = producer.now() - SECOND
        producer.phase_span(producer.phase(name), start, start + MS)
        producer.lane_span(producer.lane(name), start, start + MS)
    browser.wait_for("#producers", f"{markup} · zone=<b>a</b>")
    assert "11 in all" in browser.text("#tile-tokens")

    browser.evaluate("model.selectedIndex = 1; model.dispatchEvent(new Event('change'))")
    browser.call("Page.reload")  # the choice is in the address
    for card in ("#phases", "#lanes"):
        browser.wait_for(card, "w" * 500)
        assert markup in browser.text(card)
        assert "__proto__" in browser.text(card)
    assert browser.evaluate("[document.images.length, document.title.slice(0, 10)]") == [0, markup[:10]]

    def background():
        return browser.evaluate("getComputedStyle(document.body).backgroundColor")

    light = background()
    browser.prefer("dark")
    browser.wait_until(lambda: background() != light)
    browser.click("#theme")
    assert background() == light
    browser.resize(360, 740)
    browser.wait_until(lambda: browser.evaluate("innerWidth") == 360 and not browser.overflows())


@in_browser
def test_a_token_is_asked_for_and_also_fetches_the_trace(start_daemon, start_producer, browser, tmp_path):
    def enter(token):
        browser.evaluate(f"document.getElementById('token').value = {json.dumps(token)}")
        browser.click("#login button")

    (tmp_path / "token").write_text("open-sesame\n")
    daemon = start_daemon("--token-file", tmp_path / "token")
    start_producer("m").tokens(3)
    browser.open(daemon.url)
    browser.wait_for("#login", "needs a token")
    enter("wrong ✗")
    browser.wait_for("#login", "refused that token")
    assert browser.text("#figures") == ""
    enter(" open-sesame ")
    browser.wait_for("#tile-tokens", "3 in all")
    browser.take_network_notices("401")
    browser.open(f"{daemon.url}/?again")
    browser.wait_for("#tile-tokens", "3 in all")

    browser.call("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(tmp_path))
    browser.click("#trace")
    trace = tmp_path / "infermeter-trace.json"
    browser.wait_until(lambda: trace.exists() and trace.stat().st_size)
    served = daemon.request("/trace?seconds=10", headers={"Authorization": "Bearer open-sesame"})
    assert json.loads(trace.read_text()).keys() == json.loads(served.body).keys()
    assert f"{daemon.url}/trace?seconds=10" in browser.urls
    assert [url for url in browser.urls if "sesame" in url] == []


@in_browser
def test_a_hidden_tab_closes_its_stream_and_catches_up(daemon, producer, browser):
    browser.open(daemon.url)
    browser.wait_for("#tile-tokens", "0 in all")
    browser.set_hidden(True)
    producer.tokens(4)
    time.sleep(1.5)  # past the next update; a slow machine can only make this pass too easily
    assert "0 in all" in browser.text("#tile-tokens")
    browser.set_hidden(False)
    browser.wait_for("#tile-tokens", "4 in all")


@in_browser
def test_a_build_without_chart_js_says_so_and_shows_the_rest(start_daemon, start_producer, browser, tmp_path):
    subprocess.run(["cp", "-a", BUILD / "obj", tmp_path], check=True)
    make = ["make", "-C", REPOSITORY, f"BUILD={tmp_path}", "CHART_JS=", tmp_path / "infermeterd"]
    assert "Chart.js was not found" in subprocess.run(make, check=True, capture_output=True, text=True).stdout
    start_producer("m").tokens(3)
    browser.open(start_daemon(program=tmp_path / "infermeterd").url)
    browser.wait_for("#tile-tokens", "3 in all")
    assert "Charts are missing" in browser.text("#alerts")


@in_browser
def test_forgetting_is_no_loss_and_coarse_quantiles_are_marked(browser, daemon, producer):
    def change_snapshots(statements):
        """The page's next snapshots, as `s`, pass through these."""
        browser.evaluate(f"""{{
            const parse = JSON.parse;
            JSON.parse = (text) => {{ const s = parse(text); if (s.losses) {{ {statements} }} return s; }};
        }}""")

    record_known_figures(producer)
    browser.open(daemon.url)
    change_snapshots("s.losses.series_forgotten = 5; s.losses.models_forgotten = 1;")
    browser.wait_for("#losses", "forgotten: 1 model and 5 series")
    assert "Nothing lost" in browser.text("#losses") and "~" not in browser.text("body")
    change_snapshots("""
        s.losses.quantiles_coarsened = 1;
        s.models[0].requests.time_to_first_token.last_60s.quantile_error_ratio = 0.04;
    """)
    browser.wait_for("#tile-ttft", "~250 ms 60 s median · p99 ~250 ms")
    assert "marked ~ are approximate" in browser.text("body") and "~" not in browser.text("#tile-itl")
