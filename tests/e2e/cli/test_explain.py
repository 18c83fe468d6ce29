"""infermeter explain, against a real daemon."""

import json
import os
import re
import subprocess

import pytest

from e2e.cli.groups import TIMEOUT, wait_for_health
from e2e.cli.incidents import Engine
from e2e.cli.test_top import HOSTILE, SPELLED, columns
from e2e.cli.test_top_engines import expect
from e2e.compat.test_released_daemon import start_released  # noqa: F401
from harness import BUILD
from harness.tool import Terminal, tool_environment

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
CONTROLS = "[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]"


@pytest.fixture
def daemon(start_daemon):
    return start_daemon("--stall-after", "1h")


@pytest.fixture
def start_engine(daemon, start_producer):
    def start(model="m", seconds_ago=20, **options):
        engine = Engine(daemon, start_producer(model, **options), seconds_ago)
        engine.warm_up()
        return engine

    return start


@pytest.fixture
def engine(start_engine):
    return start_engine()


def test_the_story_of_a_request_behind_a_long_prompt(tool, engine):
    engine.long_prompt("chatcmpl-7", "chatcmpl-9")
    story = tool("explain", "chatcmpl-7")
    expect(
        story,
        r"^Request chatcmpl-7 completed in 820 ms\.\nIt lost 300 ms \(37%\) to other requests' prompts\. "
        r"The largest came from request chatcmpl-9 and had 7,500 tokens\.\n\n█{44}░{26}▓{2}\n",
        r"\n█ own decode +500 ms +61%  its output, as if alone\n"
        r"░ others' prefill +300 ms +37%  other requests' prompts\n"
        r"▓ own prefill +20.0 ms +2.4%  its prompt, as if alone\n\n",
        r"\nIt came to m at \d\d:\d\d:\d\d.* with a prompt of 500 tokens\.",
        r"The first of its 51 output tokens came after 20.0 ms, and the longest gap was 310 ms\.\n"
        r"try: Send long prompts",
    )
    untroubled = tool("explain", "warm-9")
    assert "No one thing held it up much: 100% of the time was its own work." in untroubled
    assert "try:" not in untroubled


@pytest.mark.parametrize(("free_blocks", "words"), [(0, "short of KV cache"), (90, "short of room in the batch")])
def test_what_the_queue_was_short_of(tool, engine, free_blocks, words):
    engine.queued("late", free_blocks)
    expect(tool("explain", "late"), rf"It lost 400 ms \(80%\) waiting in the queue\..* {words}")
    expect(tool("explain"), rf"1\. queue .*\n.*{words}")


def test_a_trace_id_tells_each_of_its_requests_and_a_reference_tells_one(tool, engine):
    engine.serve("brief", traceparent=f"00-{TRACE}-00f067aa0ba902b7-01")
    engine.serve(None, steps=20, outcome=TIMEOUT, traceparent=f"00-{TRACE}-00f067aa0ba902b8-01")
    stories = tool("explain", TRACE)
    assert stories.startswith("2 requests match.")
    (unnamed, ending), named = re.findall(r"^Request (\S+) (.*)", stories, re.M)
    assert (ending, named) == ("timed out after 220 ms.", ("brief", "completed in 120 ms."))
    assert tool("explain", unnamed).startswith(f"Request {unnamed} timed out after 220 ms.")


def test_an_unknown_id_says_how_far_back_the_daemon_remembers(tool, engine):
    expect(tool("explain", "warm", status=1), r"^infermeter: no request has the id warm\. The daemon remembers .*\n$")
    assert "no request of model other has the id warm-1." in tool("explain", "warm-1", "--model", "other", status=1)
    assert "the ID is empty" in tool("explain", "", status=2)
    for odd in ("x" * 1000, os.fsdecode(b"\xff\xc3"), "@", "@999999999999999999999"):
        assert "The daemon remembers" in tool("explain", odd, status=1)
    assert "HTTP status 414" in tool("explain", "x" * 100_000, status=1)


def test_an_id_that_the_daemon_keeps_in_another_form_is_found_as_the_client_has_it(tool, engine):
    for name in ("resp_secret", "long-" + "é" * 100):
        engine.serve(name)
        assert "completed in 120 ms" in tool("explain", name)


@pytest.mark.parametrize(
    "name", [HOSTILE + "\x7f", "a b&limit=0#c+d%41?/", "$(touch x)'; touch x; '\\", "--json", "@1", "解码", "plain-1"]
)
def test_any_id_is_found_stays_text_and_gives_an_example_that_can_be_pasted(tool, engine, channel, tmp_path, name):
    engine.long_prompt(name, HOSTILE)
    story, ranking = tool("explain", "--", name), tool("explain")
    as_json = tool("explain", "--json", "--", name)
    assert "completed in 820 ms" in story and SPELLED in story and SPELLED in ranking
    assert not re.search(CONTROLS, story + ranking + as_json + tool("explain", "--json"))
    assert json.loads(as_json)["requests"][0]["id"] == name
    (command,) = re.findall(r"see: (.*)", ranking)
    assert command.endswith(" plain-1") == (name == "plain-1")
    path = {"PATH": f"{BUILD}:{os.environ['PATH']}", "INFERMETER_CHANNEL": "unused"}
    pasted = subprocess.check_output(command, shell=True, cwd=tmp_path, env=tool_environment(channel, tmp_path, path))
    assert b"completed in 820 ms" in pasted and not (tmp_path / "x").exists()


def test_causes_are_ranked_by_their_cost(tool, engine, channel):
    engine.long_prompt("chatcmpl-7", "chatcmpl-9")
    engine.paused("less", ms=500)
    engine.paused("most")
    expect(
        tool("explain"),
        r"\nm\n14 requests took \d+ ms on average",
        r"\n1\. pause +\d+% of the time ━.*\n +The average request lost 98.6 ms while the engine was paused\. "
        r"This was the main delay for 2 of 14 requests, which lost up to 880 ms\. "
        r"The main culprit was the pause `gc`\.\n +try: .*garbage.*\n"
        rf" +see: infermeter explain --channel {channel} most\n"
        r"\n2\. others' prefill .*\n +The average request lost 2\d\.\d ms .*, which lost 300 ms\. "
        r".* request chatcmpl-9\.\n +try: .*\n +see: .* chatcmpl-7\n$",
    )


def test_a_cause_that_was_always_second_to_another(tool, engine):
    engine.begin(0, "both")
    engine.pause("gc", 900)
    engine.step(prefill=[0])
    engine.begin(1, "long", prompt=7500)
    engine.step(prefill=[1], decode=[0])
    engine.end(1)
    engine.end(0)
    expect(tool("explain"), r"\n2\. .*\n +The average request lost .*\. No request had this as its main delay\.")


def test_json_has_the_daemons_figures_and_the_words(tool, daemon, engine):
    engine.paused("r")
    (request,) = json.loads(tool("explain", "r", "--json"))["requests"]
    assert "It lost 880 ms (88%)" in request.pop("story") and "garbage" in request.pop("advice")
    assert [request] == json.loads(daemon.get("/requests?id=r"))["requests"]
    (model,) = json.loads(tool("explain", "--json"))["models"]
    cause = model["causes"][0]
    assert (model["model_name"], model["requests"], model["problems"], model["slowdowns"]) == ("m", 11, [], [])
    assert (cause["cause"], cause["seconds"], cause["example"]["id"]) == ("pause", pytest.approx(0.88), "r")
    assert "`gc`" in cause["evidence"] and "garbage" in cause["advice"]
    answer, _, error = tool("explain", "absent", "--json", status=1).partition("infermeter: ")
    assert json.loads(answer)["requests"] == [] and error.startswith("no request has")


def examples_by_model(tool):
    return {
        model["model_name"]: [cause["example"]["id"] for cause in model["causes"] if cause["example"]]
        for model in json.loads(tool("explain", "--json"))["models"]
    }


def test_models_are_kept_apart_by_name_and_replicas_count_together(tool, start_engine):
    start_engine("llama").paused("a")
    start_engine("llama-2").long_prompt("b", "c")
    start_engine("llama", env={"INFERMETER_LABELS": "replica=2"}).queued("d", 0)
    assert examples_by_model(tool) == {"llama": ["a", "d"], "llama-2": ["b"]}
    only = tool("explain", "--model", "llama-2")
    assert "1. others' prefill" in only and "pause" not in only
    assert "the daemon has no model lama" in tool("explain", "--model", "lama", status=1)


def test_a_model_with_no_name_counts_its_own_requests_alone(tool, start_engine):
    start_engine(None).paused("a")
    start_engine("llama").long_prompt("b", "c")
    assert examples_by_model(tool) == {None: ["a"], "llama": ["b"]}
    assert "every model" not in tool("explain")


def test_it_says_when_there_are_no_requests_and_when_nothing_is_wrong(tool, daemon, start_producer):
    assert tool("explain").startswith("No requests have been recorded.")
    assert json.loads(tool("explain", "--json"))["models"] == []
    engine = Engine(daemon, start_producer("m"))
    engine.producer.tokens(1)
    assert "No requests have ended" in tool("explain")
    engine.warm_up()
    expect(tool("explain"), r"10 requests took 155 ms on average, and 100% of that .* Nothing held them up much\.\n$")


def test_last_leaves_out_what_is_older(tool, start_engine):
    engine = start_engine(seconds_ago=200)
    engine.paused("old")
    engine.skip_to(seconds_ago=1)
    engine.serve("new")
    assert "1. pause" in tool("explain")
    assert "1 request took 120 ms" in tool("explain", "--last", "2m")


def test_an_open_request_and_its_stall(tool, start_daemon, producer):
    daemon = start_daemon("--stall-after", "200ms")
    Engine(daemon, producer, seconds_ago=0).begin(0, "stuck")
    producer.publish(1, 0)
    wait_for_health(daemon, "stalled")
    expect(tool("explain", "stuck"), r"^Request stuck is still open after", "Stalled: ")
    expect(tool("explain"), r"\nStalled: .*\nNo requests have ended.* One is still open")


def test_narrow_pages_and_other_locales(tool, engine):
    engine.long_prompt("a", "b")
    for words in (["a"], []):
        assert tool("explain", *words, env={"LC_ALL": "C"}).isascii()
        for width in (1, 12, 32, 60):
            lines = tool("explain", *words, env={"COLUMNS": str(width)}).splitlines()
            # A command is never broken, and nor is a word or a time.
            breakable = [line for line in lines if re.search(r"\S (?!m?s\b)", line) and "see: " not in line]
            assert max(map(columns, breakable), default=0) <= width


def test_a_time_is_not_parted_from_its_unit(tool, engine):
    engine.long_prompt("a", "b")
    for width in range(20, 50):
        assert not re.search(r"^ *ms\b", tool("explain", "a", env={"COLUMNS": str(width)}), re.M)


def test_a_terminal_shows_a_hostile_id_and_does_not_obey_it(engine, channel, tmp_path, cleanup):
    engine.long_prompt("victim", HOSTILE)
    terminal = Terminal(channel, tmp_path, 200, 40)
    cleanup.callback(terminal.close)
    title = terminal.tmux("display", "-p", "#{pane_title}")
    terminal.run("explain", "victim")
    screen = terminal.wait_for("try: ")
    assert "Request victim completed" in screen and SPELLED in screen
    assert terminal.tmux("display", "-p", "#{pane_title}") == title


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_colour_unless_it_is_refused(engine, channel, tmp_path, cleanup, no_color):
    engine.paused("r")
    terminal = Terminal(channel, tmp_path, 60, 30, env={"NO_COLOR": no_color})
    cleanup.callback(terminal.close)
    terminal.run("explain", "r")
    screen = terminal.wait_for("Python).", "-e")
    assert ("\x1b[" in screen) == (not no_color)
    assert "\n     " in screen.partition("try:")[2]


def test_the_example_reaches_the_same_daemon_and_shows_no_password(tool, start_daemon, producer, tmp_path):
    (tmp_path / "my token").write_text("0123456789abcdef0123456789abcdef")
    (tmp_path / "my token").chmod(0o600)
    daemon = start_daemon("--token-file", tmp_path / "my token")
    daemon.catch_up = lambda: None
    Engine(daemon, producer).paused("r")
    assert "needs a token" in tool("explain", "r", status=1)
    ranking = tool("explain", "--url", f"http://me:secret@127.0.0.1:{daemon.port}/requests", "--token-file", "my token")
    assert f"see: infermeter explain --url {daemon.url} --token-file 'my token' r\n" in ranking


def test_with_no_daemon_or_an_old_one(tool, start_released):  # noqa: F811
    assert "does not answer" in tool("explain", status=1)
    assert "does not serve /requests: upgrade infermeterd" in tool("explain", "--url", start_released().url, status=1)
