import pytest

from e2e.explain.scripted import Engine


@pytest.fixture
def start_engine(start_producer):
    def start(model="m", seconds_ago=50, warm=True, **options):
        engine = Engine(start_producer(model, **options), seconds_ago)
        if warm:
            engine.warm_up()
        return engine

    return start


@pytest.fixture
def engine(daemon, start_engine):
    """The daemon knows what its steps usually cost."""
    engine = start_engine()
    daemon.catch_up()
    return engine


@pytest.fixture
def new_engine(daemon, start_engine):
    """It has taken no step yet."""
    engine = start_engine(warm=False)
    daemon.catch_up()
    return engine
