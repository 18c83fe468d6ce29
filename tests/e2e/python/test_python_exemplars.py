"""Exemplars through the drop-in. test_python_differential.py holds them against prometheus_client's."""

from e2e.client.exemplars import exemplars, repairs


def test_what_would_fail_a_scrape_of_prometheus_client_is_repaired(daemon, python):
    python(r"""
        c = Counter("c", "", ["case"])
        c.labels("nul").inc(1, {"id": "a\0b"})
        c.labels("surrogate").inc(1, {"id": "a\ud800"})
        c.labels("list").inc(1, {"id": [7]})
        c.labels("clash").inc(1, {"a.b": "1", "a-b": "2"})
    """)
    assert exemplars(daemon) == {
        ("c_total", "nul"): ({"id": "a\ufffdb"}, 1),
        ("c_total", "surrogate"): ({"id": "a" + "\ufffd" * 3}, 1),
        ("c_total", "list"): ({"id": "[7]"}, 1),
    }
    assert (daemon.scrape()("c_total"), repairs(daemon)) == (4, {"utf8": 1, "bad_exemplar": 1})


def test_the_most_labels_that_128_characters_allow_reach_the_daemon(daemon, python):
    python("""
        import string
        c = Counter("c", "", ["case"])
        c.labels("plain").inc(1, dict.fromkeys(string.ascii_letters, "x"))
        c.labels("wide").inc(1, {chr(0x1F600 + i): "" for i in range(128)})
    """)
    ((labels, _),) = exemplars(daemon).values()
    assert (len(labels), repairs(daemon)) == (52, {"bad_exemplar": 1})  # the wide names all become _


def test_a_forked_worker_records_them_and_the_dictionary_is_copied(daemon, start_python, tmp_path):
    python = start_python({"PROMETHEUS_MULTIPROC_DIR": str(tmp_path)})
    status = python("""
        import os
        h, labels = Histogram("h", "", buckets=[1]), {"id": "parent"}
        h.observe(1, labels)
        labels["id"] = "child"
        if not (child := os.fork()):
            h.observe(2, labels)
            os._exit(0)
        os.waitpid(child, 0)[1]
    """)
    assert status == 0
    assert exemplars(daemon) == {("h_bucket", "1.0"): ({"id": "parent"}, 1), ("h_bucket", "+Inf"): ({"id": "child"}, 2)}


def test_no_way_of_reading_one_keeps_an_object(python):
    grown = python("""
        import gc, sys, types
        c, value = Counter("c", ""), str(2**70)
        given = [{"id": value}, {"a.b": value}, types.MappingProxyType({"id": value}), {"__a": value}]

        def held_after(calls):
            for exemplar in given * calls:
                try:
                    c.inc(1, exemplar)
                except ValueError:
                    pass
            gc.collect()
            return len(gc.get_objects()) + sum(map(sys.getrefcount, [value, *given]))

        -held_after(1) + held_after(200)
    """)
    assert grown < 100


def test_legacy_validation_applies_to_their_names(python):
    python("c = Counter('c', ''); c.inc(1, {'a.b': 'x'}); infermeter.validation.enable_legacy_validation()")
    for name in ("a.b", "9a", "é"):
        assert python.raises(f"c.inc(1, {{{name!r}: 'x'}})") == f"ValueError: Invalid label metric name: {name}"
