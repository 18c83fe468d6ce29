"""The settings of a vLLM engine whose model has a configuration, a vocabulary and no weights."""

import json
import tempfile
from pathlib import Path

from tokenizers import Tokenizer, models, pre_tokenizers

DRAFTS = 3
# Token n is the word "wn". These are what the stand-in says, in turn.
WORDS = range(100, 130)
SPECULATING = {
    "async_scheduling": False,
    "speculative_config": {"method": "ngram", "num_speculative_tokens": DRAFTS, "prompt_lookup_max": 2},
}


def engine_arguments(**changes):
    folder = Path(tempfile.mkdtemp(prefix="model"))
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "hidden_size": 128,
        "intermediate_size": 64,
        "num_attention_heads": 2,
        "num_hidden_layers": 2,
        "max_position_embeddings": 32768,
        "vocab_size": 256,
    }
    (folder / "config.json").write_text(json.dumps(config))
    tokenizer = Tokenizer(models.WordLevel({f"w{number}": number for number in range(256)}, "w0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    template = "{% for message in messages %}{{ message['content'] }} {% endfor %}"
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return {
        "model": str(folder),
        "served_model_name": "tiny",
        "load_format": "dummy",
        "enforce_eager": True,
        "worker_cls": "vllm_rig.InventingWorker",
        **changes,
    }
