import pytest

from e2e.python.interpreter import Interpreter, sanitizer_settings


@pytest.fixture
def start_python(channel, cleanup):
    def start(env=None, **options):
        python = Interpreter(channel, {**sanitizer_settings(), **(env or {})}, **options)
        cleanup.callback(python.kill)
        python("import infermeter; from infermeter import *")
        return python

    return start


@pytest.fixture
def python(start_python):
    return start_python()
