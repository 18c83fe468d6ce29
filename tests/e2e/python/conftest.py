import pytest

from e2e.python.interpreter import Interpreter, sanitizer_settings


@pytest.fixture
def start_interpreter(channel, cleanup):
    def start(env=None, **options):
        python = Interpreter(channel, {**sanitizer_settings(), **(env or {})}, **options)
        cleanup.callback(python.kill)
        return python

    return start


@pytest.fixture
def start_python(start_interpreter):
    def start(env=None, **options):
        python = start_interpreter(env, **options)
        python("import infermeter; from infermeter import *")
        return python

    return start


@pytest.fixture
def python(start_python):
    return start_python()
