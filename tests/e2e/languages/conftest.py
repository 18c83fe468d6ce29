import pytest

from e2e.languages.languages import start_driver


@pytest.fixture
def start(channel, cleanup):
    """Starts a language's driver, which takes the calls of harness.Producer."""
    return lambda language, model="m", **options: start_driver(language, channel, cleanup, model, **options)
