"""The recipe for llm-d: a daemon with the shipped settings, read as the router reads it and probed as a pod is."""

import socket
import subprocess
import time

import pytest
import yaml

from e2e.package.router import Router
from e2e.package.test_deploy_files import load, settings
from harness import wait_until

IDLE = {"waiting": 0, "running": 0, "kv_usage": 0, "cache": (16, 100)}


def merged(base, patch):
    """As `kubectl patch` does it, for lists whose items have names."""
    if isinstance(base, dict):
        return {**base, **{key: merged(base.get(key), value) for key, value in patch.items()}}
    if isinstance(base, list):
        return list(merged(*({item["name"]: item for item in items} for items in (base, patch))).values())
    return patch


DEPLOYMENT = merged(load("kubernetes/deployment.yaml"), load("kubernetes/llm-d-patch.yaml"))
POD = DEPLOYMENT["spec"]["template"]
(SIDECAR,) = POD["spec"]["initContainers"]
(SERVER,) = POD["spec"]["containers"]
(PORT,) = [port["containerPort"] for port in SIDECAR["ports"]]
POLICY = load("kubernetes/llm-d-networkpolicy.yaml")
CHART = load("kubernetes/llm-d-values.yaml")["router"]
PICKER = yaml.safe_load(CHART["epp"]["pluginsCustomConfig"][CHART["epp"]["pluginsConfigFile"]])
(SOURCE,) = [plugin["parameters"] for plugin in PICKER["plugins"] if plugin["type"] == "metrics-data-source"]


@pytest.fixture
def sidecar(start_daemon, tmp_path):
    (tmp_path / "token").write_text("s3cret")
    env = {**settings(SIDECAR), "INFERMETER_TOKEN_FILE": str(tmp_path / "token")}
    return start_daemon("--linger=0", "--stall-after=200ms", "--request-timeout=1m", env=env)


@pytest.fixture
def router(sidecar, cleanup):
    connection = sidecar.connect()
    cleanup.callback(connection.close)
    return Router(connection, SOURCE["path"])


@pytest.fixture
def start_engine(start_producer):
    """Returns its scheduler and its front end."""

    def start():
        scheduler, front_end = start_producer("m"), start_producer("m")
        scheduler.join_scheduler("server")
        front_end.join_front_end("server")
        publish(scheduler)
        return scheduler, front_end

    return start


def publish(scheduler, waiting=0, running=0, used_blocks=0):
    scheduler.publish(waiting, running, 0, 0, 100 - used_blocks, 100, 0, 0, 16)


def is_ready(sidecar):
    return sidecar.request(SIDECAR["readinessProbe"]["httpGet"]["path"]).status == 200


def may_server_live(port):
    command = [word.replace(f":{PORT}/", f":{port}/") for word in SERVER["livenessProbe"]["exec"]["command"]]
    assert command != SERVER["livenessProbe"]["exec"]["command"]
    return subprocess.run(command, check=False).returncode == 0


@pytest.mark.unsanitized
def test_the_files_fit_the_kubernetes_schema_and_each_other():
    from kubernetes_validate import validate  # slow to import, and only this test needs it

    validate(DEPLOYMENT, "1.33", strict=True)
    validate(POLICY, "1.33", strict=True)
    for selector in (POLICY["spec"]["podSelector"], CHART["modelServers"]):
        assert selector["matchLabels"].items() <= POD["metadata"]["labels"].items()
    assert SOURCE["port"] == PORT
    (served,) = [port["containerPort"] for port in SERVER["ports"]]
    assert CHART["modelServers"]["targetPorts"] == [{"number": served}]
    is_restricted = {port["port"]: "from" in rule for rule in POLICY["spec"]["ingress"] for port in rule["ports"]}
    assert is_restricted == {PORT: True, served: False}
    (profile,) = PICKER["schedulingProfiles"]
    assert {used["pluginRef"] for used in profile["plugins"]} <= {plugin["type"] for plugin in PICKER["plugins"]}


def test_each_poll_has_the_latest_state_from_before_the_first_request(sidecar, router, start_engine):
    assert router.poll() == {}
    scheduler, front_end = start_engine()
    assert router.poll() == IDLE
    for step in range(1, 11):
        front_end.begin(0, 8, time.monotonic_ns())
        front_end.output(0, 1, time.monotonic_ns())
        front_end.end(0, 0, time.monotonic_ns())
        publish(scheduler, step, 2 * step, 5 * step)
        assert router.poll() == {**IDLE, "waiting": step, "running": 2 * step, "kv_usage": pytest.approx(step / 20)}
    assert sidecar.request("/requests").status == 401


def test_replicas_behind_one_port_are_summed_into_the_first_series(router, start_producer):
    for replica in (1, 2):
        scheduler = start_producer("m")
        scheduler.join_scheduler(f"server-dp{replica}")
        publish(scheduler, replica, 10 * replica, 25)
    assert router.poll() == {"waiting": 3, "running": 30, "kv_usage": 0.25, "cache": (16, 200)}


def test_a_dead_engine_has_no_figures_and_its_successor_has_the_first(router, start_engine):
    scheduler, _ = start_engine()
    assert router.poll() == IDLE
    scheduler.kill()
    assert router.poll() == {}
    successor, _ = start_engine()
    publish(successor, waiting=3)
    assert router.poll() == {**IDLE, "waiting": 3}


def test_an_engine_that_hung_while_idle_fails_both_probes(sidecar, router, start_engine):
    _, front_end = start_engine()
    assert is_ready(sidecar)
    assert may_server_live(sidecar.port)
    front_end.begin(0, 8, time.monotonic_ns())
    wait_until(lambda: not is_ready(sidecar))
    assert not may_server_live(sidecar.port)
    assert router.poll() == IDLE  # which is why it takes the probes


def test_a_sidecar_that_is_down_does_not_restart_the_server():
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        assert may_server_live(refusing.getsockname()[1])


def test_the_latest_adapters_have_the_largest_value(router, producer):
    """vLLM sets a series for each set of adapters to the time of day."""
    now = time.time()
    for step, adapters in enumerate(["a", "a,b", "b", "a,b", "a"]):
        series = producer.gauge("vllm:lora_requests_info", running_lora_adapters=adapters, max_lora="2")
        producer.set(series, repr(now + step * 1e-6))
        assert router.poll() == {"adapters": adapters}
