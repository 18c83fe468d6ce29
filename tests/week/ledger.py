"""What the replay did, as ledger.c wrote it down. Requests go by their index, and times are whole Unix seconds."""

import mmap
from bisect import bisect_left

NS = 10**9
OUTCOMES = ("completed", "length", "cancelled", "timeout", "error", "abandoned")
FAILURES = OUTCOMES[3:]
CAUSES = {"queue": 0, "other_prefill": 8, "other_decode": 9, "none": 13}
ID_BYTES, TRACE_ID_BYTES = 41, 32


def percentile(samples, per_mille):
    """The least sample with that share of all at or below it, as sorting them would give."""
    from_top = len(samples) + 1 + (-len(samples) * per_mille // 1000)
    # Sorting millions is slow, so a few of them suggest where the top begins.
    few = sorted(samples[::101])
    floor = few[len(few) * 98 // 100]
    top = [sample for sample in samples if sample >= floor]
    return sorted(top if len(top) >= from_top else samples)[-from_top]


def column(path, kind):
    with path.open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)).cast(kind)


class Ledger:
    def __init__(self, folder, facts):
        self.start, self.end, self.deploy = facts["start"], facts["end"], facts["deploy"]
        self.end_ns = column(folder / "end_ns", "q")
        self.duration_ns = column(folder / "duration_ns", "q")
        self.first_token_ns = column(folder / "first_token_ns", "q")
        self.outcome = column(folder / "outcome", "B")
        self.cause = column(folder / "cause", "B")
        self.in_incident = column(folder / "in_incident", "B")
        self.step_seconds = column(folder / "step_seconds", "f")
        self._ids = column(folder / "id", "B")
        self._trace_ids = column(folder / "trace_id", "B")
        self._longest_ns = max(self.duration_ns)

    def id(self, index):
        return str(self._ids[index * ID_BYTES : (index + 1) * ID_BYTES], "ascii")

    def trace_id(self, index):
        return str(self._trace_ids[index * TRACE_ID_BYTES : (index + 1) * TRACE_ID_BYTES], "ascii")

    def ended(self, start, end):
        """A slice of the requests' columns."""
        return slice(bisect_left(self.end_ns, start * NS), bisect_left(self.end_ns, end * NS))

    def open_during(self, start, end):
        """The indexes of the requests that /requests takes a span to mean."""
        ended = self.ended(start, end)
        later = range(ended.stop, bisect_left(self.end_ns, end * NS + self._longest_ns + 1))
        return [
            *range(ended.start, ended.stop),
            *(i for i in later if self.end_ns[i] - self.duration_ns[i] <= end * NS),
        ]

    def steps(self, start, end):
        rate = len(self.step_seconds) // (self.end - self.start)
        return self.step_seconds[(start - self.start) * rate : (end - self.start) * rate]

    def versions(self, start, end):
        """The part of a span that each version served."""
        start, end = max(start, self.start), min(end, self.end)
        parts = {"before": (start, min(end, self.deploy)), "after": (max(start, self.deploy), end)}
        return {version: part for version, part in parts.items() if part[0] < part[1]}
