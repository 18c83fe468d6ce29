"""What only the Go module has. In the sanitized run, its programs are built with the race detector."""

import errno
import json
import re
import subprocess

import pytest

from e2e.compat.test_names import evaluate
from e2e.languages.languages import run_tool
from harness import BUILD, REPOSITORY, SANITIZED, segments
from harness.common import environment
from harness.segment import LEVEL, RING_COUNT, SegmentFile

MODULE = REPOSITORY / "client/go"
GOROUTINES, ROUNDS = 300, 50


@pytest.mark.long
def test_its_unit_tests_and_examples_pass(channel):
    command = "CGO_ENABLED=1 go test -race" if SANITIZED else "CGO_ENABLED=0 go test"
    assert run_tool(MODULE, channel, f"{command} -count=1 ./...").count("ok ") == 2


def words(name):
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name)


def name_in_c(constant):
    name = words(re.sub("^(Kind|Type|State)", "", constant)).upper()
    in_the_client = {"REQUEST_UNTRACKED": "UNTRACKED", "REQUEST_ENDED": "ENDED", "REQUEST_SENT": "SENT"}
    return f"IMCORE_{in_the_client[name]}" if name in in_the_client else f"IMSHM_{name}"


def place_in_c(shape, field):
    name = words(field).lower()
    if shape != "SentRequest":
        return f"struct imshm_{shape.lower()}", name, "0"
    if re.search(rf"\b{name};", (BUILD / "include/infermeter/request.h").read_text().partition("static_assert")[0]):
        return "struct imcore_request_notes", name, "offsetof(infermeter_request, reserved)"
    return "infermeter_request", name, "0"


@pytest.mark.unsanitized
def test_its_constants_and_layouts_are_those_of_the_protocol(run_program, tmp_path):
    source = (MODULE / "internal/shm/layout.go").read_text()
    constants = re.findall(r"^(?:\t|const )([A-Z]\w+) +(?:\w+ )?= ([^/\n]+)", source, re.M)
    # Go's shifts bind as C's do in these, and its numbers are as wide as they need be.
    pairs = [(name_in_c(name), re.sub(r"\b(\w+)", r"\1ULL", value)) for name, value in constants]
    for shape, field, offset, size in map(str.split, run_program("tests/go_layout").splitlines()):
        if field != "PreemptedAndClock":  # two bit-fields, which the test of hand-offs holds in place
            struct, name, start = place_in_c(shape, field)
            pairs += [(f"{start} + offsetof({struct}, {name})", offset), (f"sizeof((({struct} *)0)->{name})", size)]
    assert len(constants) > 60 and len(pairs) > 140
    same = evaluate(
        BUILD / "include", "#include <infermeter/request.h>\n", [f"({c}) == ({go})" for c, go in pairs], tmp_path / "c"
    )
    assert [pair for pair, verdict in zip(pairs, same, strict=True) if verdict != "1"] == []


@pytest.mark.parametrize(("processors", "rings"), [(1, 2), (2, 3), (7, 8), (64, 8)])
def test_300_goroutines_take_a_few_rings_and_are_counted_exactly(processors, rings, channel, daemon, cleanup):
    env = environment(channel, {"GOMAXPROCS": str(processors), "GORACE": "halt_on_error=1"})
    pipe = subprocess.PIPE
    crowd = cleanup.enter_context(subprocess.Popen([BUILD / "tests/go_crowd"], env=env, stdin=pipe, stdout=pipe))
    assert crowd.stdout.readline() == b"ready\n"
    (path,) = segments(channel)
    assert SegmentFile(path).get("I", RING_COUNT) == rings
    assert path.stat().st_blocks * 512 < (rings + 0.5) * 2**20

    scrape, calls = daemon.scrape(), GOROUTINES * ROUNDS
    assert [value for _, value in scrape.find("picks_total")] == [2 * GOROUTINES] * ROUNDS
    assert (scrape("in_flight"), scrape("visitor"), scrape("infermeter_generated_tokens_total")) == (0, None, calls)
    assert scrape("infermeter_requests_total") == scrape("infermeter_requests_total", outcome="cancelled") == GOROUTINES
    applied, dropped, invalid = scrape.ledger()
    assert (applied + dropped, invalid) == (3 * calls + 4 * GOROUTINES, 0)
    # A sample may find every shared ring held by a thread that the kernel has stopped.
    assert dropped == (scrape("infermeter_records_dropped_total", reason="ring_busy") if processors >= rings else 0)
    assert calls - dropped <= scrape("latency_count") <= calls
    if not dropped:
        requests = json.loads(daemon.get("/requests?limit=1000"))["requests"]
        assert {(r["id"], r["output_tokens"]) for r in requests} == {(f"r{n}", ROUNDS) for n in range(GOROUTINES)}
    crowd.communicate()
    assert crowd.returncode == 0


def test_a_gauge_starts_at_zero_but_takes_nothing_from_another_producers(start, daemon):
    early, late = start("Go"), start("Go")
    for mode in ("last", "min", "max"):
        early.set(early.gauge(mode, mode), 5 if mode != "max" else -5)
        late.gauge(mode, mode)
    late.gauge("untouched")
    assert [daemon.scrape()(name) for name in ("last", "min", "max", "untouched")] == [5, 5, -5, 0]


def test_a_gauge_that_is_lowered_at_level_off_is_right_afterwards(start, daemon, channel):
    producer = start("Go")
    gauge, file = producer.gauge("in_flight", "sum"), SegmentFile(*segments(channel))
    producer.adjust(gauge, 3)
    file.put("I", LEVEL, 0)
    producer.adjust(gauge, -2)
    file.put("I", LEVEL, 1)
    assert daemon.scrape()("in_flight") == 1


def test_it_can_ask_what_the_daemon_refuses(start, daemon):
    producer = start("Go")
    producer.gauge("taken")
    for register, error in (
        (lambda: producer.histogram("wait", [2, 1]), errno.EINVAL),
        (lambda: producer.histogram("wait", le="1"), errno.EINVAL),
        (lambda: producer.histogram("taken"), errno.EEXIST),
    ):
        series = register()
        daemon.catch_up()
        assert producer.error() == error
        producer.remove(series)
        daemon.catch_up()
        assert producer.error() == 0
