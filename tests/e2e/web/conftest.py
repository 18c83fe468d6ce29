import pytest

from e2e.web.scenes import Engine
from harness.browser import Browser, find_chromium


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    program, reason = find_chromium()
    if not program:
        pytest.skip(reason)
    browser = Browser(program, tmp_path_factory.mktemp("chromium") / "profile")
    yield browser
    browser.close()


@pytest.fixture
def browser(chromium, cleanup):
    """Fails the test on any console error that the test has not taken."""
    chromium.errors.clear()
    chromium.urls.clear()
    chromium.resize(900, 400)  # painting is the dearest part
    chromium.prefer("light")
    chromium.call("Input.dispatchMouseEvent", type="mouseMoved", x=0, y=0)
    yield chromium
    chromium.evaluate("0")  # collects the events that are on their way
    errors = list(chromium.errors)
    chromium.call("Page.navigate", url="about:blank")
    assert errors == []


@pytest.fixture
def engine(daemon, producer):
    return Engine(daemon, producer)
