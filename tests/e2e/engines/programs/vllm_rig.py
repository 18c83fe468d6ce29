"""vLLM with everything real but the model. A worker invents the tokens, so this is not inference."""

import asyncio
import os
import time
from pathlib import Path

import torch
import vllm_on_cpu  # noqa: F401 - before the rest of vLLM
from tiny_model import DRAFTS, WORDS
from vllm import SamplingParams
from vllm.forward_context import set_forward_context
from vllm.v1 import kv_cache_interface as caches
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager
from vllm.v1.outputs import DraftTokenIds, ModelRunnerOutput
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase

LAYER = {"block_size": 16, "num_kv_heads": 1, "head_size": 64, "dtype": torch.float16}


def answer(value):
    return lambda *args, **kwargs: value


class InventingWorker(WorkerBase):
    """Each request says WORDS over and over. Ranks meet at a real barrier, as they would at an all-reduce.

    While the folder RIG_ORDERS has a file named `slow-RANK`, that rank is late for it.
    """

    load_model = initialize_from_config = set_kv_cache_layout = reset_encoder_cache = answer(None)
    update_max_model_len = sleep = wake_up = execute_dummy_batch = answer(None)
    determine_available_memory = answer(64 << 20)
    get_supported_kv_cache_layouts = answer(["LBHNC"])
    compile_or_warm_up_model = answer(CompilationTimes(0, 0))

    def init_device(self):
        self.prompts = {}
        self.result = None
        self.steps = 0
        self.orders = Path(os.environ.get("RIG_ORDERS", os.devnull))
        self.ranks = self.parallel_config.world_size
        if self.ranks > 1:
            torch.distributed.init_process_group("gloo", self.distributed_init_method, None, self.ranks, self.rank)

    def get_supported_tasks(self):
        return ("embed",) if self.model_config.runner_type == "pooling" else ("generate",)

    def get_kv_cache_layer_configs(self):
        manager = caches.ManagerConfig(FullAttentionManager, FullAttentionManager.Params())
        return {"layer": caches.KVCacheLayerConfig(manager, caches.AttentionSpec(**LAYER))}

    def get_kv_cache_spec(self):
        """What older releases ask for."""
        return {"layer": caches.FullAttentionSpec(**LAYER)}

    def execute_model(self, scheduler_output):
        self.result = self.invent(scheduler_output)
        if not scheduler_output.total_num_scheduled_tokens:
            return self.result
        time.sleep(0.012 if (self.orders / f"slow-{self.rank}").exists() else 0.004)
        with set_forward_context(None, self.vllm_config):
            if self.ranks > 1:
                torch.distributed.barrier()
        return self.result if self.model_config.runner_type == "pooling" else None

    def sample_tokens(self, grammar_output):
        return self.result

    def take_draft_token_ids(self):
        sampled = zip(self.result.req_ids, self.result.sampled_token_ids, strict=True)
        decoding = [request for request, tokens in sampled if tokens]
        return DraftTokenIds(decoding, [[WORDS[0]] * DRAFTS for _ in decoding])

    def invent(self, scheduled):
        self.steps += 1
        running = scheduled.scheduled_cached_reqs
        places = zip(running.num_computed_tokens, running.num_output_tokens, strict=True)
        progress = dict(zip(running.req_ids, places, strict=True))
        for new in scheduled.scheduled_new_reqs:
            self.prompts[new.req_id] = len(new.prompt_token_ids)
            known = len(new.prefill_token_ids or new.prompt_token_ids)
            progress[new.req_id] = (new.num_computed_tokens, known - self.prompts[new.req_id])

        sampled = []
        for number, (request, tokens) in enumerate(scheduled.num_scheduled_tokens.items()):
            computed, said = progress[request]
            drafts = len(scheduled.scheduled_spec_decode_tokens.get(request, ()))
            count = (self.steps + number) % (drafts + 1) + 1
            has_read_all = computed + tokens - drafts >= self.prompts[request] + said
            sampled.append([WORDS[(said + i) % len(WORDS)] for i in range(count if has_read_all else 0)])

        requests = list(scheduled.num_scheduled_tokens)
        fields = {"req_ids": requests, "sampled_token_ids": sampled}
        if self.model_config.runner_type == "pooling":
            fields = {"req_ids": requests, "pooler_output": [torch.ones(4) if done else None for done in sampled]}
        if "req_id_to_index" in ModelRunnerOutput.__dataclass_fields__:
            fields["req_id_to_index"] = {request: number for number, request in enumerate(requests)}
        return ModelRunnerOutput(**fields)


async def generate(engine, requests, prompt_tokens, output_tokens):
    async def one(number):
        prompt = {"prompt_token_ids": [10 + number % 4] * prompt_tokens}
        async for _ in engine.generate(prompt, SamplingParams(max_tokens=output_tokens, ignore_eos=True), str(number)):
            pass

    await asyncio.gather(*map(one, range(requests)))


if __name__ == "__main__":
    from vllm.entrypoints.cli.main import main

    main()
