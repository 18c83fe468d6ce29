"""Reads a step's work from the scheduler's output, and its verifies from the model's."""

from typing import Any

from ..._meter import Meter
from ..steps import Batch


def measure(scheduled: Any) -> Batch:
    """Looks at as few requests as it can: in most steps, all that were running decode one token and their drafts."""
    tokens = scheduled.num_scheduled_tokens
    drafts = scheduled.scheduled_spec_decode_tokens
    running = scheduled.scheduled_cached_reqs
    draft_tokens = sum(map(len, drafts.values()))
    prefill_requests = len(scheduled.scheduled_new_reqs)
    prefill_tokens = 0
    prefill_context = 0
    for new in scheduled.scheduled_new_reqs:
        prefill_tokens += tokens[new.req_id] - len(drafts.get(new.req_id, ()))
        prefill_context += new.num_computed_tokens

    decode_requests = len(running.req_ids)
    context = sum(running.num_computed_tokens)
    unexplained = scheduled.total_num_scheduled_tokens - prefill_tokens - draft_tokens - decode_requests
    without_output = 0 if all(running.num_output_tokens) else running.num_output_tokens.count(0)
    # Prompts that are still being read were admitted last.
    at = decode_requests
    while at and (unexplained > 0 or without_output):
        at -= 1
        request_id = running.req_ids[at]
        own_tokens = tokens[request_id] - len(drafts.get(request_id, ()))
        has_output = running.num_output_tokens[at] > 0
        if own_tokens <= 1 and has_output:
            continue
        unexplained -= own_tokens - 1
        without_output -= not has_output
        decode_requests -= 1
        prefill_requests += 1
        prefill_tokens += own_tokens
        prefill_context += running.num_computed_tokens[at]
        context -= running.num_computed_tokens[at]
    return prefill_tokens, prefill_requests, decode_requests, draft_tokens, context, prefill_context


def record_verifies(meter: Meter, scheduler: Any, scheduled: Any, result: Any) -> None:
    """Call this before the scheduler takes the result, when it cuts accepted tokens that follow a stop."""
    drafts = scheduled.scheduled_spec_decode_tokens
    # Drafts that a grammar forbids do not count. Releases say so in one of these two ways.
    drafted = getattr(result, "num_drafted_tokens_per_req", None)
    invalid = getattr(scheduled, "num_invalid_spec_tokens", None)
    requests = scheduler.requests
    counts = []
    accepted = []
    for at, (request_id, sampled) in enumerate(zip(result.req_ids, result.sampled_token_ids or (), strict=False)):
        if not sampled or request_id not in drafts or request_id not in requests:
            continue
        count = drafted[at] if drafted else len(drafts[request_id])
        if invalid:
            count -= invalid.get(request_id, 0)
        if count > 0:
            counts.append(count)
            accepted.append(len(sampled) - 1)
    meter.spec_verify_all(counts, accepted)
