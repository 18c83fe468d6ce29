"""Programs keep working and stored data opens, for every release. Never edit a release's folder."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from e2e.compat.releases import HERE, RELEASES, hold, leave_segment, unpack_headers
from harness import BUILD, REPOSITORY, Scrape
from harness.segment import SegmentFile

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)

# What describes the daemon, its machine or the time of day, and not what was recorded.
INCIDENTAL = re.compile(
    r"process_|infermeter_(scrape_|series$|build_info|producer_|gpu_(up|faults)|http_|oldest_open)|.*_peak$",
)


def is_incidental(name, labels):
    # The abandoned request lasts until the daemon finds it, and that time is `other`.
    return INCIDENTAL.match(name) or ("part", "other") in labels


def expect_samples(daemon, kept):
    expected = {key: value for key, value in Scrape(kept.read_text()).samples.items() if not is_incidental(*key)}
    served = daemon.scrape().samples
    assert len(expected) > 300
    assert {key: served.get(key) for key in expected} == expected


def run_or_skip(source, include, directory, channel):
    if "sample_cpu_wait" in source.read_text() and not Path("/proc/self/schedstat").exists():
        pytest.skip("this kernel has no /proc/PID/schedstat")
    return leave_segment(source, include, directory, channel)


def paths(value, path=""):
    """The path to each key in a JSON value."""
    if isinstance(value, list):
        return set().union(*(paths(element, f"{path}[]") for element in value))
    inner = [paths(member, f"{path}.{key}") for key, member in value.items()] if isinstance(value, dict) else []
    return {path}.union(*inner)


def expect_all_that_was_served(release, segment, start_daemon):
    with hold(segment):
        daemon = start_daemon()
        expect_samples(daemon, release / "live.txt")
        assert paths(json.loads((release / "snapshot.json").read_text())) - paths(daemon.snapshot()) == set()
    expect_samples(daemon, release / "metrics.txt")
    assert daemon.wait_for_log("msg=kept")[0].endswith("s=text d=0.5 i=-1")


def test_the_next_release_will_keep_a_record_of_every_kind(tmp_path, channel):
    table = (REPOSITORY / "shm_protocol/records.h").read_text()
    kinds = re.findall(r"IMSHM_\w+", table[table.index("enum { IMSHM_ADD") : table.index("#define")])
    segment = run_or_skip(HERE / "program.c", BUILD / "include", tmp_path, channel)
    assert SegmentFile(segment).record_kinds() == set(range(1, len(kinds) + 1))


@each_release
def test_its_segment_is_read(release, tmp_path, channel, start_daemon):
    subprocess.run(["tar", "-xzf", release / "segment.tar.gz", "-C", tmp_path, "--no-same-owner"], check=True)
    segment = Path(f"/dev/shm/infermeter.{channel}.kept")
    subprocess.run(["cp", "--sparse=always", tmp_path / "segment", segment], check=True)
    expect_all_that_was_served(release, segment, start_daemon)


@each_release
@pytest.mark.parametrize("headers", ["its own", "today's"])
def test_its_program_gives_the_same_figures(release, headers, tmp_path, channel, start_daemon):
    include = unpack_headers(release, tmp_path) if headers == "its own" else BUILD / "include"
    expect_all_that_was_served(release, run_or_skip(release / "program.c", include, tmp_path, channel), start_daemon)


@each_release
def test_its_state_file_is_restored(release, tmp_path, channel, start_daemon):
    shutil.copyfile(release / "daemon.state", tmp_path / f"{channel}.state")
    expect_samples(start_daemon("--state-dir", tmp_path), release / "metrics.txt")


@each_release
def test_its_snapshot_can_be_compared(release, run_program):
    assert "forward" in run_program("infermeter", "compare", release / "snapshot.json", release / "snapshot.json")


@each_release
def test_its_flags_and_metrics_are_still_there(release, run_program):
    for flag, name, pattern in (
        ("--help", "help.txt", r"^  --\S+"),
        ("--list-metrics", "metrics.md", r"^\| `\S+` \| \w+ \|"),
    ):
        kept = set(re.findall(pattern, (release / name).read_text(), re.M))
        assert len(kept) > 20
        assert kept - set(re.findall(pattern, run_program("infermeterd", flag), re.M)) == set()


@pytest.mark.parametrize("kept", sorted(HERE.glob("[0-9]*/tool/*.txt")), ids=lambda path: str(path.relative_to(HERE)))
def test_its_tools_flags_and_variables_are_still_there(kept, run_program):
    pattern = r"^  --\S+|INFERMETER_\w+"
    names = set(re.findall(pattern, kept.read_text(), re.M))
    assert names
    assert names - set(re.findall(pattern, run_program("infermeter", kept.stem, "--help"), re.M)) == set()
