"""The files for a fleet, against a real Prometheus and a real daemon wherever they can be."""

import itertools
import json
import math
import re
import stat
import subprocess
import time
from pathlib import Path
from urllib.parse import parse_qs, quote, urlsplit

import pytest
import yaml

from e2e.otlp.receiver import Receiver
from harness import BUILD, REPOSITORY, Scrape, promtool, wait_until
from harness.common import environment

pytestmark = pytest.mark.unsanitized

DEPLOY = REPOSITORY / "systemd"
RULES = DEPLOY / "prometheus/rules.yml"
DASHBOARD = json.loads((DEPLOY / "grafana/infermeter.json").read_text())
VARIABLES = {"$job": "infermeter", "$instance": ".*", "$model": ".*", "$__rate_interval": "1m"}
COMPLETED, LENGTH, CANCELLED, TIMEOUT, ERROR = range(5)


def load(name):
    return yaml.safe_load((DEPLOY / name).read_text())


def rules():
    return [rule for group in load(RULES)["groups"] for rule in group["rules"]]


def pod():
    return load("kubernetes/deployment.yaml")["spec"]["template"]


def settings(container):
    return {variable["name"]: variable["value"] for variable in container["env"]}


def dashboard_queries():
    """As Grafana would send them with All chosen. A variable's query asks for the series that have its label."""
    queries = [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
    for variable in DASHBOARD["templating"]["list"]:
        if found := re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]):
            queries.append(f'{found[1]} and on ({found[2]}) {{{found[2]}!=""}}')
    return [with_variables(query) for query in queries]


def with_variables(query):
    return re.sub(r"\$\w+", lambda name: VARIABLES[name[0]], query)


def exemplar_queries():
    """By their panels' titles. Grafana sends such a query, unchanged, to /api/v1/query_exemplars too."""
    targets = [(panel["title"], target) for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
    return {title: with_variables(target["expr"]) for title, target in targets if target.get("exemplar")}


def check_exemplar_link(daemon, series, exemplar):
    """The data source's link, at the daemon that the shipped config scrapes, is an exemplar's request's page."""
    (source,) = load("grafana/datasource.yml")["datasources"]
    (link,) = source["jsonData"]["exemplarTraceIdDestinations"]
    (scraped,) = load("prometheus/prometheus.yml")["scrape_configs"][0]["static_configs"]
    url = link["url"].replace(scraped["targets"][0], series["instance"])
    address = urlsplit(url.replace("$${__value.raw:percentencode}", quote(exemplar.labels[link["name"]], safe="")))
    assert f"{address.scheme}://{address.netloc}{address.path}" == f"{daemon.url}/"
    (name,) = parse_qs(address.fragment)["request"]
    assert [request["id"] for request in json.loads(daemon.get(f"/requests?id={quote(name)}"))["requests"]] == [name]


def test_the_dashboards_panels_have_places_and_ids_of_their_own():
    panels = DASHBOARD["panels"]
    cells = [
        cell
        for place in (panel["gridPos"] for panel in panels)
        for cell in itertools.product(
            range(place["x"], place["x"] + place["w"]), range(place["y"], place["y"] + place["h"])
        )
    ]
    assert (len(set(cells)), max(x for x, _ in cells)) == (len(cells), 23)
    assert len({panel["id"] for panel in panels}) == len(panels)


def test_promtool_accepts_the_config_and_the_rules_do_what_their_tests_say():
    for arguments in (
        ["check", "config", DEPLOY / "prometheus/prometheus.yml"],
        ["test", "rules", Path(__file__).with_name("rules_test.yml")],
    ):
        done = promtool(*arguments)
        assert done.returncode == 0, done.stdout + done.stderr
    tested = Path(__file__).with_name("rules_test.yml").read_text()
    assert [rule["alert"] for rule in rules() if "alert" in rule and rule["alert"] not in tested] == []


@pytest.mark.parametrize("native", [False, True], ids=["classic", "native"])
def test_every_query_has_data_from_the_demo(native, channel, cleanup, start_daemon, start_prometheus, run_program):
    settings = ("--slo-ttft=500ms", "--slo-tpot=15ms", "--otlp-endpoint", Receiver(cleanup).listen().url)
    daemon = start_daemon(*settings, env={"LD_LIBRARY_PATH": str(BUILD / "tests/doubles")})
    command = [BUILD / "examples/simulated_engine", "--ranks", "2", "0", "llama-3-8b"]
    engine = subprocess.Popen(command, env=environment(channel))
    cleanup.callback(engine.wait)
    cleanup.callback(engine.terminate)
    (job,) = load("prometheus/prometheus.yml")["scrape_configs"]
    del job["static_configs"]
    flags = ["--enable-feature=exemplar-storage", *(["--enable-feature=native-histograms"] if native else [])]
    prometheus = start_prometheus(
        [daemon], *flags, labels={"namespace": "default"}, job=job, config={"rule_files": [str(RULES)]}
    )

    # The demo launches no kernels. These totals stand in for them, and must rise to have a rate.
    for sampled_seconds in (2, 4):
        run_program("tests/kernel_totals")
        wait_until(lambda total=sampled_seconds: prometheus.query(f"infermeter_gpu_sampled_seconds_total == {total}"))

    wanted = dashboard_queries()
    wanted += [rule["record"] for rule in rules() if "record" in rule]
    # An alert is quiet here, so it is its inputs that must exist.
    wanted += {
        name for rule in rules() if "alert" in rule for name in re.findall(r"[\w:]*infermeter_[\w:]+", rule["expr"])
    }
    wanted += [trigger["metadata"]["query"] for trigger in load("kubernetes/scaledobject.yaml")["spec"]["triggers"]]

    def has_data(query):
        return any(math.isfinite(float(result["value"][1])) for result in prometheus.query(query))

    for query in wanted:
        try:
            wait_until(lambda query=query: has_data(query), timeout=60)
        except AssertionError as error:
            pytest.fail(f"no data from {query}: {error}")
    assert has_data("infermeter_time_to_first_token_seconds_bucket") != native
    assert has_data("histogram_count(infermeter_time_to_first_token_seconds)") == native

    latencies = {
        "Time to first token",
        "Request duration",
        "Prefill",
        "Decode",
        "Time per output token",
        "Time in queue",
    }
    assert set(exemplar_queries()) == latencies
    for query in exemplar_queries().values():
        series, exemplar = wait_until(lambda query=query: prometheus.exemplars(query), timeout=60)[0]
        assert f"rate({series['__name__']}{{" in query
        check_exemplar_link(daemon, series, exemplar)
    shares, means = (
        with_variables(panel["targets"][0]["expr"]) for panel in DASHBOARD["panels"] if "by part" in panel["title"]
    )
    assert prometheus.value(f"sum({shares})") == pytest.approx(1)
    assert {"queue", "prefill", "decode"} <= {result["metric"]["part"] for result in prometheus.query(means)}


def test_the_rules_count_a_real_daemons_embeddings_and_timeouts(start_daemon, start_prometheus, producer):
    prometheus = start_prometheus([start_daemon("--slo-ttft=500ms")], config={"rule_files": [str(RULES)]})

    def end_with_no_output(count, outcome):
        for _ in range(count):
            now = time.monotonic_ns()
            producer.begin(0, 8, now - 5_000_000)
            producer.end(0, outcome, now)

    def wait_for_shares(within, failed):
        for name, share in (("within_slo", within), ("failed", failed)):
            query = f"abs(model:infermeter_requests_{name}:ratio_rate5m - {share}) < 0.01"
            wait_until(lambda query=query: prometheus.query(query), timeout=60)

    end_with_no_output(1, CANCELLED)  # a rate needs a sample from before the rise
    assert prometheus.value("sum(infermeter_requests_total)") == 1
    end_with_no_output(100, COMPLETED)
    wait_for_shares(within=1, failed=0)
    end_with_no_output(900, TIMEOUT)
    wait_for_shares(within=0.1, failed=0.9)


def test_the_deployment_fits_the_kubernetes_schema():
    from kubernetes_validate import validate  # slow to import, and only this test needs it

    validate(load("kubernetes/deployment.yaml"), "1.33", strict=True)


def test_the_manifests_agree_with_each_other():
    spec = pod()["spec"]
    (sidecar,), (server,) = spec["initContainers"], spec["containers"]
    assert sidecar["restartPolicy"] == "Always"
    (shm,) = [volume["name"] for volume in spec["volumes"] if volume.get("emptyDir", {}).get("medium") == "Memory"]
    assert all({"name": shm, "mountPath": "/dev/shm"} in container["volumeMounts"] for container in (sidecar, server))
    # Not fsGroup, which would change the files on the server's volumes.
    assert spec["securityContext"] == {"supplementalGroups": [int(settings(server)["INFERMETER_GROUP"])]}

    monitor = load("kubernetes/podmonitor.yaml")["spec"]
    (endpoint,), (port,) = monitor["podMetricsEndpoints"], sidecar["ports"]
    assert monitor["selector"]["matchLabels"].items() <= pod()["metadata"]["labels"].items()
    assert endpoint["port"] == port["name"]
    assert settings(sidecar)["INFERMETER_LISTEN"] == f"0.0.0.0:{port['containerPort']}"
    (secret,) = [volume for volume in spec["volumes"] if "secret" in volume]
    assert secret["secret"]["defaultMode"] & stat.S_IROTH  # its file is root's, and in root's group
    assert secret["name"] not in [mount["name"] for mount in server["volumeMounts"]]
    (mount,) = [mount["mountPath"] for mount in sidecar["volumeMounts"] if mount["name"] == secret["name"]]
    credentials = endpoint["authorization"]["credentials"]
    assert credentials["name"] == secret["secret"]["secretName"]
    assert settings(sidecar)["INFERMETER_TOKEN_FILE"] == f"{mount}/{credentials['key']}"
    interval, linger = (
        int(text.rstrip("s")) for text in (endpoint["interval"], settings(sidecar)["INFERMETER_LINGER"])
    )
    assert interval < linger < spec["terminationGracePeriodSeconds"]

    scaled = load("kubernetes/scaledobject.yaml")["spec"]["scaleTargetRef"]["name"]
    assert scaled == load("kubernetes/deployment.yaml")["metadata"]["name"]


def test_with_the_sidecars_settings_the_last_counts_of_a_pod_are_scraped_and_logged(start_daemon, producer, tmp_path):
    (sidecar,) = pod()["spec"]["initContainers"]
    (tmp_path / "token").write_text("s3cret")
    daemon = start_daemon(env={**settings(sidecar), "INFERMETER_TOKEN_FILE": str(tmp_path / "token")})
    assert daemon.request(sidecar["livenessProbe"]["httpGet"]["path"]).status == 200
    producer.tokens(9)
    producer.finish()
    daemon.process.terminate()
    daemon.wait_for_log("stopping")
    last = daemon.request("/metrics", headers={"Authorization": "Bearer s3cret"})
    assert Scrape(last.body.decode())("infermeter_generated_tokens_total") == 9
    daemon.stop()
    assert json.loads(daemon.wait_for_log("final figures")[0])["m.generated_tokens"] == 9
