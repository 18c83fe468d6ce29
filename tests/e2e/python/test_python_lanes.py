"""Lanes that the GPU times, and the kernel tracer in a Python process: on the stand-ins for PyTorch and CUDA."""

import pytest

from harness import BUILD
from harness.cuda import (
    ALWAYS_TRACING,
    CUDA_DRIVER,
    CUPTI_LIBRARY,
    LAUNCHES,
    SPAN_SECONDS,
    SPANS,
    STAND_IN_TORCH,
    UP,
    losses,
    set_level,
)
from harness.manual import snippets
from harness.nvml import DOUBLES, NvmlScript, scrape_when

INJECTED = {"CUDA_INJECTION64_PATH": str(CUPTI_LIBRARY), **ALWAYS_TRACING}


@pytest.fixture
def start_torch(start_python):
    if not CUDA_DRIVER.exists():
        pytest.skip("built without a CUDA Toolkit")

    def start(level="lanes", prelude="torch.cuda.set_device(0)", **settings):
        settings = {"LD_LIBRARY_PATH": str(DOUBLES), "INFERMETER_LEVEL": level, **settings}
        python = start_python(settings, path=(BUILD / "python", STAND_IN_TORCH))
        python(f"import os, threading, torch; from torch import cuda; m = Meter('m'); MS = 10**6; {prelude}")
        return python

    return start


def spans(daemon):
    scrape = daemon.scrape()
    found = scrape.find(SPANS)
    return {
        labels["lane"]: (count, round(scrape(SPAN_SECONDS, **labels) * 1000, 3)) for labels, count in found if count
    }


def test_a_lane_has_the_gpus_time_and_is_recorded_only_once_the_gpu_has_finished(daemon, start_torch):
    python = start_torch()
    python("""
        side = cuda.Stream()
        with m.lane("prefill", stream=cuda.current_stream()):
            cuda._sleep(8 * MS)
            with cuda.stream(side), m.lane("decode", side):
                cuda._sleep(2 * MS)
        m.collect_lanes()
    """)
    assert spans(daemon) == {}
    python("cuda.synchronize()\nwith m.lane('next', 0): pass")
    assert (spans(daemon), losses(daemon.scrape())) == ({"prefill": (1, 8), "decode": (1, 2)}, {})


@pytest.mark.parametrize("source", [found for found in snippets("python") if "import torch" in found.values[0]])
def test_the_manuals_snippet(daemon, start_torch, source):
    python = start_torch()
    python(source)
    python("""
        graph = cuda.CUDAGraph()
        with cuda.graph(graph):
            cuda._sleep(MS)
        step(graph)
        cuda.synchronize()
        meter.close()
    """)
    assert spans(daemon) == {"decode": (1, 1)}


def test_every_form_of_stream_and_a_function_is_asked_at_each_begin(daemon, start_torch):
    python = start_torch()
    python("""
        side = cuda.Stream()
        standard = type("Standard", (), {"__cuda_stream__": lambda _: (0, side.cuda_stream)})()

        @m.lane("decorated", stream=cuda.current_stream)
        def work():
            cuda._sleep(MS)

        work()
        with cuda.stream(side), m.lane("address", side.cuda_stream), m.lane("standard", standard):
            work()
        cuda.synchronize()
        m.close()
    """)
    assert spans(daemon) == {"decorated": (2, 2), "address": (1, 1), "standard": (1, 1)}


@pytest.mark.parametrize("stream", ["'cuda:0'", "-1", "True", "1.0", "object()"])
def test_what_is_no_stream_is_refused_at_any_level(python, stream):
    assert python.raises(f"Meter('m').lane('decode', {stream})").startswith("TypeError: a stream must be")


def test_with_no_stream_the_host_times_it_and_with_no_driver_it_is_counted(daemon, start_python):
    python = start_python({"INFERMETER_LEVEL": "lanes"})
    python("m = Meter('m')\nwith m.lane('host', stream=None), m.lane('gpu', 0): pass")
    assert (set(spans(daemon)), losses(daemon.scrape())) == ({"host"}, {"gpu_call_failed": 1})
    assert python("m.use_gpu(), 'libcuda' in open('/proc/self/maps').read()") == (False, False)


def test_below_level_lanes_cuda_is_left_alone(daemon, start_torch, channel):
    python = start_torch("basic", prelude="")
    python("lane = m.lane('decode', lambda: 1 / 0)\nwith lane: pass")
    python("lane = m.lane('decode', cuda.current_stream); _ = lane.__enter__()")
    set_level(channel, "lanes")
    python("lane.__exit__()")
    assert (spans(daemon), losses(daemon.scrape()), python("cuda.is_initialized()")) == ({}, {}, False)


def test_a_thread_with_no_context_yet_loses_one_lane_and_threads_share_the_events(daemon, start_torch):
    python = start_torch()
    python("""
        def serve():
            for _ in range(2):
                with m.lane("decode", cuda.current_stream):
                    cuda._sleep(MS)

        for _ in range(40):  # the stand-in has events for 16 timers
            thread = threading.Thread(target=serve)
            thread.start()
            thread.join()
        cuda.synchronize()
    """)
    assert python.finish() == 0
    assert (spans(daemon), losses(daemon.scrape())) == ({"decode": (40, 40)}, {"gpu_call_failed": 40})


def test_one_lane_may_be_open_twice_and_on_two_threads(daemon, start_torch):
    python = start_torch()
    python("""
        lane = m.lane("decode", cuda.current_stream)

        def other():
            cuda.set_device(0)
            with lane:
                cuda._sleep(MS)

        with lane, lane:
            thread = threading.Thread(target=other)
            thread.start()
            thread.join()
        cuda.synchronize()
        m.collect_lanes()
    """)
    assert (spans(daemon), losses(daemon.scrape())) == ({"decode": (3, 3)}, {})


def test_a_graph_is_timed_at_its_replay_and_its_capture_is_not_spoiled(daemon, start_torch):
    python = start_torch()
    python("""
        lane, graph = m.lane("decode", cuda.current_stream), cuda.CUDAGraph()
        with lane:
            cuda._sleep(MS)
        with cuda.graph(graph), lane:
            cuda._sleep(3 * MS)
        with lane:
            graph.replay()
        cuda.synchronize()
        m.collect_lanes()
    """)
    assert (spans(daemon), losses(daemon.scrape())) == ({"decode": (2, 4)}, {"gpu_capturing": 1})


def test_an_exception_passes_and_a_forked_child_makes_no_cuda_call(daemon, start_torch):
    python = start_torch()
    assert python.raises("with m.lane('decode', 0): cuda._sleep(MS); 1 / 0").startswith("ZeroDivisionError")
    status = python("""
        with m.lane("decode", 0):
            child = os.fork()
        if not child:
            with m.lane("decode", 0):
                m.close()
            os._exit(0)
        cuda.synchronize()
        m.collect_lanes()
        os.waitpid(child, 0)[1]
    """)
    assert (status, spans(daemon)) == (0, {"decode": (2, 1)})


PLUGIN = "from infermeter._plugins import lanes, server"


@pytest.mark.parametrize("naming", ["assert m.use_gpu()", f"{PLUGIN}; _ = lanes.Lanes(m)"])
def test_a_meter_that_names_its_gpu_gets_that_ones_energy_for_each_token(start_daemon, start_torch, tmp_path, naming):
    nvml = NvmlScript(tmp_path)
    nvml.write({"count": 2, "0.power": 0, "1.power": 300000})
    daemon = start_daemon("--gpu-interval", "100ms", env=nvml.environment)
    python = start_torch("basic", prelude=f"cuda.set_device(1); {naming}")

    def generate_and_look(scrape):
        python("m.tokens(1)")
        return scrape("infermeter_energy_per_token_joules")

    assert scrape_when(daemon, generate_and_look)("infermeter_model_energy_joules_total") > 0


def test_a_plugin_leaves_alone_an_engine_that_has_not_started_cuda(start_torch):
    python = start_torch(prelude=PLUGIN)
    assert python("lanes.cuda() is None, cuda.is_initialized()") == (True, False)


@pytest.mark.parametrize("is_server", [False, True])
def test_the_injected_tracer_moves_to_the_meter_and_takes_its_lanes(daemon, start_torch, is_server):
    prelude = f"{PLUGIN}; server.start('toy'); cuda.set_device(0)" if is_server else "cuda.set_device(0)"
    python = start_torch("kernel", prelude=prelude, **INJECTED)
    assert daemon.scrape()("infermeter_producers") == (1 if is_server else 2)
    python("m.use_gpu()")
    assert scrape_when(daemon, lambda scrape: scrape(UP, model_name="m") == 1)("infermeter_producers") == 1
    python("""
        with m.lane("decode", cuda.current_stream):
            for _ in range(5):
                cuda._sleep(MS)
        cuda.synchronize()
        m.close()
    """)
    assert (daemon.scrape()(LAUNCHES, model_name="m", lane="decode"), python.finish()) == (5, 0)


def test_the_tracer_serves_one_meter_at_a_time_and_keeps_a_lane_that_nests(daemon, start_torch):
    python = start_torch("kernel", **INJECTED)
    python("""
        def launch(meter, count):
            with meter.lane("decode", cuda.current_stream):
                with meter.lane("decode", cuda.current_stream):
                    pass
                for _ in range(count):
                    cuda._sleep(MS)
            cuda.synchronize()

        m.use_gpu()
    """)
    scrape_when(daemon, lambda scrape: scrape(UP, model_name="m") == 1)
    python("launch(m, 5); launch(Meter('beside'), 3); m.close(); later = Meter('later'); later.use_gpu()")
    scrape_when(daemon, lambda scrape: scrape(UP, model_name="later") == 1)
    python("launch(later, 2); later.close()")
    counted = {(labels["model_name"], labels["lane"]): count for labels, count in daemon.scrape().find(LAUNCHES)}
    assert counted == {("m", "decode"): 5, ("m", "(none)"): 3, ("later", "decode"): 2}
    assert len(daemon.wait_for_log("traces kernels for one model")) == 1


def test_leaving_a_lane_gives_launches_back_to_the_innermost_that_is_open(daemon, start_torch):
    python = start_torch("kernel", **INJECTED)
    python("m.use_gpu()")
    scrape_when(daemon, lambda scrape: scrape(UP, model_name="m") == 1)
    python("""
        # A lane that is open already takes a second timer, and the next lane is the first timer's again.
        with m.lane("decode", 0), m.lane("decode", 0), m.lane("sample", 0):
            with m.lane("top_k", 0):
                pass
            cuda._sleep(MS)
        cuda.synchronize()
        m.close()
    """)
    assert [(labels["lane"], count) for labels, count in daemon.scrape().find(LAUNCHES)] == [("sample", 1)]
