"""How the end of a program is counted."""

import subprocess

import pytest

from e2e.python.interpreter import PYTHON, sanitizer_settings
from harness import BUILD
from harness.common import environment

# It has work, so a death leaves a dump. Its handler was registered first, and so runs last.
BUSY = """
import atexit, code, ctypes, multiprocessing, os, signal, sys
atexit.register(lambda: (counter.inc(), meter.tokens(1)))
import infermeter
counter, meter = infermeter.Counter('c', ''), infermeter.Meter('m')
meter.publish(running=1)
infermeter.Meter('dropped')
"""


@pytest.fixture
def run(start_daemon, channel, tmp_path):
    """Runs a program, and returns the scrape afterwards, the exits, and whether there is a dump."""

    def run(source, arguments=("program.py",)):
        daemon = start_daemon("--dump-dir", tmp_path / "dumps")
        (tmp_path / "program.py").write_text(source)
        env = environment(channel, {**sanitizer_settings(), "PYTHONPATH": str(BUILD / "python")})
        subprocess.run([PYTHON, *arguments], env=env, cwd=tmp_path, stdin=subprocess.DEVNULL, check=False)
        scrape = daemon.scrape()
        daemon.stop()
        exits = {labels["how"]: count for labels, count in scrape.find("infermeter_producer_exits_total") if count}
        return scrape, exits, any(tmp_path.glob("dumps/*"))

    return run


@pytest.mark.parametrize(
    "ending",
    [
        "pass",
        "sys.exit(1)",
        "sys.exit('a message')",
        "code.InteractiveInterpreter().runsource('1 / 0')",
        "os.wait() if os.fork() else (atexit._clear(), sys.exit())",
    ],
)
def test_a_normal_end_closes_every_handle_after_the_last_record(run, ending):
    scrape, exits, has_dump = run(BUSY + ending)
    assert (exits, has_dump) == ({"closed": 3}, False)
    assert (scrape("c_total"), scrape("infermeter_generated_tokens_total")) == (1, 1)


@pytest.mark.parametrize(
    "ending",
    [
        "1 / 0",
        "sys.excepthook = lambda *_: sys.exit(); 1 / 0",
        "signal.raise_signal(signal.SIGTERM)",
        "os._exit(0)",
        "ctypes.CDLL(None).exit(0)",
    ],
)
def test_any_other_end_is_a_death(run, ending):
    assert run(BUSY + ending)[1:] == ({"died": 3}, True)


@pytest.mark.parametrize(
    ("arguments", "how"),
    [(["-m", "program"], "died"), (["-c", "import program"], "died"), (["-i", "program.py"], "closed")],
)
def test_an_exception_is_a_death_unless_a_prompt_outlives_it(run, arguments, how):
    assert run(BUSY + "1 / 0", arguments)[1] == {how: 3}


@pytest.mark.parametrize(("ending", "how"), [("pass", "closed"), ("1 / 0", "died")])
def test_a_spawned_worker_that_raises_has_died(run, ending, how):
    source = f"""if True:
        import infermeter, multiprocessing
        def work():
            infermeter.Meter('m'); {ending}
        if __name__ == '__main__':
            multiprocessing.get_context('spawn').Process(target=work).start()
    """
    assert run(source)[1] == {how: 1}


@pytest.mark.parametrize(
    ("ending", "outcome"),
    [
        ("work(1)", "cancelled"),
        ("work(0)", "abandoned"),
        ("kept = infermeter.Meter('m').request()", "abandoned"),
        ("kept = infermeter.Meter('m').request(); 1 / 0", "abandoned"),
        ("get_context('spawn').Process(target=work, args=[1]).start()", "cancelled"),
        ("get_context('spawn').Process(target=work, args=[0]).start()", "abandoned"),
        ("get_context('fork').Process(target=work, args=[0]).start()", "abandoned"),
    ],
)
def test_a_request_that_goes_down_with_its_process_is_abandoned(run, ending, outcome):
    source = f"""if True:
        import infermeter
        from multiprocessing import get_context
        def work(divisor):
            request = infermeter.Meter('m').request()
            1 / divisor
        if __name__ == '__main__':
            {ending}
    """
    counts = run(source)[0].find("infermeter_requests_total")
    assert {labels["outcome"]: count for labels, count in counts if count} == {outcome: 1}
