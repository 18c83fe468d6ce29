"""An ordinary user on a system that has only Python. See make-roots.sh and in-root.sh."""

from pathlib import Path

from e2e.wheel.installed import run


class Root:
    def __init__(self, path, home, channel):
        self.path = path
        self.home = home
        self.channel = channel
        self.binds = []

    def bind(self, outside, inside):
        """Later commands see this file or folder there."""
        self.binds += ["--bind", f"{outside}:{inside}"]

    def prefix(self):
        return [Path(__file__).with_name("in-root.sh"), *self.binds, self.path, self.home]

    def run(self, *command, status=0):
        # The tool looks for a daemon at INFERMETER_LISTEN, or starts one there, so it never uses the default port.
        settings = {"INFERMETER_CHANNEL": self.channel, "INFERMETER_LISTEN": "unix:/home/user/socket"}
        return run(*self.prefix(), *command, env=settings, status=status)
