"""infermeter release-gpus. It reaches every daemon that shares its /dev/shm, so each test has one of its own."""

import signal
import subprocess
from pathlib import Path

import pytest

from harness import wait_until
from harness.nvml import scrape_when
from harness.tool import TOOL, tool_environment

UP, ENERGY = "infermeter_gpu_up", "infermeter_gpu_energy_joules_total"
# The stand-in holds this open as NVML holds /dev/nvidia0.
DEVICE = "/dev/zero"


@pytest.fixture
def start_daemon_here(start_reading, shm):
    return lambda script, *flags, **options: start_reading(script, *flags, prefix=shm.prefix, **options)


@pytest.fixture
def release(shm, channel, tmp_path, cleanup):
    def release():
        command = [*shm.prefix, TOOL, "release-gpus"]
        process = subprocess.Popen(command, env=tool_environment(channel, tmp_path), stdout=subprocess.PIPE, text=True)
        cleanup.enter_context(process)
        cleanup.callback(process.kill)
        assert "No daemon holds the GPUs" in process.stdout.readline()
        return process

    return release


def reading(daemon):
    scrape_when(daemon, lambda scrape: scrape(UP) == 1)
    return daemon


def holds_device(daemon):
    return any(str(link.resolve()) == DEVICE for link in Path(f"/proc/{daemon.process.pid}/fd").iterdir())


def test_every_daemon_lets_go_for_as_long_as_the_command_runs(start_daemon_here, tool, shm, channel):
    daemons = [reading(start_daemon_here({}, "--channel", f"{channel}-{n}", interval="1m")) for n in (1, 2)]
    look = f"ls -l {' '.join(f'/proc/{daemon.process.pid}/fd' for daemon in daemons)} | grep -c {DEVICE}; exit 7"
    assert subprocess.run(["sh", "-c", look], capture_output=True, text=True, check=False).stdout == "2\n"
    assert tool("release-gpus", "--", "sh", "-c", look, status=7, prefix=shm.prefix) == "0\n"
    wait_until(lambda: all(holds_device(reading(daemon)) for daemon in daemons))


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_host_metrics_go_on_and_a_reset_meanwhile_is_no_fault(
    start_daemon_here, release, nvml, start_producer, shm, tool, ending
):
    daemon = reading(start_daemon_here({"0.energy": 900_000, "0.field197": 10**9}))
    producer = start_producer("m", prefix=shm.prefix)
    holder = release()
    producer.tokens(5)
    scrape = scrape_when(daemon, lambda scrape: scrape(UP) == 0)
    assert (scrape("infermeter_generated_tokens_total"), scrape("infermeter_gpu_power_watts")) == (5, None)
    assert (daemon.snapshot()["gpu"]["status"], holds_device(daemon)) == ("released", False)
    assert "released by infermeter release-gpus" in " ".join(
        tool("doctor", "--url", daemon.url, prefix=shm.prefix).split()
    )

    after_reset = {"0.energy": 1000, "0.field197": 5, "0.slices": 2}
    nvml.write(after_reset)
    holder.send_signal(ending)
    reading(daemon)
    nvml.write({**after_reset, "0.energy": 4000, "0.xids": 13})
    scrape = scrape_when(daemon, lambda scrape: scrape(ENERGY) and scrape("infermeter_gpu_xid_errors_total"))
    sent = scrape("infermeter_gpu_pcie_bytes_total", direction="sent")
    assert (scrape(ENERGY), sent, scrape("infermeter_gpu_faults_total")) == (3, 0, 0)
    assert holder.wait() == (0 if ending == signal.SIGTERM else -ending)


def test_a_daemon_that_starts_meanwhile_waits(start_daemon_here, release, nvml):
    holder = release()
    daemon = start_daemon_here({})
    wait_until(lambda: daemon.snapshot()["gpu"]["status"] == "released")
    assert not nvml.calls.exists()
    holder.terminate()
    reading(daemon)


def test_the_command_does_not_run_while_nvml_hangs(start_daemon_here, nvml, tool, shm, tmp_path):
    daemon = reading(start_daemon_here({}))
    nvml.write({"0.power": "hang"})
    scrape_when(daemon, lambda scrape: scrape(UP) == 0)
    said = tool("release-gpus", "--timeout", "300ms", "touch", tmp_path / "ran", status=1, prefix=shm.prefix)
    assert ("has not let go" in said, (tmp_path / "ran").exists()) == (True, False)
    nvml.write({})
    reading(daemon)


def test_a_command_that_is_missing_or_killed_is_reported_as_a_shell_does(tool, shm):
    assert "command not found" in tool("release-gpus", "no-such-command", status=127, prefix=shm.prefix)
    assert tool("release-gpus", "sh", "-c", "kill $$", status=128 + signal.SIGTERM, prefix=shm.prefix) == ""
