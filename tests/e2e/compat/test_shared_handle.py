"""A program and its libraries may be built with different releases' headers, and share one handle."""

import subprocess

import pytest

from e2e.compat.releases import HERE, RELEASES, unpack_headers
from harness import BUILD, wait_until
from harness.common import environment

pytestmark = pytest.mark.unsanitized


@pytest.fixture(scope="module", params=RELEASES, ids=lambda path: path.name)
def program(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    gcc, side = ["gcc", "-O1", "-Wall", "-Wextra", "-Werror", "-pthread"], HERE / "mixed/side.c"
    include = unpack_headers(request.param, folder)
    subprocess.run([*gcc, f"-I{include}", "-DSIDE=released", "-c", side, "-o", folder / "released.o"], check=True)
    sources = [HERE / "mixed/main.c", side, folder / "released.o"]
    subprocess.run([*gcc, f"-I{BUILD}/include", *sources, "-o", folder / "mixed"], check=True)
    return folder / "mixed"


@pytest.fixture
def start_mixed(program, channel, cleanup):
    def start(opener, scenario, prefix=()):
        command = [*prefix, program, opener, scenario]
        host = subprocess.Popen(command, env=environment(channel), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        cleanup.enter_context(host)
        assert host.stdout.readline() == b"ready\n"
        return host

    return start


def totals(scrape):
    """Each of these is the number of rounds."""
    return (
        scrape("events"),
        scrape("infermeter_requests_total", outcome="completed"),
        scrape("infermeter_generated_tokens_total") / 3,
    )


@pytest.mark.parametrize("opener", ["released", "today"])
@pytest.mark.parametrize(
    ("scenario", "rounds"), [("one_thread", 100), ("threads", 7200), ("forks", 6), ("removals", 2), ("errors", 2)]
)
def test_both_sides_record_exactly(daemon, start_mixed, opener, scenario, rounds):
    host = start_mixed(opener, scenario)
    scrape = daemon.scrape()
    assert totals(scrape) == (rounds,) * 3
    assert (scrape("infermeter_step_duration_seconds_count"), scrape.ledger()) == (rounds, (6 * rounds, 0, 0))
    if scenario == "one_thread":
        assert scrape("infermeter_step_gap_seconds_count") == rounds - 1
    if scenario == "removals":
        assert (scrape("first"), scrape("second"), scrape("s7996"), scrape("s7999")) == (2, 2, None, None)
    host.stdin.close()
    assert host.wait() == 0
    wait_until(lambda: daemon.scrape()("infermeter_producer_exits_total", how="closed") == 1)
    assert totals(daemon.scrape()) == (rounds,) * 3


def test_released_code_survives_a_segment_with_no_ring(start_mixed, start_daemon, unshare):
    script = 'mount -t tmpfs -o size=1m tmpfs /dev/shm && fallocate -l 768k /dev/shm/host && exec "$@"'
    mount = unshare("--mount")
    host = start_mixed("today", "threads", prefix=[*mount, "sh", "-c", script, "sh"])
    as_its_root = ["--user", "--preserve-credentials"] if "--map-root-user" in mount else []
    scrape = start_daemon(prefix=["nsenter", f"--target={host.pid}", "--mount", *as_its_root]).scrape()
    assert totals(scrape) == (7200,) * 3
    assert scrape("infermeter_records_dropped_total", reason="no_ring") == 5 * 7200
