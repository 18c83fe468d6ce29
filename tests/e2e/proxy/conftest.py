import pytest


@pytest.fixture
def proxy(start_proxy):
    return start_proxy()
