"""`make test-mutants`: the fault test must fail, and for the right reason, on code that is broken on purpose."""

import os
import re
import shutil
import subprocess
from typing import NamedTuple

import pytest

from fault.launch import launch
from harness import BUILD, REPOSITORY

COPY = BUILD / "mutants"


class Mutant(NamedTuple):
    path: str
    sound: str
    broken: str
    symptom: str


MUTANTS = {
    "publish order: the head moves before the record is written": Mutant(
        "shm_protocol/ring.h",
        "    record[0] = first",
        "    IMSHM_RELEASE(&ring->head, head + (uint64_t)(rest_words + 1) * 8);\n    record[0] = first",
        "harmed|lost|counted twice",
    ),
    "publish order, in Go": Mutant(
        "client/go/internal/shm/samples.go",
        "record[0] = first",
        "release64(&ring.Head, head+16)\n\t\t\trecord[0] = first",
        "harmed|lost|counted twice",
    ),
    "spill: Go drops an amount that finds the ring full": Mutant(
        "client/go/internal/shm/cells.go",
        "addFloat(&cell.Value, amount)",
        "addFloat(&cell.Value, 0)",
        r"lost: \('events'",
    ),
    "spill: the client drops tokens that find the ring full": Mutant(
        "client/core/engine.h",
        "IMCORE_TALLY(header, IMSHM_SPILL_GENERATED_TOKENS, count)",
        "IMCORE_TALLY(header, IMSHM_SPILL_GENERATED_TOKENS, 0)",
        r"lost: \('tokens'",
    ),
    "spill: the daemon reads a cell and does not empty it": Mutant(
        "daemon/reader/dictionary.c",
        "IMSHM_EXCHANGE(&cell->value, 0)",
        "IMSHM_ACQUIRE(&cell->value)",
        r"counted twice: \('events'",
    ),
    "spill: the daemon does not note which tallies it took": Mutant(
        "daemon/reader/tallies.c",
        "IMSHM_STORE(&tallies->segment->shared->tally_taken[i], tallies->taken[i]);",
        "",
        "counted twice",
    ),
    "requests: the client loses a prompt's tokens when the ring is full": Mutant(
        "client/core/request.h",
        "IMSHM_SPILL_PROMPT_TOKENS",
        "IMSHM_SPILL_TICKS",
        r"lost: \('prompt tokens'",
    ),
    "requests: the client loses a finished request's tokens when the ring is full": Mutant(
        "client/core/request.h",
        "IMSHM_SPILL_FINISHED_TOKENS",
        "IMSHM_SPILL_TICKS",
        r"lost: \('finished tokens'",
    ),
    "requests: every outcome is counted as completed": Mutant(
        "client/core/request.h",
        "IMSHM_REQUESTS_ENDED + ",
        "IMSHM_REQUESTS_ENDED + 0 * ",
        r"counted twice: \('completed'",
    ),
    "requests: a begin is not tallied, so none is open or abandoned": Mutant(
        "client/core/request.h",
        "IMSHM_REQUESTS_BEGUN, 1)",
        "IMSHM_SPILL_TICKS, 1) + UINT32_MAX",  # an id that no receive gives
        r"lost: \('(abandoned|open)'",
    ),
    "requests: every output is taken for the first": Mutant(
        "client/core/request.h",
        "&& r->output_tokens && (int32_t)tokens > 0",
        "&& false",
        r"lost: \('finished tokens'|counted twice: \('first tokens'",
    ),
    "preemptions: the client loses one that finds the ring full": Mutant(
        "client/infermeter/request.h",
        "IMSHM_SPILL_PREEMPTIONS",
        "IMSHM_SPILL_TICKS",
        r"lost: \('preemptions'",
    ),
    "hand-offs: the daemon takes a request that was sent for open": Mutant(
        "daemon/reader/tallies.c",
        " - tallies->taken[IMSHM_REQUESTS_SENT]",
        "",
        r"counted twice: \('(abandoned|open)'",
    ),
    "hand-offs: the receiver counts the prompt again": Mutant(
        "daemon/engine/request_events.c",
        "    if (is_second_receive(",
        "    producer_add(producer, METRIC_PROMPT_TOKENS, given->prompt_tokens);\n    if (is_second_receive(",
        r"counted twice: \('prompt tokens'",
    ),
    "spans: a lane is registered as a phase": Mutant(
        "client/core/engine.h",
        "IMSHM_LANE",
        "IMSHM_PHASE",
        r"counted twice: \('phases'",
    ),
    "spans: a step that finds the ring full is not counted": Mutant(
        "client/infermeter/step.h",
        "imcore_claim(m, 4, IMCORE_DROP)",
        "imcore_claim(m, 4, IMCORE_SPILL)",
        "lost: calls",
    ),
    "bulk: the head moves before the record is written": Mutant(
        "client/infermeter/bulk.h",
        "    record[0] = first",
        "    IMSHM_RELEASE(&ring->head, head + 8 + bytes);\n    record[0] = first",
        "harmed|lost|counted twice",
    ),
    "bulk: a record that finds the ring full counts as one call": Mutant(
        "client/infermeter/bulk.h",
        "imcore_claim(m, words + 1, calls)",
        "imcore_claim(m, words + 1, calls != 0)",
        "lost: (calls|samples)",
    ),
    "bulk: outputs that find the ring full lose their tokens": Mutant(
        "client/infermeter/bulk.h",
        "IMSHM_SPILL_GENERATED_TOKENS",
        "IMSHM_SPILL_TICKS",
        r"lost: \('tokens'",
    ),
    "reaping: a dead producer's segment is not removed": Mutant(
        "daemon/reader/discovery.c",
        "segment_remove(segment, discovery->directory, candidate->name);",
        "(void)0;",
        "left behind",
    ),
    "reaping: a live producer is taken for dead": Mutant(
        "daemon/ingest/roster.c",
        "member->has_ended = reader_check_ended(reader);",
        "member->has_ended = reader_check_ended(reader) || producer->serial % 16 == 0;",
        # Its segment is set aside, since it is locked. So if the producer dies just then, only that shows.
        r"lost|counted twice: \('(abandoned|exits)'|left behind",
    ),
}


@pytest.fixture(scope="module", autouse=True)
def copy_of_the_sources():
    shutil.rmtree(COPY, ignore_errors=True)
    for name in ("shm_protocol", "client", "daemon", "tests", "systemd", ".ci"):
        shutil.copytree(REPOSITORY / name, COPY / name)
    shutil.copy(REPOSITORY / "Makefile", COPY)


def build_and_run(unshare, folder, seconds):
    make = ["make", "-s", f"-j{os.cpu_count()}", "-C", COPY, "fault-programs", "BUILD=build", "CFLAGS=-O2"]
    subprocess.run(make, env={**os.environ, "MAKEFLAGS": ""}, stdout=subprocess.DEVNULL, check=True)
    return launch(unshare, folder, "--seconds", seconds, build=COPY / "build")


@pytest.mark.timeout(600)
def test_the_copy_passes_as_it_is(unshare, tmp_path):
    done = build_and_run(unshare, tmp_path, 5)
    assert done.returncode == 0, done.stderr


@pytest.mark.timeout(600)
@pytest.mark.parametrize("name", MUTANTS)
def test_the_fault_test_catches(unshare, tmp_path, name):
    mutant = MUTANTS[name]
    path = COPY / mutant.path
    source = path.read_text()
    assert source.count(mutant.sound) == 1, f"{mutant.path} has changed: bring this mutant up to date"
    path.write_text(source.replace(mutant.sound, mutant.broken))
    try:
        done = build_and_run(unshare, tmp_path, 5)  # no longer than the run in `make test`
    finally:
        path.write_text(source)
    assert done.returncode, "it survived"
    verdict = done.stderr.splitlines()[-1]
    print(f"\n{name}\n    {verdict[:150]}")
    assert re.match(f"AssertionError: ({mutant.symptom})", verdict), done.stderr
