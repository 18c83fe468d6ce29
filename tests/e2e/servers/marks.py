"""Which servers and modes a check runs with."""

import pytest

only_llama_server = pytest.mark.parametrize("server", ["llama_server"], indirect=True)
only_ollama = pytest.mark.parametrize("server", ["ollama"], indirect=True)
streamed_and_not = pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])
