"""Shows the plugins, and not the engine, a stand-in GPU on which each lane takes a millisecond."""

import contextlib
import functools
import os
import runpy
from types import SimpleNamespace

from infermeter._plugins import lanes

real_init, real_lane = lanes.Lanes.__init__, lanes.Lanes.lane


@functools.cache
def cuda():
    stand_in = SimpleNamespace(**runpy.run_path(os.environ["STAND_IN_CUDA"]))
    stand_in.set_device(0)
    return stand_in


@contextlib.contextmanager
def lane(self, name, stream=None):
    cuda().set_device(0)
    with real_lane(self, name, stream):
        cuda()._sleep(10**6)
        yield
    cuda().synchronize()


lanes.cuda = cuda
lanes.Lanes.__init__ = lambda self, meter, devices=None: real_init(self, meter)
lanes.Lanes.lane = lane
