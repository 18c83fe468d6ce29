import pytest

from e2e.history.troubles import Troubles


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def file(state, channel):
    return state / f"{channel}.history"


@pytest.fixture
def start(start_daemon, state):
    def start_with_history(*flags, size="64M", **options):
        return start_daemon("--state-dir", state, "--history-size", size, *flags, **options)

    return start_with_history


@pytest.fixture
def daemon(start):
    return start()


@pytest.fixture
def restart(start):
    def stop_and_start(daemon, *flags, **options):
        daemon.stop()
        return start(*flags, **options)

    return stop_and_start


@pytest.fixture
def troubles(tmp_path):
    return Troubles.at(tmp_path / "troubles")
