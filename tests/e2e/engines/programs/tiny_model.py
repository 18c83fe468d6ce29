"""The settings of a vLLM engine whose model has a configuration and no weights."""

import json
import tempfile
from pathlib import Path

DRAFTS = 3


def engine_arguments():
    folder = Path(tempfile.mkdtemp(prefix="model"))
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "hidden_size": 64,
        "intermediate_size": 64,
        "num_attention_heads": 1,
        "num_hidden_layers": 1,
        "max_position_embeddings": 32768,
        "vocab_size": 256,
    }
    (folder / "config.json").write_text(json.dumps(config))
    return {
        "model": str(folder),
        "served_model_name": "tiny",
        "load_format": "dummy",
        "skip_tokenizer_init": True,
        "enforce_eager": True,
        "async_scheduling": False,
        "distributed_executor_backend": "vllm_rig.InventingExecutor",
        "speculative_config": {"method": "ngram", "num_speculative_tokens": DRAFTS, "prompt_lookup_max": 2},
    }
