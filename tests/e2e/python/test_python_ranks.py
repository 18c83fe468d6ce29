"""Groups, a meter's own labels, and health."""

from harness import wait_until


def test_a_stall_is_blamed_on_the_rank_that_has_not_arrived(start_daemon, start_python):
    daemon = start_daemon("--stall-after", "100ms")
    front, *ranks = (start_python() for _ in range(4))
    for number, rank in enumerate(ranks):
        rank(f"m = Meter('m'); m.join('g', {number}, ranks=3, stage={number // 2}); m.arrive(2**40)")
    ranks[0]("m.arrive(round=2**40 + 1, at=m.now())")
    ranks[1]("phase = m.phase('forward').__enter__()")
    front("m = Meter('m'); m.join_front_end('g'); m.join_scheduler('g'); m.publish(running=1)")
    wait_until(lambda: daemon.request("/readyz").status == 503)
    (engine,) = daemon.snapshot()["engines"]
    assert (engine["group"], len(engine["pids"])) == ("g", 4)
    assert [(rank["stage"], rank["blamed"]) for rank in engine["ranks"]] == [(0, False), (0, True), (1, False)]
    assert f"has not arrived at round {2**40 + 1}, and is in `forward`" in engine["problem"]

    front("m.skip_health('a hook is lost')")
    assert daemon.snapshot()["engines"][0]["not_judged_reason"] == "a hook is lost"
    assert daemon.request("/readyz").status == 200


def test_a_bad_join_is_counted_or_raises_in_strict_mode(daemon, python):
    bad = [
        "m.join('g', 2, 2)",
        "m.join('g', -1, 2)",
        "m.join('g', 0, 2, 2)",
        "m.join('', 0, 1)",
        "m.join_front_end('')",
    ]
    python("m = Meter('m')")
    for count, code in enumerate(bad, 1):
        python(code)
        assert daemon.scrape()("infermeter_joins_refused_total") == count, code
    python("set_strict(True)")
    assert [python.raises(code).split(":")[0] for code in bad] == ["ValueError"] * len(bad)


def test_a_meter_has_labels_of_its_own(daemon, start_python):
    python = start_python({"INFERMETER_LABELS": "pod=a,role=any"})
    python("Meter('m', labels={'role': 'a,b=\\0', 'engine': 1}).nan_outputs(2); Meter('m').nan_outputs(0)")
    found = sorted(daemon.scrape().find("infermeter_nan_outputs_total"), key=lambda sample: sample[1])
    assert found == [
        ({"model_name": "m", "pod": "a", "role": "any"}, 0),
        ({"model_name": "m", "pod": "a", "role": "a,b=\ufffd", "engine": "1"}, 2),
    ]
    assert "too long" in python("Meter('m', {f'k{i}': i for i in range(100)}).diagnose()")
