"""Headless Chromium, driven by the DevTools protocol over a pair of pipes."""

import contextlib
import itertools
import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

from .common import wait_until

# A name by which the browser reaches loopback, and which a daemon does not know.
FOREIGN_HOST = "dashboard.test"
KEY_CODES = {
    "Tab": 9,
    "Enter": 13,
    "Escape": 27,
    "PageUp": 33,
    "PageDown": 34,
    "ArrowLeft": 37,
    "ArrowRight": 39,
    "ArrowDown": 40,
}

FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-sandbox",  # it cannot be had as root or in most containers, and only our own page is loaded
    "--no-first-run",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-extensions",
    "--hide-scrollbars",
    "--no-startup-window",
    # Nothing but loopback can be reached.
    "--no-proxy-server",
    f"--host-resolver-rules=MAP {FOREIGN_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def find_chromium():
    """Returns the program, or None and the reason."""
    program = shutil.which("chromium")
    if not program:
        return None, "chromium is not installed (Ubuntu has it only as a snap)"
    if Path(program).resolve().name == "snap" or program.startswith("/snap/"):
        return None, "chromium is a snap, whose confinement keeps it from the tests' folders"
    return program, None


class Browser:
    """One tab. `errors` gathers what the console would show in red or yellow, and `urls` what was requested."""

    def __init__(self, program, folder):
        self.errors, self.urls = [], []
        self._held = []
        self._numbers, self._session, self._unread = itertools.count(1), None, b""
        its_input, self._commands = os.pipe()
        self._replies, its_output = os.pipe()
        # Chromium wants its pipes as descriptors 3 and 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh", program, *FLAGS, f"--user-data-dir={folder}"]
        folder.mkdir()
        with (folder / "log").open("wb") as log:
            self.process = subprocess.Popen(
                command, stdin=its_input, stdout=its_output, stderr=log, env={**os.environ, "HOME": str(folder)}
            )
        os.close(its_input)
        os.close(its_output)
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self._session = self.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
        for domain in ("Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def _receive(self):
        while b"\0" not in self._unread:
            more = os.read(self._replies, 1 << 20)
            assert more, "chromium has gone"
            self._unread += more
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)

    def _note(self, method, event):
        if method == "Runtime.exceptionThrown":
            self.errors.append(json.dumps(event["exceptionDetails"]))
        elif method == "Runtime.consoleAPICalled" and event["type"] in ("error", "warning", "assert"):
            self.errors.append(json.dumps(event["args"]))
        elif method == "Log.entryAdded" and event["entry"]["level"] in ("error", "warning"):
            self.errors.append(event["entry"]["text"])
        elif method == "Network.requestWillBeSent":
            self.urls.append(event["request"]["url"])
        elif method == "Fetch.requestPaused":
            self._held.append(event["requestId"])

    def call(self, method, **params):
        command = {"id": next(self._numbers), "method": method, "params": params}
        if self._session and not method.startswith("Browser."):
            command["sessionId"] = self._session
        os.write(self._commands, json.dumps(command).encode() + b"\0")
        while (message := self._receive()).get("id") != command["id"]:
            self._note(message.get("method"), message.get("params"))
        assert "error" not in message, message
        return message["result"]

    def wait_until(self, condition):
        """Asks seldom, since each question has the page laid out."""
        return wait_until(lambda: condition() or time.sleep(0.15), 90)

    def open(self, url):
        self.call("Page.navigate", url=url)
        self.wait_until(lambda: self.evaluate("location.href != 'about:blank' && document.readyState == 'complete'"))

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, userGesture=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def text(self, selector):
        """What a reader sees in an element, with single spaces. Empty if it is missing or hidden."""
        element = f"document.querySelector({json.dumps(selector)})"
        return " ".join(self.evaluate(f"{element}?.checkVisibility() ? {element}.innerText : ''").split())

    def wait_for(self, selector, text):
        try:
            self.wait_until(lambda: text in self.text(selector))
        except AssertionError:
            raise AssertionError(f"{selector} shows {self.text(selector)!r}, not {text!r}; {self.errors}") from None

    def click(self, selector):
        self.evaluate(f"document.querySelector({json.dumps(selector)}).click()")

    def focus(self, selector):
        self.evaluate(f"document.querySelector({json.dumps(selector)}).focus()")

    def press(self, *keys):
        """Each is a character, or one of KEY_CODES."""
        for key in keys:
            text = {"Enter": "\r"}.get(key, "" if key in KEY_CODES else key)
            code = KEY_CODES.get(key, 0)
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key, text=text, windowsVirtualKeyCode=code)
            self.call("Input.dispatchKeyEvent", type="keyUp", key=key, windowsVirtualKeyCode=code)

    def place_in(self, selector, share=0.5):
        """The point that is halfway down an element, and that share of the way across. It is scrolled into view."""
        element = f"document.querySelector({json.dumps(selector)})"
        self.evaluate(f"{element}.scrollIntoView({{block: 'center'}})")
        box = self.evaluate(f"{element}.getBoundingClientRect().toJSON()")
        return {"x": box["x"] + box["width"] * share, "y": box["y"] + box["height"] / 2}

    def point_at(self, selector):
        """Moves the mouse to the middle of an element."""
        self.call("Input.dispatchMouseEvent", type="mouseMoved", **self.place_in(selector))

    def drag(self, selector, start, end, touch=False, before_release=lambda: None):
        """From one share of an element's width to another, with the mouse or a finger."""
        first, *later = (self.place_in(selector, share) for share in (start, (start + end) / 2, end))
        if touch:
            self.call("Input.dispatchTouchEvent", type="touchStart", touchPoints=[first])
            for place in later:
                self.call("Input.dispatchTouchEvent", type="touchMove", touchPoints=[place])
            before_release()
            self.call("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])
            return
        self.call("Input.dispatchMouseEvent", type="mousePressed", button="left", clickCount=1, **first)
        for place in later:
            self.call("Input.dispatchMouseEvent", type="mouseMoved", button="left", **place)
        before_release()
        self.call("Input.dispatchMouseEvent", type="mouseReleased", button="left", clickCount=1, **later[-1])

    def fill(self, selector, text):
        """Types over what a field holds."""
        self.focus(selector)
        self.evaluate("document.activeElement.select()")
        self.call("Input.insertText", text=text)

    @contextlib.contextmanager
    def delaying(self, pattern):
        """Meanwhile, answers to the addresses that match are kept from the page. It gives a list of those kept."""
        self._held = []
        self.call("Fetch.enable", patterns=[{"urlPattern": pattern, "requestStage": "Response"}])
        try:
            yield self._held
        finally:
            self.call("Fetch.disable")  # which lets them through

    def set_hidden(self, hidden):
        """Tells the page that its tab is hidden, or shown again."""
        value = json.dumps(hidden)
        self.evaluate(f"Object.defineProperty(document, 'hidden', {{value: {value}, configurable: true}}); 0")
        self.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    def overflows(self):
        return self.evaluate("document.documentElement.scrollWidth > innerWidth")

    def take_network_notices(self, pattern):
        """The browser itself notes each failed request in the console, whatever the page does about it."""
        self.errors[:] = [text for text in self.errors if not re.match(f"Failed to load resource: .*{pattern}", text)]

    def resize(self, width, height, scale=1):
        self.call(
            "Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=scale, mobile=False
        )

    def prefer(self, scheme):
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])

    def set_zone(self, name):
        """Such as "Europe/Berlin", or "" for the machine's own."""
        self.call("Emulation.setTimezoneOverride", timezoneId=name)

    def close(self):
        os.close(self._commands)  # which tells it to quit
        try:
            self.process.wait(timeout=30)
        finally:
            self.process.kill()
            os.close(self._replies)
