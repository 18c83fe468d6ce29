import pytest

from harness import BUILD


@pytest.fixture(scope="session")
def wheel():
    """The one file that `pip install build/dist/*.whl` is given."""
    (only,) = (BUILD / "dist").glob("*.whl")
    return only
