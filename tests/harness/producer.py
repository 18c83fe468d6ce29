import subprocess
from urllib.parse import quote

from .common import BUILD, environment

NULL = "%00"
CALLS_AT_ONCE = 2000  # their answers must fit in a pipe


def encode(argument):
    if argument is None:
        return NULL
    if isinstance(argument, int):
        return str(argument)
    return quote(argument if isinstance(argument, bytes) else str(argument), safe="")


class Producer:
    """A process with the real client in it, which makes the calls that a test sends it.

    producer.add(counter, 1) calls infermeter_add; programs/driver.c lists the calls. Each returns
    once the call has been made. times=N repeats it. With opened=False it starts with no handle.
    """

    def __init__(self, channel, model=None, env=None, prefix=(), program=BUILD / "tests/driver", opened=True, **popen):
        self.process = subprocess.Popen(
            [*prefix, program],
            env=environment(channel, env),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            **popen,
        )
        if opened:
            self.open(model)

    def call(self, name, *arguments, times=1):
        self._send(name, *arguments, times=times)
        return self._receive()

    def call_all(self, calls):
        """Makes many calls, each a name and its arguments, far sooner than one by one."""
        for first in range(0, len(calls), CALLS_AT_ONCE):
            some = calls[first : first + CALLS_AT_ONCE]
            for call in some:
                self._send(*call)
            for _ in some:
                self._receive()

    def _send(self, name, *arguments, times=1):
        self.process.stdin.write("\t".join([str(times), name, *map(encode, arguments)]) + "\n")

    def _receive(self):
        self.process.stdin.flush()
        reply = self.process.stdout.readline()
        assert reply, f"the producer ended with status {self.process.wait()}"
        return int(reply)

    def __getattr__(self, name):
        return lambda *arguments, times=1: self.call(name, *arguments, times=times)

    def counter(self, name, /, help="Help.", **labels):
        return self.call("counter", name, help, *flatten(labels))

    def gauge(self, name, mode="last", /, **labels):
        return self.call("gauge", name, ["last", "sum", "min", "max", "per_producer"].index(mode), *flatten(labels))

    def histogram(self, name, bounds=(), /, **labels):
        return self.call("histogram", name, " ".join(map(str, bounds)), *flatten(labels))

    def copy_request(self, slot, other, other_slot=None):
        """Copies a request's bytes to another producer, as an engine would after a send."""
        for index in range(12):
            other.request_word(slot if other_slot is None else other_slot, index, self.request_word(slot, index))

    def kill(self):
        self.process.kill()
        self.finish()

    def finish(self):
        """Lets it return from main, without closing its handle. Returns its exit status."""
        self.process.stdin.close()
        self.process.stdout.close()
        return self.process.wait(timeout=30)


def flatten(labels):
    return [part for pair in labels.items() for part in pair]
