"""As in PyTorch, a thread has no context until its first real work. A cycle is a nanosecond."""

import contextlib
import ctypes
import os
import threading
import uuid
from ctypes import byref, c_void_p
from types import SimpleNamespace

_driver = ctypes.CDLL(os.environ.get("TORCH_DOUBLE_DRIVER", "libcuda.so.1"))


class _State(threading.local):
    device = 0
    stream = SimpleNamespace(cuda_stream=0)


_state = _State()
_started = False


def _call(name, *arguments):
    if status := getattr(_driver, name)(*arguments):
        raise RuntimeError(f"{name}: CUDA error {status}")


def _make(name, *arguments):
    made = c_void_p()
    _call(name, byref(made), *arguments)
    return made


def init():
    global _started
    _call("cuInit", 0)
    _started = True


def _bind():
    init()
    _call("cuCtxSetCurrent", _make("cuDevicePrimaryCtxRetain", _state.device))


def is_available():
    return True


def is_initialized():
    return _started


def set_device(device):
    _state.device = device
    _bind()


def current_device():
    return _state.device


def get_device_properties(device):
    raw = ctypes.create_string_buffer(16)
    _call("cuDeviceGetUuid_v2", raw, device)
    return SimpleNamespace(uuid=uuid.UUID(bytes=raw.raw))


class Stream:
    def __init__(self):
        _bind()
        self.cuda_stream = _make("cuStreamCreate", 1).value


def current_stream():
    init()
    return _state.stream


@contextlib.contextmanager
def stream(chosen):
    before, _state.stream = _state.stream, chosen
    try:
        yield
    finally:
        _state.stream = before


def _raw():
    return c_void_p(_state.stream.cuda_stream)


def is_current_stream_capturing():
    status = ctypes.c_int()
    _call("cuStreamIsCapturing", _raw(), byref(status))
    return bool(status.value)


def _sleep(cycles):
    _bind()
    kernel = _make("cuModuleGetFunction", _make("cuModuleLoad", b"torch"), b"spin_kernel")
    length = ctypes.c_ulonglong(cycles)
    _call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, _raw(), (c_void_p * 1)(ctypes.addressof(length)), None)


def synchronize():
    _bind()
    _call("cuCtxSynchronize")


class Event:
    def __init__(self, enable_timing):
        self._event = _make("cuEventCreate", 0 if enable_timing else 2)

    def record(self):
        _call("cuEventRecord", self._event, _raw())

    def elapsed_time(self, end):
        milliseconds = ctypes.c_float()
        _call("cuEventElapsedTime_v2", byref(milliseconds), self._event, end._event)
        return milliseconds.value


class CUDAGraph:
    def replay(self):
        _call("cuGraphLaunch", self.runnable, _raw())


@contextlib.contextmanager
def graph(target):
    with stream(Stream()):
        _call("cuStreamBeginCapture_v2", _raw(), 0)
        yield
        captured = c_void_p()
        _call("cuStreamEndCapture", _raw(), byref(captured))
    target.runnable = _make("cuGraphInstantiateWithFlags", captured, ctypes.c_ulonglong(0))
