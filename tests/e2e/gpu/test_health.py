"""Xids, memory errors, throttling and traffic: the real daemon and tool, on the stand-in NVML."""

import json
import re
import subprocess
import time

import pytest

from harness import REPOSITORY, promtool, wait_until
from harness.nvml import scrape_when, uuid

XIDS, LAST_XID = "infermeter_gpu_xid_errors_total", "infermeter_gpu_last_xid_timestamp_seconds"
ECC, THROTTLED = "infermeter_gpu_ecc_uncorrected_errors_total", "infermeter_gpu_throttled_seconds_total"
PCIE, NVLINK = "infermeter_gpu_pcie_bytes_total", "infermeter_gpu_nvlink_bytes_total"
PENDING, FAULTS = "infermeter_gpu_row_remap_pending", "infermeter_gpu_faults_total"
HOT = {"0.rate270": 500_000_000}


def watching(daemon, gpus=1):
    scrape_when(daemon, lambda scrape: len(scrape.find(LAST_XID)) == 2 * gpus)
    return daemon


def incidents(daemon):
    return [(found["kind"], found["model_name"], found["text"]) for found in daemon.snapshot()["gpu"]["incidents"]]


def health(daemon):
    return daemon.snapshot()["gpu"]["devices"][0]["health"]


def flat(text):
    return " ".join(text.split())


class Request:
    """One that is open for as long as its with block runs."""

    def __init__(self, producer, name):
        self.producer, self.name = producer, name

    def __enter__(self):
        self.producer.begin(1, 10, self.producer.now())
        self.producer.identify(1, self.name, None)

    def __exit__(self, *_):
        self.producer.end(1, 0, self.producer.now())


def test_errors_and_remapped_rows_are_served_as_the_device_has_them(start_reading):
    daemon = watching(start_reading({"0.field4": 2, "0.field142": 3, "0.field143": 1, "0.field144": 1}))
    scrape = daemon.scrape()
    rows = {labels["cause"]: count for labels, count in scrape.find("infermeter_gpu_remapped_rows")}
    assert (scrape(ECC), rows, scrape(PENDING), scrape(LAST_XID)) == (2, {"correctable": 3, "uncorrectable": 1}, 1, 0)
    assert promtool("check", "metrics", text=scrape.text).returncode == 0
    found = health(daemon)
    assert (set(found.pop("pcie_bytes")), set(found.pop("nvlink_bytes"))) == ({"sent", "received"},) * 2
    assert found == {
        "xids": [],
        "ecc_uncorrected_errors": 2,
        "remapped_rows": rows,
        "row_remap_pending": True,
        "row_remap_failed": False,
        "throttled_seconds": {"power_cap": 0, "sw_thermal": 0, "hw_thermal": 0, "power_brake": 0},
        "throttling": None,
    }


def test_the_count_of_memory_errors_goes_on_over_a_reset(start_reading, nvml):
    daemon = watching(start_reading({"0.field4": 5}))
    nvml.write({"0.field4": 1})
    assert scrape_when(daemon, lambda scrape: scrape(ECC) != 5)(ECC) == 6
    assert health(daemon)["ecc_uncorrected_errors"] == 1


def test_a_daemon_that_restarts_counts_no_memory_error_twice(start_reading, tmp_path):
    for _ in range(2):
        daemon = watching(start_reading({"0.field4": 5}, "--state-dir", tmp_path))
        assert daemon.scrape()(ECC) == 5
        daemon.stop()


@pytest.mark.parametrize(
    ("before", "after", "counted"),
    [(1000, 6000, 5000), (2**32 - 1000, 500, 1500), (2**40, 2**40 + 2**33, 2**33), (2**40, 500, 0), (0, 2**62, 0)],
    ids=["grows", "wraps", "wide", "reset", "leaps"],
)
def test_pcie_traffic(start_reading, nvml, before, after, counted):
    daemon = watching(start_reading({"0.field197": before, "0.field198": 0}))
    nvml.write({"0.field197": after, "0.field198": 1})
    scrape_when(daemon, lambda scrape: scrape(PCIE, direction="received") == 1)
    nvml.write({"0.field197": after, "0.field198": 2})
    assert (
        scrape_when(daemon, lambda scrape: scrape(PCIE, direction="received") == 2)(PCIE, direction="sent") == counted
    )


@pytest.mark.parametrize("generation", [4, 5])
def test_nvlink_traffic_is_in_bytes_and_summed_over_the_links(start_reading, nvml, generation):
    def script(kib):
        links = {"0.field202.0": 1024 * kib // 4, "0.field202.2": 3 * 1024 * kib // 4, "0.field202.3": 10**9 * kib}
        return {"0.field138": kib} if generation == 4 else {"0.field138": "!3", "0.field91": 3, **links}

    daemon = watching(start_reading(script(100)))
    nvml.write(script(500))
    assert scrape_when(daemon, lambda scrape: scrape(NVLINK, direction="sent"))(NVLINK, direction="sent") == 409600


def test_a_link_that_comes_back_does_not_bring_its_past(start_reading, nvml):
    links = {"0.field138": "!3", "0.field91": 2, "0.field202.0": 5}
    daemon = watching(start_reading(links))
    nvml.write({**links, "0.field202.1": 10**12, "0.field144": 1})
    assert scrape_when(daemon, lambda scrape: scrape(PENDING))(NVLINK) == 0


def test_what_a_gpu_does_not_give_or_cannot_mean_is_absent(start_reading):
    daemon = start_reading({"0.watch": "!4", "0.field4": 2**32 - 1, "0.field144": "!2", "0.field138": "!3"})
    scrape = scrape_when(daemon, lambda scrape: scrape(FAULTS, reason="absurd_reading") >= 2)
    assert [scrape(name) for name in (ECC, PENDING, NVLINK, LAST_XID)] == [None] * 4
    assert [health(daemon)[key] for key in ("xids", "ecc_uncorrected_errors", "row_remap_pending")] == [None] * 3
    assert [len(daemon.wait_for_log(text)) for text in ("cannot be watched", ECC)] == [1, 1]


def test_a_failure_of_the_fields_leaves_the_gpu_up_and_is_logged_once(start_reading):
    daemon = start_reading({"0.fields": "!999"})
    scrape = scrape_when(daemon, lambda scrape: scrape(FAULTS, reason="call_failed") >= 3)
    assert (scrape("infermeter_gpu_up"), scrape(ECC), len(daemon.wait_for_log("reading errors"))) == (1, None, 1)


def test_each_xid_is_counted_and_a_storm_is_one_incident(start_reading, nvml):
    daemon = watching(start_reading({"count": 2, "0.xids": 48}), gpus=2)
    nvml.write({"count": 2, "0.xids": "48" + ",13" * 19, "1.xids": "79,70000", "1.all": "!15"})
    scrape = scrape_when(daemon, lambda scrape: scrape(XIDS) == 21)
    counts = {(labels["gpu_uuid"], labels["xid"]): count for labels, count in scrape.find(XIDS)}
    assert counts == {(uuid(0), "13"): 19, (uuid(1), "79"): 1, (uuid(1), "999"): 1}
    stamps = [scrape(LAST_XID, gpu_uuid=uuid(gpu), source=source) for gpu in (0, 1) for source in ("device", "program")]
    assert [round(stamp / time.time()) for stamp in stamps] == [0, 1, 1, 0]
    assert sorted(incidents(daemon)) == [
        ("gpu_xid", None, f"{uuid(0)} reported Xid 13: a kernel raised an exception."),
        ("gpu_xid", None, f"{uuid(1)} reported Xid 79: it has fallen off the bus."),
        ("gpu_xid", None, f"{uuid(1)} reported Xid 999."),
    ]
    daemon.stop()
    assert daemon.log().count("reported an Xid") == 3


def test_throttled_time_is_the_devices_own_even_if_the_mask_never_shows_it(start_reading):
    daemon = start_reading({**HOT, "0.rate74": 10_000_000, "0.reasons": 0})
    scrape = scrape_when(daemon, lambda scrape: scrape(THROTTLED, reason="hw_thermal"))
    assert scrape(THROTTLED, reason="hw_thermal") / scrape(THROTTLED, reason="power_cap") == pytest.approx(50, rel=0.2)
    assert incidents(daemon) == [("gpu_throttled", None, f"{uuid(0)} was throttled by heat.")]


def test_with_no_count_of_throttled_time_the_mask_tells_of_a_spell(start_reading):
    daemon = watching(start_reading({"0.fields": "!13", "0.reasons": "0x8c"}))
    cause = "the power supply's brake and its power cap"
    assert incidents(daemon) == [("gpu_throttled", None, f"{uuid(0)} was throttled by {cause}.")]
    assert (daemon.scrape()(THROTTLED), health(daemon)["throttling"]["cause"]) == (None, cause)


def test_explain_tells_of_what_overlapped_a_request_on_its_own_gpu_even_after_a_restart(
    start_reading, nvml, start_producer, tool, tmp_path
):
    history = ("--history-dir", tmp_path, "--history-size", "16M")
    daemon = watching(start_reading({"count": 2}, *history), gpus=2)
    ours, theirs = start_producer("ours"), start_producer("theirs")
    ours.use_gpu(uuid(0))
    theirs.use_gpu(uuid(1))
    ours.begin(1, 10, ours.now() - 9 * 10**9)
    ours.identify(1, "before", None)
    ours.end(1, 0, ours.now() - 8 * 10**9)
    daemon.catch_up()
    with Request(ours, "struck"), Request(theirs, "spared"):
        nvml.write({"count": 2, "0.xids": 94, **HOT})
        wait_until(lambda: len(incidents(daemon)) == 2)

    def told(name):
        return re.findall(r"At (?:the time|[\d:]+), GPU-\S+ ([^.]+)", flat(tool("explain", name)))

    expected = [["reported Xid 94: a memory error that struck one program", "was throttled by heat"], [], [], []]
    nvml.write({"count": 2, "0.all": "!15"})
    wait_until(lambda: incidents(daemon)[-1][0] == "gpu_throttle_ended")
    with Request(ours, "after"):
        pass
    assert [sorted(told(name)) for name in ("struck", "spared", "before", "after")] == expected
    daemon.stop()
    daemon = start_reading({"count": 2}, *history)
    assert [sorted(told(name)) for name in ("struck", "spared", "before", "after")] == expected
    assert "reported Xid 94" in json.loads(tool("explain", "--json", "struck"))["requests"][0]["story"]
    stored = [found for found in json.loads(daemon.get("/history?from=0"))["incidents"] if found["gpu_uuid"]]
    assert {(found["kind"], found["model_name"], found["gpu_uuid"], found["group"]) for found in stored} == {
        ("gpu_xid", "ours", uuid(0), None),
        ("gpu_throttled", "ours", uuid(0), None),
        ("gpu_throttle_ended", None, uuid(0), None),
    }


def test_a_spell_ends_in_the_history_when_its_daemon_stops(start_reading, tmp_path):
    history = ("--history-dir", tmp_path, "--history-size", "16M")
    daemon = start_reading(HOT, *history)
    (live,) = wait_until(lambda: daemon.snapshot()["gpu"]["incidents"])
    daemon.stop()
    stored = json.loads(start_reading({}, *history).get("/history?from=0"))["incidents"]
    began, ended = [found for found in stored if found["gpu_uuid"]]
    assert (began["kind"], ended["kind"]) == ("gpu_throttled", "gpu_throttle_ended")
    assert began == live | {"time_unix_seconds": pytest.approx(live["time_unix_seconds"], abs=0.1)}


@pytest.mark.parametrize(
    ("fault", "status", "finding", "fix"),
    [
        ({"0.xids": "48,48"}, 1, "Xid 48 (an uncorrected memory error) 2 times", "dmesg"),
        ({"0.xids": 31}, 0, "most often a program's fault", "dmesg"),
        ({"0.field4": 1}, 1, "1 uncorrected memory error since its last reset", "--gpu-reset"),
        ({"0.field144": 1}, 1, "needs a reset", f"infermeter release-gpus -- sudo nvidia-smi --gpu-reset -i {uuid(0)}"),
        ({"0.field145": 1}, 1, "could not replace", "ROW_REMAPPER"),
        (HOT, 1, "throttled by heat since", "TEMPERATURE"),
        ({"0.rate74": 900_000_000}, 0, "usual at full load", "-d POWER"),
    ],
)
def test_doctor_names_each_fault_and_its_fix(start_reading, nvml, producer, tool, fault, status, finding, fix):
    daemon = watching(start_reading({}))
    keys = ("xids", "ecc_uncorrected_errors", "row_remap_pending", "row_remap_failed", "throttling")
    nvml.write(fault)
    wait_until(lambda: any(map(health(daemon).get, keys)))
    report = flat(tool("doctor", status=status))
    assert (finding in report, fix in report) == (True, True), report


def test_top_shows_a_gpu_that_needs_a_reset(start_reading, producer, tool):
    watching(start_reading({"0.field144": 1}))
    producer.tokens(1)
    assert "(needs reset)" in tool("top", "--once", env={"COLUMNS": "160"})


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("", "", None),
        ("NVML_FIELD_PCIE_SENT, 197", "NVML_FIELD_PCIE_SENT, 196", "NVML_FIELD_PCIE_SENT"),
        ("GetPowerUsage, (nvml_device, unsigned *)", "GetPowerUsage, (nvml_device, long *)", "GetPowerUsage"),
        ("unsigned type, status;", "unsigned status, type;", "nvml_field"),
    ],
)
def test_a_declaration_that_differs_from_nvidias_does_not_compile(tmp_path, right, wrong, complaint):
    (theirs,) = (REPOSITORY / "build/tools/venv").glob("lib/python*/site-packages/nvidia/cu13/include")
    ours = tmp_path / "daemon/gpu/nvml_abi.h"
    ours.parent.mkdir(parents=True)
    ours.write_text((REPOSITORY / "daemon/gpu/nvml_abi.h").read_text().replace(right, wrong))
    check = REPOSITORY / "tests/harness/doubles/nvml_abi_check.h"
    command = ["gcc", "-fsyntax-only", "-iquote", tmp_path, "-isystem", theirs, "-include", check, "-xc", "/dev/null"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode != 0, (complaint or "") in done.stderr) == (bool(complaint), True), done.stderr
