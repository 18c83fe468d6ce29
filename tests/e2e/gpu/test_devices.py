"""Device metrics and energy: the real daemon, reading the stand-in NVML."""

import subprocess

import pytest

from harness import BUILD, promtool, wait_until
from harness.nvml import is_installed, scrape_when, uuid

ENERGY = "infermeter_gpu_energy_joules_total"
FAULTS = "infermeter_gpu_faults_total"
POWER = "infermeter_gpu_power_watts"
UP = "infermeter_gpu_up"


def metering(daemon):
    return scrape_when(daemon, lambda scrape: scrape(ENERGY))


def test_every_reading_of_every_gpu_is_served_by_uuid_in_base_units(start_reading):
    script = {"count": 2, "0.power": 71500, "1.power": 300250, "1.utilization": 87, "1.temperature": 64}
    daemon = start_reading({**script, "1.reasons": "0x45"})
    scrape = metering(daemon)
    assert scrape.find(POWER) == [({"gpu_uuid": uuid(0)}, 71.5), ({"gpu_uuid": uuid(1)}, 300.25)]
    assert scrape("infermeter_gpu_clock_hertz", gpu_uuid=uuid(1), clock="sm") == 1.98e9
    assert [scrape("infermeter_gpu_throttled", gpu_uuid=uuid(gpu)) for gpu in (0, 1)] == [0, 2]
    assert (scrape(UP), scrape(FAULTS)) == (2, 0)
    checked = promtool("check", "metrics", text=scrape.text)
    assert checked.returncode == 0, checked
    gpu = daemon.snapshot()["gpu"]
    assert (gpu["status"], gpu["detail"]) == ("ok", None)
    assert gpu["devices"][1].pop("energy_joules") > 0
    del gpu["devices"][1]["health"]
    assert gpu["devices"][1] == {
        "uuid": uuid(1),
        "name": "Stand-in GPU",
        "up": True,
        "power_watts": 300.25,
        "utilization_ratio": 0.87,
        "memory_used_bytes": 62 << 30,
        "memory_capacity_bytes": 80 << 30,
        "temperature_celsius": 64,
        "clocks_hertz": {"graphics": 1.965e9, "sm": 1.98e9, "memory": 2.619e9, "video": 1.755e9},
        "throttled": ["power_cap", "hw_thermal"],
        "energy_source": "counter",
    }


def test_an_older_driver_is_read_through_the_older_functions(start_reading):
    old = {"0.memory_v2": "!13", "0.temperature_v2": "!13", "0.reasons_v2": "!13"}
    scrape = metering(start_reading({**old, "0.temperature": 50, "0.reasons": 4}))
    found = [scrape(f"infermeter_gpu_{name}") for name in ("memory_used_bytes", "temperature_celsius", "throttled")]
    assert found == [62 << 30, 50, 1]


@pytest.mark.parametrize("counter", ["!3", 0, 2**63 - 1])
def test_with_no_usable_counter_power_is_integrated_and_marked_so(start_reading, counter):
    scrape = metering(start_reading({"0.energy": counter, "0.power": 200000}))
    assert [labels["source"] for labels, _ in scrape.find(ENERGY)] == ["integrated"]


def test_a_gpu_that_supports_nothing_is_up_with_no_readings(start_reading):
    keys = ["energy", "power", "utilization", "memory_used", "temperature", "clock", "reasons", "fields", "watch"]
    daemon = start_reading({f"0.{key}": "!3" for key in keys})
    scrape = scrape_when(daemon, lambda scrape: scrape(UP))
    assert {name for name, _ in scrape.samples if "gpu" in name or "energy" in name} == {UP, FAULTS}
    assert (scrape(FAULTS), daemon.snapshot()["gpu"]["energy"]) == (0, None)


def test_placeholders_are_left_out_counted_and_logged_once(start_reading):
    daemon = start_reading({"0.utilization": 4294967295, "0.temperature": 4000, "0.memory_used": 2**63})
    scrape = scrape_when(daemon, lambda scrape: scrape(FAULTS, reason="absurd_reading") >= 9)
    for name in ("utilization_ratio", "temperature_celsius", "memory_used_bytes"):
        assert scrape(f"infermeter_gpu_{name}") is None
    assert scrape(POWER) > 0
    assert len(daemon.wait_for_log("utilization of " + uuid(0))) == 1


def test_one_transient_unsupported_does_not_disable_a_reading(start_reading, nvml):
    daemon = start_reading({"0.power": "!3"})
    assert scrape_when(daemon, lambda scrape: scrape(UP))(POWER) is None
    nvml.write({"0.power": 5000})
    scrape_when(daemon, lambda scrape: scrape(POWER) == 5)


def test_a_counter_that_steps_back_adds_nothing(start_reading, nvml):
    daemon = start_reading({"0.energy": 900000})
    scrape_when(daemon, lambda scrape: scrape(ENERGY) == 0)
    nvml.write({"0.energy": 1000})
    assert scrape_when(daemon, lambda scrape: scrape(FAULTS, reason="counter_fell"))(ENERGY) == 0
    nvml.write({"0.energy": 8000})
    scrape = metering(daemon)
    assert (scrape(ENERGY), scrape("infermeter_energy_joules_total"), scrape(FAULTS)) == (7, 7, 1)


def test_scrapes_make_no_nvml_calls(start_reading, nvml):
    daemon = start_reading({}, interval="1m")
    scrape_when(daemon, lambda scrape: scrape(UP))
    calls = nvml.calls.stat().st_size
    for _ in range(100):
        daemon.get("/metrics")
    assert nvml.calls.stat().st_size == calls > 0


def test_intervals_under_100_ms_are_refused():
    done = subprocess.run([BUILD / "infermeterd", "--gpu-interval=99ms"], capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert "--gpu-interval takes a duration from 100ms" in done.stderr


def test_a_lost_gpu_goes_down_alone_and_comes_back(start_reading, nvml):
    daemon = start_reading({"count": 2})
    metering(daemon)
    nvml.write({"count": 2, "1.all": "!15"})
    scrape = scrape_when(daemon, lambda scrape: scrape(FAULTS, reason="device_lost") >= 3)
    assert [scrape(UP, gpu_uuid=uuid(gpu)) for gpu in (0, 1)] == [1, 0]
    assert [labels for labels, _ in scrape.find(POWER)] == [{"gpu_uuid": uuid(0)}]
    assert scrape(ENERGY, gpu_uuid=uuid(1)) > 0
    assert "GPU is lost" in daemon.snapshot()["gpu"]["detail"]
    assert len(daemon.wait_for_log(f"subject={uuid(1)}")) == 1
    nvml.write({"count": 2})
    scrape_when(daemon, lambda scrape: scrape(UP) == 2)


@pytest.mark.parametrize(
    ("script", "cause"), [({"init": "!9"}, "Driver Not Loaded"), ({"0.open": "!4"}, "Permissions")]
)
def test_with_no_driver_or_no_access_up_is_0_and_host_metrics_flow(start_reading, producer, script, cause):
    daemon = start_reading(script)
    producer.tokens(3)
    scrape = scrape_when(daemon, lambda scrape: scrape(FAULTS) and scrape.find(UP))
    assert (scrape.find(UP), scrape("infermeter_generated_tokens_total")) == ([({}, 0)], 3)
    gpu = daemon.snapshot()["gpu"]
    assert (gpu["status"], gpu["devices"], cause in gpu["detail"]) == ("failed", [], True)
    assert len(daemon.wait_for_log(cause)) == 1


def test_without_nvml_that_is_said_once_and_nothing_else_shows(start_daemon):
    if is_installed("libnvidia-ml.so.1"):
        pytest.skip("this machine has a real NVML")
    daemon = start_daemon("--gpu", "auto")
    assert [key for key in daemon.scrape().samples if "gpu" in key[0]] == [(FAULTS, frozenset({("reason", "no_nvml")}))]
    assert daemon.snapshot()["gpu"]["status"] == "no_nvml"
    assert len(daemon.wait_for_log("NVML is not installed")) == 1


def test_gpu_off_leaves_nvml_alone(start_daemon, nvml):
    daemon = start_daemon("--gpu", "off", env=nvml.environment)
    assert "--gpu off" in daemon.snapshot()["gpu"]["detail"]
    daemon.stop()
    assert not nvml.calls.exists()


def test_a_hung_nvml_affects_the_gpu_series_alone_and_does_not_hold_up_the_exit(start_reading, nvml, producer):
    daemon = start_reading({})
    metering(daemon)
    nvml.write({"0.power": "hang"})
    daemon.wait_for_log("NVML is not answering")
    producer.tokens(5)
    scrape = daemon.scrape()
    assert (scrape(UP), scrape(POWER), scrape("infermeter_generated_tokens_total")) == (0, None, 5)
    assert (daemon.snapshot()["gpu"]["status"], daemon.request("/readyz").status) == ("stale", 200)
    daemon.stop()
    daemon.wait_for_log("has not returned")


def serve_one_request(daemon, producer):
    """Returns the request's seconds in service, and a scrape that has its energy."""
    began = producer.now()
    producer.begin(0, 10, began)
    producer.scheduled(0, began)
    for _ in range(3):
        before = daemon.scrape()(ENERGY)
        scrape_when(daemon, lambda scrape, before=before: scrape(ENERGY) > before)
        producer.output(0, 4, producer.now())
    ended = producer.now()
    producer.end(0, 0, ended)
    return (ended - began) / 1e9, scrape_when(daemon, lambda scrape: scrape("infermeter_request_energy_joules_count"))


def test_a_request_on_the_only_gpu_gets_its_power_for_its_time(start_reading, producer):
    daemon = start_reading({"0.energy": "!3", "0.power": 200000, "0.utilization": 0})
    metering(daemon)
    seconds, scrape = serve_one_request(daemon, producer)
    joules = scrape("infermeter_request_energy_joules_sum", model_name="m")
    assert joules == pytest.approx(200 * seconds, rel=0.1)
    assert scrape("infermeter_energy_joules_total", use="requests") == pytest.approx(joules)
    assert scrape("infermeter_energy_joules_total") == pytest.approx(scrape(ENERGY))
    model_joules = scrape("infermeter_model_energy_joules_total")
    assert scrape("infermeter_energy_per_token_joules") == pytest.approx(model_joules / 12)
    energy = daemon.model()["energy"]
    assert energy["since_start"]["joules_per_token"] == pytest.approx(energy["since_start"]["joules"] / 12, rel=1e-4)
    assert energy["per_request"]["since_start"]["sum_joules"] == pytest.approx(joules)


def test_energy_is_carried_over_a_restart_and_its_cost_per_token_starts_afresh(start_daemon, nvml, producer, tmp_path):
    nvml.write({"0.energy": "!3", "0.power": 200000})
    flags = ("--gpu-interval", "100ms", "--state-dir", tmp_path)
    first = start_daemon(*flags, env=nvml.environment)
    metering(first)
    serve_one_request(first, producer)
    first.stop()
    without_gpu = start_daemon(*flags, "--gpu", "off")
    saved, meter = without_gpu.model()["energy"]["since_start"], without_gpu.scrape()(ENERGY)
    assert (saved["joules"] > 0, saved["joules_per_token"]) == (True, None)
    without_gpu.stop()

    last = start_daemon(*flags, env=nvml.environment)
    scrape_when(last, lambda scrape: scrape(ENERGY) > meter)
    producer.tokens(10)
    now = wait_until(lambda: (energy := last.model()["energy"]["since_start"])["joules_per_token"] and energy)
    assert now["joules_per_token"] == pytest.approx((now["joules"] - saved["joules"]) / 10, rel=1e-4)


def test_seven_mig_slices_draw_the_power_of_one_card(start_reading):
    scrape = metering(start_reading({"0.slices": 7, "0.power": 300000}))
    assert (scrape(POWER), scrape("infermeter_gpu_utilization_ratio")) == (300, None)
