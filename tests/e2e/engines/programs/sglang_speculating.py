"""SGLang's server with a stand-in for its n-gram worker, whose kernels are not installed. Its subprocesses import
this too. The model does each prefill, and the stand-in invents what a verify accepts."""

import itertools
import sys

import torch
from sglang.launch_server import run_server
from sglang.srt.managers.utils import GenerationBatchResult
from sglang.srt.server_args import prepare_server_args
from sglang.srt.speculative.base_spec_worker import BaseSpecWorker
from sglang.srt.speculative.ngram_info import NgramVerifyInput
from sglang.srt.speculative.spec_info import SpeculativeAlgorithm

WIDTH = 4  # the last token, and three drafts
WORD = 1000


class InventingWorker(BaseSpecWorker):
    draft_worker = None

    def __init__(self, target_worker, **_):
        super().__init__()
        self._target_worker = target_worker
        self.model_runner = target_worker.model_runner
        self.lengths = itertools.cycle(range(1, WIDTH + 1))

    def forward_batch_generation(self, batch, **_):
        rows = len(batch.reqs)
        tokens = torch.full((rows * WIDTH,), WORD)
        if batch.forward_mode.is_decode():
            lengths = torch.tensor([next(self.lengths) for _ in range(rows)])
            result = GenerationBatchResult(logits_output=self.logits, next_token_ids=tokens)
            result.new_seq_lens = batch.seq_lens + lengths
        else:
            lengths = torch.ones(rows, dtype=torch.int64)
            result = self.target_worker.forward_batch_generation(batch)
            result.new_seq_lens = batch.seq_lens.clone()
            self.logits = result.logits_output
        result.accept_lens = lengths
        result.speculative_num_draft_tokens = WIDTH
        result.next_draft_input = NgramVerifyInput(
            draft_token_num=WIDTH, new_seq_lens=result.new_seq_lens, accept_tokens=tokens, accept_lens=lengths
        )
        return result


SpeculativeAlgorithm.create_worker = lambda *_: InventingWorker

if __name__ == "__main__":
    run_server(prepare_server_args(sys.argv[1:]))
