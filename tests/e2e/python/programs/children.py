"""Forks an interpreter that obey.py runs."""

import multiprocessing
import os
import traceback


class Child:
    """child("code") runs statements in a forked child, which ends once nobody can call it."""

    def __init__(self, names):
        self.connection, theirs = multiprocessing.Pipe()
        if os.fork():
            theirs.close()
            return
        self.connection.close()
        try:
            while True:
                theirs.send(self._run(theirs.recv(), names))
        finally:
            os._exit(0)

    @staticmethod
    def _run(code, names):
        try:
            exec(code, names)
        except Exception:
            return traceback.format_exc()
        return None

    def __call__(self, code):
        self.connection.send(code)
        failure = self.connection.recv()
        assert not failure, failure


def daemonise(*, parent_waits=False):
    """Returns in a grandchild, which answers from then on. The result ends a parent that waits."""
    waiting, ending = os.pipe()
    if os.fork():
        os.close(ending)
        if parent_waits:
            os.read(waiting, 1)
        os._exit(0)
    os.setsid()
    if os.fork():
        os._exit(0)
    return lambda: os.close(ending)
