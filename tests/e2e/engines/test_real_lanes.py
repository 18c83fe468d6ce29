"""Each plugin's lanes and energy: the real engines on the CPU, with a stand-in for the second of two GPUs."""

from pathlib import Path

import pytest

from e2e.engines import test_real_transformers as transformers
from e2e.engines import test_real_vllm_hooks as vllm
from harness import wait_until
from harness.cuda import SPAN_SECONDS, SPANS, STAND_IN_TORCH
from harness.nvml import DOUBLES, NvmlScript, scrape_when

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture
def daemon(start_daemon, tmp_path):
    nvml = NvmlScript(tmp_path)
    nvml.write({"count": 2, "0.power": 0, "1.power": 300000})
    return start_daemon("--gpu-interval", "100ms", env=nvml.environment)


@pytest.fixture
def start(start_engine, engines):
    if not (DOUBLES / "libcuda.so.1").exists():
        pytest.skip("built without a CUDA Toolkit")

    def start(release, **env):
        folders = [PROGRAMS / "stand_in_gpu", PROGRAMS, *([engines / release] if release != "current" else [])]
        return start_engine(
            INFERMETER_PLUGINS="1",
            INFERMETER_LEVEL="lanes",
            OMP_NUM_THREADS="1",
            PYTHONPATH=":".join(map(str, folders)),
            STAND_IN_CUDA=str(STAND_IN_TORCH / "torch/cuda.py"),
            TORCH_DOUBLE_DRIVER=str(DOUBLES / "libcuda.so.1"),
            CUDA_DOUBLE_GPU="1",
            **env,
        )

    return start


def lanes(daemon):
    scrape = daemon.scrape()
    return [scrape(SPANS, lane=lane) or 0 for lane in ("prefill", "decode")]


def check(daemon, prefills, decodes):
    wait_until(lambda: lanes(daemon)[1] >= decodes)
    assert lanes(daemon) == [prefills, decodes]
    scrape = scrape_when(daemon, lambda scrape: scrape("infermeter_energy_per_token_joules"))
    assert scrape(SPAN_SECONDS) == pytest.approx(scrape(SPANS) / 1000)
    assert (scrape.find("infermeter_plugin_hooks_off"), scrape.ledger()[1:]) == ([], (0, 0))


@pytest.mark.parametrize(("release", "ranks"), [("current", 1), ("current", 2), ("older", 1)])
def test_vllm(daemon, start, release, ranks):
    python = start(release)
    python("from tiny_model import *; from vllm_server import Server")
    served = vllm.Served(daemon, python, f"engine_arguments(tensor_parallel_size={ranks})")
    # A request's service is known only from its first token, so a very short one may get no sample of energy.
    served.post("/v1/completions", vllm.completion([10] * 5, max_tokens=400))
    check(daemon, ranks, 399 * ranks)
    scrape_when(daemon, lambda scrape: scrape("infermeter_request_energy_joules_sum"))


def test_sglang(daemon, start):
    python = start("current")
    python("from sglang_server import *; server = Server(real_model(), skip_server_warmup=True)")
    wait_until(lambda: python("server.is_up()"), timeout=600)
    prefills, decodes = lanes(daemon)
    python("server.post('/v1/completions', model='m', prompt='1, 2, 3,', max_tokens=6, ignore_eos=True)")
    steps = daemon.scrape()("infermeter_step_duration_seconds_count")
    check(daemon, prefills + 1, max(decodes + 5, steps - prefills - 1))


@pytest.mark.parametrize("release", ["current", "newer"])
@pytest.mark.parametrize("flags", [[], transformers.BATCHING], ids=["sequential", "batching"])
def test_transformers(daemon, start, engines, tmp_path, release, flags):
    python = start(release, HF_HUB_DISABLE_UPDATE_CHECK="1")
    server = transformers.Server(python, tmp_path / "server.log", 8000, [str(engines / "model"), *flags], "stock", {})
    server.ask("text", transformers.COUNTING, 6)
    check(daemon, 1, 5)
