"""Requests' names, prompts, preemptions and hand-offs, and the table that holds those that are open."""

import hashlib
import json
import time

import pytest

from e2e.daemon.test_recorder import slices, trace
from harness import segments, wait_until
from harness.segment import LEVEL, SegmentFile

COMPLETED, CANCELLED = 0, 2
MS = 10**6
TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"
TRACEPARENT = f"00-{TRACE_ID}-00f067aa0ba902b7-01"


@pytest.fixture
def t():
    start = time.monotonic_ns() - 2000 * MS
    return lambda ms: start + ms * MS


def requests(daemon):
    return [row[5] for row in trace(daemon) if row[2] == "request"]


def reasons(daemon):
    return daemon.snapshot()["losses"]["by_reason"]


def figures(daemon, key):
    found = daemon.model()["requests"][key]["since_start"]
    return found["count"], found["sum_seconds"]


def name_one(producer, name, traceparent=None):
    producer.begin(0, 1, producer.now())
    producer.identify(0, name, traceparent)
    producer.end(0, COMPLETED, producer.now())


def test_a_request_shows_while_it_is_open_and_after(daemon, start_producer, t):
    producer = start_producer(opened=False, env={"INFERMETER_LABELS": "zone=a,role=x"})
    producer.open_labelled("m", "role", "de,code")
    producer.begin(0, 0, t(0))
    producer.identify(0, "chatcmpl-7", None)
    producer.identify(0, None, TRACEPARENT)
    producer.prompt(0, 40, 30)
    producer.scheduled(0, t(1))
    producer.output(0, 1, t(3))
    producer.preempted(0, t(4))
    producer.resumed(0, t(9))
    producer.preempted(0, t(10))
    facts = {"request": 1, "id": "chatcmpl-7", "trace_id": TRACE_ID, "prompt_tokens": 40, "cached_tokens": 30}
    assert requests(daemon) == [{**facts, "outcome": "open", "preemptions": 2}]
    assert 2 <= daemon.scrape()("infermeter_oldest_open_request_seconds") < 60
    producer.end(0, CANCELLED, t(17))
    rows = trace(daemon)
    assert {row[0] for row in rows} == {f'm{{role="de,code",zone="a"}} (pid {producer.process.pid})'}
    assert [row[2:5] for row in rows if row[2] == "preempted"] == [("preempted", 4, 5), ("preempted", 10, 7)]
    assert requests(daemon) == [{**facts, "outcome": "cancelled", "preemptions": 2, "output_tokens": 1}]
    found = daemon.model()["requests"]
    assert (found["preemptions"], found["oldest_open_seconds"], figures(daemon, "preempted")) == (2, 0, (2, 0.012))
    assert daemon.model()["labels"] == {"role": "de,code", "zone": "a"}
    assert (reasons(daemon), "chatcmpl" in daemon.get("/metrics") + daemon.get("/snapshot")) == ({}, False)


@pytest.mark.parametrize(
    ("given", "shown", "repair"),
    [
        ('a"\\\x1b[2J\n</script>', 'a"\\\x1b[2J\n</script>', None),
        ("x" * 128, "x" * 128, None),
        ("x" * 129, "x" * 128 + "…", "request_id"),
        ("€" * 50, "€" * 42 + "…", "request_id"),
        ("é" * 70, "é" * 64 + "…", "request_id"),
        (b"a\xff" * 64, "a\ufffd" * 64, "utf8"),
        ("resp_secret", "sha256:" + hashlib.sha256(b"resp_secret").hexdigest()[:32], None),
    ],
)
def test_an_id_stays_text(start_daemon, producer, tmp_path, given, shown, repair):
    daemon = start_daemon("--dump-dir", tmp_path / "dumps", "--log-level", "debug")
    name_one(producer, given)
    assert [request["id"] for request in requests(daemon)] == [shown]
    assert reasons(daemon) == ({"input_repaired": {repair: 1}} if repair else {})
    producer.dump()
    daemon.wait_for_log("dump written")
    (dump,) = (tmp_path / "dumps").glob("*.trace.json")
    assert slices(json.loads(dump.read_text()))[0][5]["id"] == shown
    assert "secret" not in dump.read_text() + daemon.log()


@pytest.mark.parametrize(
    ("traceparent", "is_valid"),
    [
        (TRACEPARENT, True),
        (f"01{TRACEPARENT[2:]}-more-fields", True),
        (f"{TRACEPARENT}-more", False),
        (f"ff{TRACEPARENT[2:]}", False),
        (TRACEPARENT.upper(), False),
        (TRACEPARENT[:-1], False),
        (f"{TRACEPARENT}0", False),
        (TRACEPARENT.replace(TRACE_ID, "0" * 32), False),
        (TRACEPARENT.replace("00f067aa0ba902b7", "0" * 16), False),
        ("00", False),
    ],
)
def test_a_malformed_traceparent_is_counted_and_costs_nothing_else(daemon, producer, traceparent, is_valid):
    name_one(producer, "x" * 128, traceparent)
    (request,) = requests(daemon)
    assert (request["id"], request.get("trace_id")) == ("x" * 128, TRACE_ID if is_valid else None)
    assert reasons(daemon) == ({} if is_valid else {"input_repaired": {"traceparent": 1}})


def test_a_strangers_page_gets_no_ids(start_daemon, producer, tmp_path):
    def shows_ids(daemon, host, **headers):
        response = daemon.request("/trace?seconds=600", headers={"Host": host, **headers})
        assert (response.status, b'"outcome":"open"' in response.body) == (200, True)
        assert (b"chatcmpl" in response.body) == (TRACE_ID.encode() in response.body)
        return b"chatcmpl" in response.body

    def open_one():
        producer.begin(0, 1, producer.now())
        producer.identify(0, "chatcmpl-7", TRACEPARENT)

    daemon = start_daemon("--allow-host", "gpu1.example, gpu2.example")
    open_one()
    ours = ["localhost", "LOCALHOST.:9478", "127.0.0.1:1", "[::1]:9478", "gpu2.example:443"]
    foreign = ["page.example", "localhost.page.example", "127.0.0.1.page.example", "x" * 300, "[localhost.x]", ""]
    assert [host for host in ours + foreign if shows_ids(daemon, host)] == ours
    daemon.stop()
    (tmp_path / "token").write_text("secret")
    guarded = start_daemon("--token-file", tmp_path / "token")
    open_one()
    assert shows_ids(guarded, "page.example", Authorization="Bearer secret")


def test_an_id_that_the_recorder_has_half_forgotten_is_left_out(start_daemon, producer):
    daemon = start_daemon("--recorder-memory", "1K")
    name_one(producer, "x" * 100)
    seen = set()
    for _ in range(16):
        seen |= {request.get("id") for request in requests(daemon) if request["request"] == 1}
        name_one(producer, None)
    assert seen == {"x" * 100, None}


def test_a_prompt_is_counted_once(daemon, producer, t):
    producer.begin(0, 100, t(0))
    for prompt, cached in [(100, 30), (90, 30), (120, 50), (5, 6)]:
        producer.prompt(0, prompt, cached)
    producer.end(0, COMPLETED, t(1))
    model = daemon.model()
    assert (model["prompt_tokens"], model["requests"]["cached_prompt_tokens"]) == (120, 50)
    assert model["requests"]["prompt_size"]["since_start"]["sum_tokens"] == 120
    assert reasons(daemon) == {"records_invalid": {"bad_value": 1}}


def test_unbalanced_preemptions_are_counted(daemon, producer, t):
    producer.begin(0, 1, t(0))
    producer.resumed(0, t(1))
    producer.preempted(0, t(2))
    producer.preempted(0, t(3))
    producer.resumed(0, t(4), times=2)
    assert (daemon.model()["requests"]["preemptions"], figures(daemon, "preempted")) == (1, (1, 0.002))
    assert reasons(daemon) == {"records_invalid": {"unbalanced_preemption": 3}}


def prefill_and_send(sender, t):
    sender.begin(0, 50, t(0))
    sender.scheduled(0, t(2))
    sender.output(0, 1, t(10))
    sender.send(0, t(11))


def test_a_hand_off_counts_everything_once(daemon, start_producer, t):
    sender, receiver = start_producer("m"), start_producer("m")
    prefill_and_send(sender, t)
    sender.copy_request(0, receiver)
    sender.kill()
    receiver.receive(0, t(15))
    receiver.identify(0, "again", None)
    receiver.output(0, 2, t(20))
    receiver.end(0, COMPLETED, t(21))
    model = daemon.model()
    found = model["requests"]
    assert (model["prompt_tokens"], model["generated_tokens"], found["finished_output_tokens"]) == (50, 3, 3)
    assert ({name: n for name, n in found["outcomes"].items() if n}, found["open"]) == ({"completed": 1}, 0)
    assert (found["sent"], found["received"], reasons(daemon)) == (1, 1, {})
    expected = {"transfer": 0.004, "time_to_first_token": 0.01, "output_gap": 0.01, "duration": 0.021, "queue": 0.002}
    assert {key: figures(daemon, key) for key in expected} == {key: (1, value) for key, value in expected.items()}
    assert [(each["outcome"], each.get("id")) for each in requests(daemon)] == [("completed", "again"), ("sent", None)]


def test_on_another_clock_each_leg_stands_alone(start_daemon, start_producer, unshare, t):
    daemon, sender = start_daemon("--slo-ttft", "1s"), start_producer("m")
    receiver = start_producer("m", prefix=unshare("--time", "--monotonic", "100000", "--fork", "--kill-child"))
    prefill_and_send(sender, t)
    sender.copy_request(0, receiver)
    receiver.receive(0, start := receiver.now() - 100 * MS)
    receiver.output(0, 2, start + 10 * MS)
    receiver.end(0, COMPLETED, start + 11 * MS)
    expected = {"transfer": (0, 0), "time_to_first_token": (1, 0.01), "duration": (0, 0), "decode": (1, 0.01)}
    assert {key: figures(daemon, key) for key in expected} == expected
    found = daemon.model()["requests"]
    assert (found["outcomes"]["completed"], found["objective"]["since_start"]["not_judged"]) == (1, 1)
    assert reasons(daemon) == {}


def test_a_request_that_moves_to_another_clock_while_it_decodes_keeps_its_pace(daemon, start_producer, unshare, t):
    sender = start_producer("m")
    receiver = start_producer("m", prefix=unshare("--time", "--monotonic", "100000", "--fork", "--kill-child"))
    sender.begin(0, 1, t(0))
    sender.output(0, 1, t(10))
    sender.output(0, 99, t(1000))
    sender.send(0, t(1000))
    sender.copy_request(0, receiver)
    receiver.receive(0, start := receiver.now() - 100 * MS)
    receiver.output(0, 1, start + 10 * MS)
    receiver.end(0, COMPLETED, start + 10 * MS)
    assert figures(daemon, "time_per_output_token") == (1, 0.01)


def test_a_failed_send_is_taken_back_and_a_second_receive_is_counted(daemon, start_producer, t):
    sender, receiver = start_producer("m"), start_producer("m")
    prefill_and_send(sender, t)
    sender.copy_request(0, receiver)
    sender.send(0, t(12))
    sender.receive(0, t(13), times=2)
    sender.end(0, COMPLETED, t(14))
    found = daemon.model()["requests"]
    assert (found["open"], found["outcomes"]["completed"], found["sent"], found["received"]) == (0, 1, 1, 1)
    receiver.receive(0, t(15))
    assert daemon.model()["requests"]["received"] == 1
    assert reasons(daemon) == {"records_invalid": {"foreign_request": 1, "unbalanced_receive": 2}}


def test_a_copy_with_no_send_is_invalid(daemon, start_producer, t):
    owner, other = start_producer("m"), start_producer("m")
    for slot in range(20):
        owner.begin(slot, 1, t(0))
        owner.copy_request(slot, other)
        other.output(slot, 2, t(1))
        other.end(slot, COMPLETED, t(2))
    scrape = daemon.scrape()
    assert (scrape.ledger(), scrape("infermeter_generated_tokens_total")) == ((40, 0, 20), 40)
    assert reasons(daemon) == {"records_invalid": {"foreign_request": 20}}


def test_a_send_at_level_off_is_no_abandonment(daemon, producer, channel, t):
    producer.begin(0, 1, t(0))
    SegmentFile(*segments(channel)).put("I", LEVEL, 0)
    producer.send(0, 0)
    producer.kill()
    assert (daemon.scrape()("infermeter_requests_total"), daemon.scrape()("infermeter_requests_sent_total")) == (0, 1)


def test_a_requests_sizes_are_its_last_though_another_ring_is_drained_later(start_daemon, producer, t):
    producer.begin(0, 10, t(0))
    producer.send(0, t(1))
    producer.thread(1)
    producer.receive(0, t(2))
    producer.prompt(0, 20, 5)
    producer.thread(0)
    producer.prompt(0, 30, 8)
    producer.end(0, COMPLETED, t(3))
    (request,) = json.loads(start_daemon().get("/requests"))["requests"]
    assert (request["prompt_tokens"], request["cached_tokens"]) == (30, 8)


def test_a_full_ring_loses_none_of_the_new_totals(start_daemon, start_producer, t):
    producer = start_producer("m", env={"INFERMETER_RING_KB": "4"})
    producer.tokens(0, times=512)
    producer.begin(0, 10, t(0))
    producer.identify(0, "x", None)
    producer.prompt(0, 30, 20)
    producer.preempted(0, t(1))
    producer.resumed(0, t(2))
    producer.send(0, t(3))
    producer.receive(0, t(4))
    producer.refuse(0, t(5))
    producer.step_begin(0, 1, t(0))
    producer.batch(0, 7, 1)
    producer.nan_outputs(3)
    scrape = start_daemon().scrape()
    totals = {
        "prompt_tokens": 30,
        "cached_prompt_tokens": 20,
        "preemptions": 1,
        "requests_sent": 1,
        "requests_received": 1,
        "requests_refused": 1,
        "prefill_tokens": 7,
        "nan_outputs": 3,
    }
    assert {name: scrape(f"infermeter_{name}_total") for name in totals} == totals
    assert scrape.ledger() == (513, 9, 0)


def test_a_request_whose_end_was_dropped_leaves_the_table(daemon, start_producer, t):
    producer = start_producer("m", env={"INFERMETER_RING_KB": "4"})
    producer.begin(0, 1, t(-30_000))
    producer.begin(1, 1, t(0))
    daemon.catch_up()
    daemon.pause()
    producer.tokens(0, times=512)
    producer.end(0, COMPLETED, t(1))
    daemon.resume()
    wait_until(lambda: daemon.model()["requests"]["oldest_open_seconds"] < 30)
    assert [request["request"] for request in requests(daemon)] == [2]


def test_at_the_limit_the_producer_that_leaks_pays(start_daemon, start_producer, t):
    daemon, careful, leaky = start_daemon("--max-open-requests", 10), start_producer("careful"), start_producer("leaky")
    careful.begin(0, 1, t(0))
    careful.identify(0, "kept", None)
    daemon.catch_up()
    leaky.begin(0, 1, t(1), times=100)
    found = json.loads(daemon.get("/trace"))
    assert (found["otherData"]["open_requests_left_out"], requests(daemon)[0]["id"]) == (91, "kept")
    assert daemon.scrape()("infermeter_open_requests_evicted_total") == 91
    leaky.kill()
    assert daemon.scrape()("infermeter_requests_total", outcome="abandoned") == 100
    daemon.stop()
    assert len(daemon.wait_for_log("--max-open-requests")) == 1


def test_records_that_come_out_of_order_make_one_request(start_daemon, start_host):
    start_host("relay", program="turns")
    daemon = start_daemon()
    assert sorted((int(each["id"]), each["outcome"]) for each in requests(daemon)) == [
        (n, "completed") for n in range(60)
    ]
    assert (figures(daemon, "preempted")[0], daemon.model()["requests"]["oldest_open_seconds"]) == (60, 0)
