import contextlib
import os
import socket
import subprocess
import time
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
BUILD = REPOSITORY / os.environ.get("INFERMETER_TEST_BUILD", "build")
TOOLS = REPOSITORY / "build/tools/bin"
SANITIZED = BUILD.name in ("asan", "tsan")
DOUBLES = BUILD / "tests/doubles"
TOOL_COMMANDS = ["run", "proxy", "top", "explain", "doctor", "level", "compare", "release-gpus"]
HAS_GPU_DRIVER = os.path.exists("/dev/nvidiactl") or os.path.exists("/proc/driver/nvidia")


def wait_until(condition, timeout=20.0):
    """Returns the condition's first true value. The timeout only ends a test that has failed."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < timeout, f"still false after {timeout} s"
        # A condition is often a scrape, and a long wait should leave the CPU to other tests.
        time.sleep(min(max(waited / 20, 0.01), 0.1))
    return value


def wait_for_lines(path, text):
    """The whole lines of a log that hold `text`, once there are any."""
    return wait_until(lambda: [line for line in path.read_text().split("\n")[:-1] if text in line])


def environment(channel, extra=None):
    """The caller's environment with no settings of ours or of OpenTelemetry but the test's own.

    A daemon leaves this machine's GPU alone, or its figures and faults would be in every test's answers.
    """
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("INFERMETER_", "OTEL_"))}
    if HAS_GPU_DRIVER and str(DOUBLES) not in str((extra or {}).get("LD_LIBRARY_PATH")):
        kept["INFERMETER_GPU"] = "off"
    return {**kept, "INFERMETER_CHANNEL": channel, **(extra or {})}


def free_ports(count):
    """For programs that cannot pick their own. All are held at once, so they differ."""
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def segments(channel):
    return sorted(Path("/dev/shm").glob(f"infermeter.{channel}.*"))


def make_key_pair(directory):
    """A certificate for 127.0.0.1 and its key, under their names as credentials."""
    certificate, key = directory / "tls-cert", directory / "tls-key"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -days 2 -addext"
    arguments = [*command.split(), "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run(arguments, capture_output=True, check=True)
    return certificate, key
