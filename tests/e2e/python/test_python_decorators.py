"""Timers, phases and the rest as decorators of generators."""

import pytest

# Each decorator, and the sample that adds up its seconds.
TIMERS = {
    "Summary('s', '').time()": "s_sum",
    "Histogram('h', '').time()": "h_sum",
    "Gauge('g', '').time()": "g",
    "m.phase('p')": "infermeter_phase_duration_seconds_sum",
    "m.lane('l')": "infermeter_gpu_lane_duration_seconds_sum",
    "m.pause('p')": "infermeter_pause_duration_seconds_sum",
    "m.step()": "infermeter_step_duration_seconds_sum",
}

SCOPED = """
import asyncio, gc, inspect, time, types
m, busy, failures, runs = Meter('m'), Gauge('busy', ''), Counter('failures', ''), Summary('runs', '')
def scoped(function):
    for decorator in (m.phase('p'), busy.track_inprogress(), failures.count_exceptions(KeyError), runs.time()):
        function = decorator(function)
    return function
log = []
"""


@pytest.fixture
def python(python):
    python(SCOPED)
    return python


def counts(daemon):
    """In progress, failed, and run."""
    scrape = daemon.scrape()
    assert scrape("runs_count") == (scrape("infermeter_phase_duration_seconds_count") or 0)
    return [scrape(name) for name in ("busy", "failures_total", "runs_count")]


@pytest.mark.parametrize("kind", ["generator", "async generator"])
def test_every_timer_covers_a_generator_from_its_first_item_to_its_end(daemon, python, kind):
    is_async = kind != "generator"
    decorators = "\n".join(f"        @{timer}" for timer in TIMERS).lstrip()
    whole = python(f"""
        {decorators}
        {"async " * is_async}def stream():
            for item in range(5):
                time.sleep(0.1)
                yield item
        async def drain():
            return [item {"async " * is_async}for item in unstarted]
        assert inspect.{"isasyncgenfunction" if is_async else "isgeneratorfunction"}(stream)
        unstarted = stream()
        begin = time.monotonic()
        assert asyncio.run(drain()) == [0, 1, 2, 3, 4]
        time.monotonic() - begin
    """)
    scrape = daemon.scrape()
    for sample in TIMERS.values():
        assert 0.5 <= scrape(sample) <= whole, sample


def test_a_generator_gets_what_is_sent_and_thrown_and_returns_its_value(daemon, python):
    python("""
        @scoped
        def echo(first):
            try:
                sent = yield first
                try:
                    yield sent
                except ValueError as error:
                    yield str(error)
                return 'result'
            finally:
                log.append('closed')
        generator = echo(first='a')
    """)
    assert counts(daemon) == [0, 0, 0]
    assert python("next(generator), generator.send('b'), generator.throw(ValueError('c'))") == ("a", "b", "c")
    assert counts(daemon) == [1, 0, 0]
    assert python.raises("next(generator)") == "StopIteration: result"
    assert python.raises("generator = echo(1); next(generator); generator.throw(KeyError(2))") == "KeyError: 2"
    python("generator = echo(1); next(generator); generator.close()")
    assert (python("log"), counts(daemon)) == (["closed"] * 3, [0, 1, 3])


ASYNC_ECHO = """
@scoped
async def echo(first):
    try:
        sent = yield first
        try:
            yield sent
        except ValueError as error:
            yield str(error)
        await asyncio.Event().wait()
    finally:
        await asyncio.sleep(0)
        log.append('closed')
"""


def test_an_async_generator_gets_what_is_sent_and_thrown(daemon, python):
    python(ASYNC_ECHO)
    python("""
        async def main():
            cancelled, thrown, closed = echo('a'), echo(1), echo(1)
            log.append([await anext(cancelled), await cancelled.asend('b'), await cancelled.athrow(ValueError('c'))])
            try:
                await asyncio.wait_for(anext(cancelled), 0.01)
            except asyncio.TimeoutError:
                log.append('timeout')
            await anext(thrown)
            try:
                await thrown.athrow(KeyError())
            except KeyError:
                log.append('raised')
            await anext(closed)
            await closed.aclose()
        asyncio.run(main())
    """)
    assert python("log") == [["a", "b", "c"], "closed", "timeout", "closed", "raised", "closed"]
    assert counts(daemon) == [0, 1, 3]


@pytest.mark.parametrize("leaving", ["pass", "kept.append(kept); kept = None; gc.collect(); await closed()"])
def test_the_loop_closes_a_forgotten_async_generator_once(daemon, python, leaving):
    python(ASYNC_ECHO)
    python(f"""
        async def closed():
            while not log:
                await asyncio.sleep(0)
        async def main():
            global kept
            asyncio.get_running_loop().set_exception_handler(lambda loop, context: log.append(context['message']))
            kept = [echo(1)]
            await anext(kept[0])
            {leaving}
        asyncio.run(main())
    """)
    assert (python("log"), counts(daemon)) == (["closed"], [0, 0, 1])


def test_a_generator_based_coroutine_can_still_be_awaited(daemon, python):
    result = python("""
        @scoped
        @types.coroutine
        def give_way():
            yield
            return 7
        async def main():
            return await give_way()
        asyncio.run(main())
    """)
    assert (result, counts(daemon)) == (7, [0, 0, 1])


def test_a_decorated_method_keeps_its_signature(python):
    python("""
        class Engine:
            @scoped
            def generate(self, prompt, limit=16, *, seed=None):
                'Its text.'
                yield prompt
    """)
    assert python("inspect.getfullargspec(Engine.generate)[:5]") == (
        ["self", "prompt", "limit"],
        None,
        None,
        (16,),
        ["seed"],
    )
    assert python("str(inspect.signature(Engine().generate))") == "(prompt, limit=16, *, seed=None)"
    assert python("Engine.generate.__qualname__, Engine.generate.__doc__") == ("Engine.generate", "Its text.")
