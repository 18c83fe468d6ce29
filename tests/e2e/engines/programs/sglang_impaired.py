"""SGLang's server, in which the plugin has lost the hooks that LOST_HOOKS names, and rank 1 is late if LATE_SECONDS is
set. Its subprocesses import this too."""

import operator
import os
import sys
import time

import torch
from sglang.launch_server import run_server
from sglang.srt.managers.scheduler import Scheduler
from sglang.srt.runtime_context import get_parallel
from sglang.srt.server_args import prepare_server_args

from infermeter._plugins import sglang as hooks

for name in os.environ.get("LOST_HOOKS", "").split():
    operator.attrgetter(name)(hooks).turn_off("the test said so")

process_batch_result = Scheduler.process_batch_result


def process_late(*arguments):
    process_batch_result(*arguments)
    time.sleep(get_parallel().tp_rank * float(os.environ.get("LATE_SECONDS", "0")))


Scheduler.process_batch_result = process_late
# Going to sleep waits for the device that torch was built for, even on the CPU.
torch.cuda.synchronize = lambda: None

if __name__ == "__main__":
    run_server(prepare_server_args(sys.argv[1:]))
