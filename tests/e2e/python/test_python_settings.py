"""The package reads its variables as the daemon does."""

import pytest

FORMS = ["{}", "{}\r", "\ufeff{}", "  {} \t\r\n", '"{}"\r', "'{}' "]
WORDS = ["true", "T", "Yes", "ON", "1", "false", "f", "no", "off", "0", "2", "maybe", "''1''", "\"1'", "1\u00a0"]


@pytest.mark.parametrize("form", FORMS[1:])
def test_a_switch_as_people_save_it(start_python, form):
    python = start_python(env={"INFERMETER_STRICT": form.format("1")})
    python("""
        try:
            Counter("c", "Help.").inc(-1)
            raised = False
        except ValueError:
            raised = True
    """)
    assert python("raised")


def test_the_words_for_true_and_false_are_the_daemons(python, daemon):
    python("""
        import logging, os
        warnings = []
        logging.getLogger("infermeter").addFilter(lambda record: warnings.append(record.getMessage()))

        def read(text):
            warnings.clear()
            os.environ["INFERMETER_VLLM"] = text
            on = [infermeter._environment.is_on("INFERMETER_VLLM") for _ in range(2)][0]
            return on, warnings
    """)
    python("Counter('c', 'Help.').inc()")
    for word in WORDS:
        encoded = "".join(f"%{byte:02x}" for byte in word.encode())
        reply = daemon.request(f"/metrics?created={encoded}", headers={"Accept": "application/openmetrics-text"})
        on, warnings = python(f"read({word!r})")
        assert (on, len(warnings)) == (b"c_created" in reply.body, reply.status == 400), word
        assert all(text.startswith("INFERMETER_VLLM takes true or false, not ") for text in warnings)
    for form in FORMS:
        readings = [python(f"read({form.format(word)!r})") for word in ("on", "off", "")]
        assert readings == [(True, []), (False, []), (False, [])], form


@pytest.mark.parametrize("form", FORMS[2:5])
def test_a_replicas_label_joins_labels_as_people_save_them(start_python, daemon, form):
    python = start_python(env={"INFERMETER_LABELS": form.format("zone=a")})
    python("infermeter._environment._replica_id = lambda: 'r1'; Counter('c', 'Help.').inc()")
    assert daemon.scrape()("c_total", zone="a", ReplicaId="r1") == 1
