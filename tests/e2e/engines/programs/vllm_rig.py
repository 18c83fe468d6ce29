"""vLLM with everything real but the model. An executor invents the tokens, so this is not inference."""

import asyncio
from concurrent.futures import Future

import torch
from tiny_model import DRAFTS
from vllm import SamplingParams
from vllm.platforms.cpu import CpuPlatform
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager
from vllm.v1.executor.abstract import Executor
from vllm.v1.kv_cache_interface import AttentionSpec, KVCacheLayerConfig, ManagerConfig
from vllm.v1.outputs import DraftTokenIds, ModelRunnerOutput

TOKEN = 5

# The release on PyPI is built for CUDA. These two would look for the CPU kernels, which nothing here calls.
CpuPlatform.check_and_update_config = CpuPlatform.update_block_size_for_backend = classmethod(lambda cls, config: None)


class InventingExecutor(Executor):
    def _init_executor(self):
        self.requests = []
        self.steps = 0

    def check_health(self):
        pass

    def get_kv_cache_layer_configs(self):
        spec = AttentionSpec(block_size=16, num_kv_heads=1, head_size=64, dtype=torch.float16)
        return [{"layer": KVCacheLayerConfig(ManagerConfig(FullAttentionManager, FullAttentionManager.Params()), spec)}]

    def collective_rpc(self, method, timeout=None, args=(), kwargs=None, non_block=False):
        answers = {
            "determine_available_memory": [64 << 20],
            "get_supported_kv_cache_layouts": [["LBHNC"]],
            "get_supported_tasks": [("generate",)],
            "compile_or_warm_up_model": [],
        }
        return answers.get(method, [None])

    def execute_model(self, scheduler_output, non_block=False):
        self.steps += 1
        self.requests = list(scheduler_output.num_scheduled_tokens)
        drafts = scheduler_output.scheduled_spec_decode_tokens
        accepted = [(self.steps + i) % (len(drafts.get(request, ())) + 1) for i, request in enumerate(self.requests)]
        future = Future()
        future.set_result(ModelRunnerOutput(self.requests, [[TOKEN] * (count + 1) for count in accepted]))
        return future if non_block else future.result()

    def take_draft_token_ids(self):
        return DraftTokenIds(self.requests, [[TOKEN] * DRAFTS for _ in self.requests])


async def generate(engine, requests, prompt_tokens, output_tokens):
    async def one(number):
        prompt = {"prompt_token_ids": [10 + number % 4] * prompt_tokens}
        async for _ in engine.generate(prompt, SamplingParams(max_tokens=output_tokens, ignore_eos=True), str(number)):
            pass

    await asyncio.gather(*map(one, range(requests)))


if __name__ == "__main__":
    from vllm.entrypoints.cli.main import main

    main()
