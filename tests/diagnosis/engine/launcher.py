"""The stock `transformers` command, beside a large heap and a thread that collects it when told to.

Each line of standard input is a time for which to collect. The file named first gets the pid, and then a line after
each such time.
"""

import gc
import os
import random
import signal
import sys
import threading
import time

from transformers.cli.transformers import main

HEAP_OBJECTS = 2_000_000


def make_heap():
    """A ring in random order, so that the collector misses the cache as it does in an old process."""
    gc.disable()
    nodes = [[None] for _ in range(HEAP_OBJECTS)]
    random.Random(0).shuffle(nodes)
    for number, node in enumerate(nodes):
        node[0] = nodes[number - 1]
    gc.enable()
    return nodes


def obey(replies):
    for line in sys.stdin:
        until = time.monotonic() + float(line)
        while time.monotonic() < until:
            gc.collect()
        print("collected", file=replies, flush=True)
    # The input ends even if the harness is killed.
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    with open(sys.argv.pop(1), "w") as replies:
        print(os.getpid(), file=replies, flush=True)
        heap = make_heap()
        threading.Thread(target=obey, args=(replies,), daemon=True).start()
        main()
