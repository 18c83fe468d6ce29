import pytest

from harness.cuda import ALWAYS_TRACING, CUDA_DRIVER, UP, CudaProducer
from harness.nvml import DOUBLES, NvmlScript, is_installed, scrape_when
from harness.tool import Tool


@pytest.fixture
def toolkit():
    if not CUDA_DRIVER.exists():
        pytest.skip("built without a CUDA Toolkit")


@pytest.fixture
def no_gpu():
    if is_installed("libcuda.so.1"):
        pytest.skip("this machine has a real CUDA driver")


@pytest.fixture
def calls(tmp_path):
    """Gives the stand-in CUPTI's calls so far, as (pid, time, name)."""

    def read():
        lines = read.path.read_text().split("\n")[:-1] if read.path.exists() else []
        return [(int(pid), float(at), name) for pid, at, name in map(str.split, lines)]

    read.path = tmp_path / "cupti-calls"
    return read


@pytest.fixture
def start(toolkit, channel, cleanup, calls):
    def start(level, **settings):
        stand_ins = {"LD_LIBRARY_PATH": str(DOUBLES), "CUPTI_DOUBLE_CALLS": str(calls.path)}
        producer = CudaProducer(channel, "m", {**stand_ins, **ALWAYS_TRACING, "INFERMETER_LEVEL": level, **settings})

        def finish():
            assert producer.finish() == 0

        cleanup.callback(finish)
        return producer

    return start


@pytest.fixture
def start_tracing(daemon, start):
    def start_tracing(**settings):
        producer = start("kernel", **settings)
        scrape_when(daemon, lambda scrape: scrape(UP) == 1)
        return producer

    return start_tracing


@pytest.fixture
def nvml(tmp_path):
    return NvmlScript(tmp_path)


@pytest.fixture
def start_reading(start_daemon, nvml):
    """Starts a daemon on the stand-in NVML, with this script."""

    def start_reading(script, *flags, interval="100ms", **options):
        nvml.write(script)
        return start_daemon("--gpu-interval", interval, *flags, env=nvml.environment, **options)

    return start_reading


@pytest.fixture
def tool(channel, tmp_path):
    return Tool(channel, tmp_path)
