"""The plugin for `transformers serve`. Importing its modules sets their hooks."""

import importlib
import sys

# Up to 5.24 a model runs on a thread of the server. Since then it has a process of its own.
_HAS_THREADS = hasattr(sys.modules.get("transformers.cli.serving.utils"), "GenerateManager")

for _module in ["model_threads"] if _HAS_THREADS else ["api_server", "model_process"]:
    importlib.import_module(f"{__name__}.{_module}")
