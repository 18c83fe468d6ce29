"""What instrumenting costs llama.cpp's decoding. Usage: llama.py SECONDS MODEL [DRAFT_MODEL]"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from pairs import report

from harness import BUILD, Daemon
from harness.common import environment


def measure(arguments):
    """(on, off) nanoseconds for each step, from a run that the daemon saw whole."""
    channel = f"bench-llama-{os.getpid()}"
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(channel, Path(folder) / "log")
        try:
            output = subprocess.check_output([BUILD / "tests/step_pairs", *arguments], env=environment(channel))
            scrape = daemon.scrape()
        finally:
            daemon.stop()
    *pairs, tokens = [tuple(map(int, line.split())) for line in output.splitlines()]
    records, dropped, invalid = scrape.ledger()
    counted = scrape("infermeter_generated_tokens_total")
    if dropped or invalid or tokens != (counted, counted):
        sys.exit(f"No result: {dropped} dropped, {invalid} invalid, {counted} tokens counted of {tokens}.")
    print(f"{counted:.0f} tokens each way; the daemon drained {records:.0f} records, and none was dropped")
    return pairs


if __name__ == "__main__":
    report(measure(sys.argv[1:]), "a step", "LLAMA_SECONDS")
