"""Requests' names, prompts, preemptions and hand-offs."""

import json
import struct

import pytest

from e2e.python.interpreter import figures

TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"
TRACEPARENT = f"00-{TRACE_ID}-00f067aa0ba902b7-01"


def traced(daemon):
    events = json.loads(daemon.get("/trace"))["traceEvents"]
    return [event["args"] for event in events if (event["name"], event["ph"]) == ("request", "b")]


def outcomes(daemon):
    return {labels["outcome"]: count for labels, count in daemon.scrape().find("infermeter_requests_total") if count}


def test_a_request_has_its_names_prompt_and_preemptions(daemon, python):
    python(f"""
        set_strict(True); m = Meter('m'); ms = 10**6; t = m.now() - 500 * ms
        with m.request(30, t, id='first', traceparent='{TRACEPARENT}') as request:
            request.identify('chatcmpl-7')
            request.prompt(40, cached=16)
            request.scheduled(t)
            request.preempted(t + 10 * ms)
            request.resumed(at=t + 260 * ms)
            request.output()
    """)
    (request,) = traced(daemon)
    assert (request["id"], request["trace_id"]) == ("chatcmpl-7", TRACE_ID)
    names = ["prompt_tokens_total", "cached_prompt_tokens_total", "preemptions_total", "request_preempted_seconds_sum"]
    assert figures(daemon, *names) == [40, 16, 1, 0.25]
    assert daemon.scrape().ledger()[1:] == (0, 0)


def test_any_id_stays_safe_text(daemon, python):
    shown = {
        "a\0b": "a\ufffdb",
        b"c\0d\xff": "c\ufffdd\ufffd",
        "e\ud800f": "e\ufffd\ufffd\ufffdf",
        '"\n\\é': '"\n\\é',
        "x" + "é" * 10000: "x" + "é" * 63 + "…",
    }
    python(f"m = Meter('m')\nfor id in {list(shown)!a}: m.request(id=id, traceparent=id).end()")
    assert sorted(request["id"] for request in traced(daemon)) == sorted(shown.values())


def test_a_wrong_type_of_name_begins_no_request(daemon, python):
    python("m = Meter('m')")
    assert python.raises("m.request(id='a', traceparent=7)") == "TypeError: expected a str or bytes, not int"
    python.kill()
    assert outcomes(daemon) == {}


def test_a_refusal_is_an_error_of_its_own_kind(daemon, python):
    python("with Meter('m').request() as request: request.refuse()")
    assert (outcomes(daemon), figures(daemon, "requests_refused_total")) == ({"error": 1}, [1])
    assert daemon.scrape().ledger()[2] == 0


def test_a_request_goes_from_python_to_c_to_python_and_counts_once(daemon, start_python, producer):
    first, last = start_python(), start_python()
    sent = first("""
        set_strict(True)
        with Meter('m').request(40) as request:
            sent = request.send()
        sent
    """)
    for index, word in enumerate(struct.unpack("12Q", sent)):
        producer.request_word(0, index, word)
    producer.receive(0, producer.now())
    producer.output(0, 1, producer.now())
    producer.send(0, producer.now())
    sent = struct.pack("12Q", *(producer.request_word(0, index) for index in range(12)))
    last(f"with Meter('m').receive(memoryview({sent}), id='again') as request: request.output(2)")
    first.kill()
    names = ["prompt_tokens_total", "finished_output_tokens_total", "requests_sent_total", "requests_received_total"]
    assert (figures(daemon, *names), outcomes(daemon)) == ([40, 3, 2, 2], {"completed": 1})
    assert [request["id"] for request in traced(daemon) if request["outcome"] == "completed"] == ["again"]
    assert daemon.scrape().ledger()[1:] == (0, 0)


def test_a_failed_send_is_taken_back(daemon, python):
    python("set_strict(True); m = Meter('m')")
    python.raises("with m.request() as request: request.send(); request.take_back(); raise TimeoutError")
    python.raises("with m.request() as request: sent = request.send(); raise TimeoutError")
    python("m.receive(sent).end('cancelled')")
    python.kill()
    assert (outcomes(daemon), daemon.scrape().ledger()[2]) == ({"timeout": 1, "cancelled": 1}, 0)


@pytest.mark.parametrize("ending", ["end('cancelled')", "refuse()"])
def test_an_end_that_comes_between_a_send_and_taking_it_back_leaks_nothing(daemon, python, ending):
    python(f"with Meter('m').request() as request: request.send(); request.{ending}; request.take_back()")
    assert (outcomes(daemon), daemon.scrape().ledger()[2]) == ({"completed": 1}, 1)


def test_a_request_that_was_sent_at_level_off_is_no_mistake(daemon, start_python):
    sent = start_python({"INFERMETER_LEVEL": "off"})("Meter('m').request().send()")
    start_python()(f"set_strict(True)\nwith Meter('m').receive({sent}) as r: r.preempted(); r.preempted(); r.output()")
    assert (figures(daemon, "generated_tokens_total"), daemon.scrape().ledger()[2]) == ([1], 0)


@pytest.mark.parametrize("length", [0, 95, 97])
def test_bytes_of_the_wrong_length_always_raise(python, length):
    said = python.raises(f"Meter('m').receive(bytes({length}))")
    assert said == f"ValueError: receive() takes the 96 bytes that Request.send() returns, not {length}"


def test_requests_that_are_collected_while_open_are_cancelled(daemon, python):
    python("""
        import asyncio, gc
        m = Meter('m')
        async def serve(in_cycle):
            held = [m.request(3)]
            held[0].output()
            if in_cycle: held.append(held)
            await asyncio.Event().wait()
        async def main():
            tasks = [asyncio.create_task(serve(i % 2)) for i in range(20)]
            await asyncio.sleep(0)
            for task in tasks: task.cancel()
        asyncio.run(main()); gc.collect()
    """)
    assert outcomes(daemon) == {"cancelled": 20}
    assert python.raises("[m.request(), 1 / 0]").startswith("ZeroDivisionError")
    python.kill()
    assert (outcomes(daemon), daemon.scrape().ledger()[2]) == ({"cancelled": 21}, 0)


def test_collecting_a_request_that_is_not_open_here_does_nothing(daemon, python):
    python("""
        import os
        m = Meter('m'); m.request().end(); sent = m.request().send()
        early, late = m.request(), m.request()
        if not os.fork():
            del early
            m.tokens(1)
            del late
            os._exit(0)
        os.wait()
    """)
    assert outcomes(daemon) == {"completed": 1}
    python("m.receive(sent); early.send(); early.take_back(); del early; m.close(); del late")
    python.kill()
    assert (outcomes(daemon), daemon.scrape().ledger()[2]) == ({"completed": 1, "cancelled": 2, "abandoned": 1}, 0)
