"""The frame that the engines' plugins stand on, over a toy engine. tests/e2e/engines has the real ones."""

import pytest

from e2e.daemon.test_recorder import trace
from harness import BUILD, REPOSITORY, wait_until
from harness.tool import Tool

LOOP = """
import asyncio

class Loop:
    def step(self, tokens, *, fail=None):
        if fail:
            raise fail
        return tokens * 2

    def publish(self):
        return "published"

    async def serve(self, scope, send=3, *, late=4):
        await asyncio.sleep(0)
        return scope + send + late

    def stream(self):
        yield 1

    @staticmethod
    def alone(value):
        return value

    @classmethod
    def make(cls):
        return cls.__name__
"""

PRELUDE = """
import asyncio, gc, inspect, logging.handlers, os, sys, traceback, toy
from infermeter._plugins import server
from infermeter._plugins.plugin import Plugin
plugin = Plugin("toy", "Toy")
log = logging.handlers.BufferingHandler(99)
plugin.logger.addHandler(log)
seen = []
"""


@pytest.fixture
def start_toy(start_python, tmp_path):
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy/__init__.py").write_text("__version__ = '9.1'\n")
    (tmp_path / "toy/loop.py").write_text(LOOP)

    def start(env=None):
        python = start_python(env, path=(BUILD / "python", tmp_path))
        python(PRELUDE)
        return python

    return start


@pytest.fixture
def toy(start_toy):
    return start_toy()


def hooks_off(daemon):
    found = daemon.scrape().find("infermeter_plugin_hooks_off", plugin="toy", version="9.1")
    return {labels["hook"]: labels["reason"] for labels, _ in found}


def test_hooks_wait_for_the_import_and_leave_no_trace_on_the_module(toy):
    toy("""
        plugin.before("toy.loop:Loop.step")(lambda loop, tokens: seen.append(("before", tokens)))
        plugin.after("toy.loop:Loop.gone", "Loop.step")(lambda result, *_: seen.append(("after", result)))
        plugin.after("toy.loop:Loop.alone")(lambda result, value: seen.append(("alone", value)))
        _ = plugin.after("toy.loop:Loop.make")(lambda result, cls: seen.append(("make", result)))
    """)
    assert toy("'toy.loop' in sys.modules") is False
    toy("import toy.loop; loop = toy.loop.Loop()")
    assert toy("loop.step(4), loop.alone(1), loop.make()") == (8, 1, "Loop")
    assert toy("seen") == [("before", 4), ("after", 8), ("alone", 1), ("make", "Loop")]
    assert toy("{type(toy.loop.__loader__).__name__, type(toy.loop.__spec__.loader).__name__}") == {"SourceFileLoader"}
    assert toy("str(inspect.signature(loop.step)), log.buffer") == ("(tokens, *, fail=None)", [])


@pytest.mark.parametrize(
    ("kind", "body"),
    [("before", "1 / 0"), ("after", "1 / 0"), ("around", "1 / 0; yield"), ("around", "yield; 1 / 0")],
)
def test_a_hook_that_fails_is_off_alone_and_is_told_once(daemon, toy, channel, tmp_path, kind, body):
    toy(f"""
        from toy.loop import Loop
        @plugin.{kind}("toy.loop:Loop.step")
        def broken(*_):
            seen.append("broken"); {body}
        _ = plugin.after("toy.loop:Loop.step")(lambda *_: seen.append("sound"))
    """)
    assert toy("[Loop().step(n) for n in range(3)]") == [0, 2, 4]
    assert toy("seen") == ["broken", "sound", "sound", "sound"]
    (line,) = toy("[record.getMessage() for record in log.buffer]")
    assert "Loop.step of Toy 9.1, because it raised ZeroDivisionError in broken" in line
    assert hooks_off(daemon) == {"Loop.step": "it raised ZeroDivisionError in broken"}
    doctor = Tool(channel, tmp_path)("doctor", "--url", daemon.url, status=1)
    assert "The hook on Loop.step of toy 9.1 is off, because it raised" in " ".join(doctor.split())


def test_a_method_that_is_gone_or_changed_is_left_alone(daemon, toy):
    toy("""
        for target in ("toy.moved:Loop.step", "toy.loop:Gone.step", "toy.loop:Loop.stream", "toy.loop:Loop.serve"):
            plugin.after(target)(seen.append)
        from toy.loop import Loop
    """)
    assert toy("list(Loop().stream()), asyncio.run(Loop().serve(1)), seen") == ([1], 8, [])
    assert hooks_off(daemon) == {
        "Loop.step": "there is no module toy.moved",
        "Gone.step": "toy.loop does not have it",
        "Loop.stream": "it is no longer that kind of function",
        "Loop.serve": "it is no longer that kind of function",
    }


def test_a_subprocess_does_not_log_a_lost_hook_again(start_toy):
    lose = "plugin.after('toy.moved:Loop.step')(print); len(log.buffer)"
    parent = start_toy()
    assert parent(lose) == 1
    assert start_toy(parent("{k: v for k, v in os.environ.items() if k.startswith('_INFERMETER')}"))(lose) == 0


@pytest.mark.parametrize("error", ["ValueError(1)", "KeyboardInterrupt()", "StopIteration()", "GeneratorExit()"])
@pytest.mark.parametrize("on_error", ["raise", "pass", "1 / 0"])
def test_the_engines_exception_is_its_own_whatever_the_hook_does(toy, error, on_error):
    toy(f"""
        from toy.loop import Loop
        @plugin.around("toy.loop:Loop.step")
        def watch(*_, **__):
            try:
                yield
            except BaseException:
                {on_error}
        error = {error}
        try:
            Loop().step(1, fail=error)
        except BaseException as raised:
            caught = raised
    """)
    assert toy("caught is error, caught.__context__, watch.is_on") == (True, None, on_error != "1 / 0")
    assert toy("[frame.name for frame in traceback.extract_tb(caught.__traceback__)][-2:]") == ["call", "step"]


def test_a_coroutine_function_stays_one_and_refuses_wrong_arguments_at_once(toy):
    toy("""
        from toy.loop import Loop
        @plugin.around("toy.loop:Loop.serve")
        def watch(loop, scope, *_, **__):
            seen.append((scope, (yield)))
    """)
    assert toy("inspect.iscoroutinefunction(Loop.serve)")
    assert toy("asyncio.run(Loop().serve(1)), asyncio.run(Loop().serve(scope=2, late=0, send=1))") == (8, 3)
    assert toy("seen") == [(1, 8), (2, 3)]
    assert "missing 1 required positional argument" in toy.raises("Loop().serve()")


@pytest.mark.parametrize("lost", ["before", "after"])
def test_an_engine_that_has_lost_a_hook_for_health_is_not_called_stalled(start_daemon, toy, lost):
    daemon = start_daemon("--stall-after", "100ms")
    steps = [
        "_ = plugin.after('toy.moved:Loop.step', for_health=True)(print)",
        "plugin.front_end('m', 'g').publish(running=1)",
    ]
    toy("; ".join(steps if lost == "before" else reversed(steps)))
    toy("witness = Meter('witness'); witness.publish(running=1)")
    wait_until(lambda: daemon.request("/readyz?model=witness").status == 503)
    assert daemon.request("/readyz?model=m").status == 200
    (engine,) = daemon.snapshot("model=m")["engines"]
    assert "the Toy plugin has lost its hook on Loop.step" in engine["not_judged_reason"]


def test_a_full_collection_is_one_pause_and_a_forked_childs_is_none(daemon, toy):
    toy("""
        gc.disable()
        plugin.front_end("m", "g")
        plugin.rank("m", "g", 0, 1)
        if os.fork() == 0:
            gc.collect()
            os._exit(0)
        os.wait()
        gc.collect()
    """)
    assert daemon.model()["pauses"]["gc"]["since_start"]["count"] == 1
    assert daemon.scrape()("infermeter_producer_exits_total") == 0


def test_a_collection_is_one_pause_for_each_model_of_a_process(daemon, toy):
    toy("""
        gc.disable()
        for model, group in (("m", "g"), ("m", "g-2"), ("other", "g")):
            plugin.front_end(model, group)
        gc.collect()
    """)
    counts = {each["model_name"]: each["pauses"]["gc"]["since_start"]["count"] for each in daemon.snapshot()["models"]}
    assert counts == {"m": 1, "other": 1}


def test_each_model_of_a_server_has_a_number_of_its_own(daemon, start_toy):
    def start(models, labels=""):
        python = start_toy({"INFERMETER_LABELS": labels})
        python(f"""
            group = server.start("toy")
            for model in {models}:
                plugin.front_end(model, group, server.claim_labels(model)).publish()
        """)
        assert python("os.environ['INFERMETER_LABELS']") == labels

    start(["a"])
    start(["a", "b"])
    start(["c", "b", "a"])
    start(["a"], "server_number=9")
    found = [each["model_name"] + each["labels"].get("server_number", "") for each in daemon.snapshot()["models"]]
    assert sorted(found) == ["a", "a2", "a3", "a9", "b", "b2", "c"]


def test_only_a_later_server_of_the_same_model_and_labels_gains_a_number(daemon, start_toy):
    def start(model, waiting, labels=""):
        python = start_toy({"INFERMETER_LABELS": labels})
        python(f"plugin.front_end({model!r}, server.start('toy', {model!r})).publish(waiting={waiting})")
        python(f"Gauge('toy_waiting', '', ['model_name']).labels({model!r}).set({waiting})")
        return python

    def queues():
        scrape = daemon.scrape()
        own, built_in = (
            {value: labels.get("server_number") for labels, value in scrape.find(name)}
            for name in ("toy_waiting", "infermeter_requests_waiting")
        )
        assert own == built_in
        return own

    first = start("m", 90)
    for model, waiting, labels in (("m", 0, ""), ("m", 3, ""), ("other", 4, ""), ("m", 5, "pod=b")):
        start(model, waiting, labels)
    assert queues() == {90: None, 0: "2", 3: "3", 4: None, 5: None}
    first.kill()
    start("m", 6)
    assert queues() == {6: None, 0: "2", 3: "3", 4: None, 5: None}


@pytest.mark.parametrize(
    ("words", "name"),
    [(["--port", "8001"], "toy-8001"), (["--port=81", "-x"], "toy-81"), (["--port-b=1"], "toy-pid-{}")],
)
def test_a_group_is_named_after_its_port(toy, words, name):
    name = name.format(toy("os.getpid()"))
    assert toy(f"sys.argv += {words}; [server.start('toy', 'm') for _ in range(2)]") == [name, f"{name}-2"]


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({}, (False, False)),
        ({"INFERMETER_PLUGINS": "0"}, (True, False)),
        ({"INFERMETER_SGLANG": "1"}, (True, False)),
        ({"INFERMETER_PLUGINS": "1"}, (True, True)),
        ({"INFERMETER_VLLM": '"on"'}, (True, True)),
    ],
)
def test_a_plugin_loads_with_its_engine_and_only_when_asked(start_interpreter, tmp_path, env, expected):
    """This vLLM has none of the modules that the plugin looks for, and must import all the same."""
    (tmp_path / "vllm").mkdir()
    (tmp_path / "vllm/__init__.py").write_text("")
    python = start_interpreter(env, path=(BUILD / "python", tmp_path))
    python(f"import site, sys; site.addpackage({str(REPOSITORY / 'client/python')!r}, 'infermeter.pth', None)")
    assert python("'infermeter._plugins.vllm' in sys.modules") is False
    assert python("import vllm; 'infermeter' in sys.modules, 'infermeter._plugins.vllm' in sys.modules") == expected


FORWARDING = """
    meter = Meter("m")
    {note}
    Counter("vllm:generation_tokens", "", ["engine", "model_name"]).labels("0", "m").inc({own})
    meter.publish(waiting=7)
    with meter.request(5) as request:
        request.output(3)
"""


def test_compat_gives_way_to_a_vllm_that_forwards_its_own_metrics(start_daemon, start_python, tmp_path):
    def figures():
        scrape = daemon.scrape()
        names = ("generation_tokens_total", "time_to_first_token_seconds_count", "num_requests_waiting")
        return [sum(value for _, value in scrape.find(f"vllm:{name}")) for name in names]

    flags = ("--compat", "vllm", "--state-dir", tmp_path)
    daemon, python = start_daemon(*flags), start_python()
    python(FORWARDING.format(note="meter._note_vllm_forwarder()", own=3))
    assert figures() == [3, 0, 0]
    daemon.stop()
    daemon = start_daemon(*flags)
    assert figures() == [3, 0, 0]
    assert python.finish() == 0
    assert figures() == [3, 0, 0]
    daemon.stop()
    daemon = start_daemon(*flags)
    assert figures() == [3, 0, 0]

    # The same server again, with the engine model alone.
    start_python()(FORWARDING.format(note="", own=0))
    assert figures() == [6, 1, 7]


def test_steps_in_flight_take_turns_and_one_with_no_result_is_let_go(daemon, python):
    python("""
        from infermeter._plugins.steps import Steps
        steps = Steps(Meter("m"))
        for key in (1, 2, 4, 8):
            steps.submit(key, (key, 1, 0, 0, 0, 0))
        for key in (1, 99, 4, 8):
            steps.finish(key)
        steps.submit(16, (16, 1, 0, 0, 0, 0))
        steps.submit(16, (32, 1, 0, 0, 0, 0))
        steps.finish(16)
    """)
    snapshot = daemon.snapshot()
    assert snapshot["models"][0]["steps"]["duration"]["since_start"]["count"] == 3
    assert not snapshot["engines"][0]["activity"]["in_step"]
    assert [row[-1]["prefill_tokens"] for row in trace(daemon) if row[2] == "step"] == [1, 8, 32]
