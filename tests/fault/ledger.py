"""What a scrape must show, worked out from the hosts' own accounts.

Each quantity has a least and a most. They differ only by calls that were in flight, by samples that
may have dropped, and by what a killed daemon may have taken with it. Settling closes the gap, so
doubt never adds up over a run.
"""

from collections import Counter
from collections.abc import Callable

from harness import Daemon

from .hosts import MODELS, OUTCOMES, SAMPLES, TOTALS, Host

COUNTING_SUFFIXES = ("_total", "_count", "_bucket")

METRICS = {
    "events": "events_total",
    "tokens": "infermeter_generated_tokens_total",
    "drafts": "infermeter_spec_draft_tokens_total",
    "prompt tokens": "infermeter_prompt_tokens_total",
    "finished tokens": "infermeter_finished_output_tokens_total",
    "cached tokens": "infermeter_cached_prompt_tokens_total",
    "preemptions": "infermeter_preemptions_total",
    "sent": "infermeter_requests_sent_total",
    "received": "infermeter_requests_received_total",
    "exits": "infermeter_requests_total",
    "observations": "samples_count",
    "verifies": "infermeter_spec_verify_steps_total",
    "queue times": "infermeter_request_queue_seconds_count",
    "first tokens": "infermeter_time_to_first_token_seconds_count",
    "output gaps": "infermeter_output_gap_seconds_count",
    "durations": "infermeter_request_duration_seconds_count",
    "preempted times": "infermeter_request_preempted_seconds_count",
    "transfers": "infermeter_request_transfer_seconds_count",
    "phases": "infermeter_phase_duration_seconds_count",
    "lanes": "infermeter_gpu_lane_duration_seconds_count",
    "steps": "infermeter_step_duration_seconds_count",
}

# One of these for each call that offers no sample, but whose record may drop.
UNSAMPLED = ("begins", "cached tokens", "preemptions", "sent")

# By a quantity, or by a quantity and a model.
Amounts = Counter[str | tuple[str, str]]


def shown_in(scrape):
    applied, dropped, invalid = scrape.ledger()
    rejected = "infermeter_segments_rejected_total"
    shown = {
        "calls": applied + dropped + invalid,
        "invalid": invalid,
        # A host killed before it had signed its segment leaves an empty one, with nothing to lose.
        "set aside": scrape(rejected) - scrape(rejected, reason="empty"),
        "discarded": scrape("infermeter_segments_discarded_total"),
    }
    for model in (f"m{number}" for number in range(MODELS)):
        for outcome in (*OUTCOMES, "abandoned"):
            shown[outcome, model] = scrape(METRICS["exits"], model_name=model, outcome=outcome) or 0
        for quantity, metric in METRICS.items():
            shown[quantity, model] = scrape(metric, model_name=model) or 0
        shown["exits", model] += shown["sent", model]
    shown["samples"] = dropped + sum(scrape(METRICS[kind]) or 0 for kind in SAMPLES)
    return {key: int(value) for key, value in shown.items()}


def certain(host: Host, totals: dict[str, int]) -> Amounts:
    """What these calls show, whichever of their records drop."""
    amounts = Amounts({(quantity, host.model): totals[quantity] for quantity in (*TOTALS, *OUTCOMES, "exits")})
    amounts.update(calls=totals["calls"], invalid=totals["invalid"], samples=sum(totals[kind] for kind in SAMPLES))
    return amounts


def at_least(host: Host) -> Amounts:
    return certain(host, host.total("done"))


def at_most(host: Host) -> Amounts:
    """Each sample may be shown. So may the length of a preemption that an end or a send cut short."""
    begun = host.total("begun")
    amounts = certain(host, begun)
    amounts.update(
        {(kind, host.model): begun[kind] for kind in SAMPLES}, samples=sum(begun[kind] for kind in UNSAMPLED)
    )
    amounts.update({("preempted times", host.model): begun["cut preemptions"]}, samples=begun["cut preemptions"])
    return amounts


class Ledger:
    def __init__(self, hosts):
        self.hosts = hosts
        # What the hosts that still have a seat do not explain.
        self.least, self.most = Counter(), Counter()
        self.shown, self.counters = {}, {}
        self.damaged = set()
        self.figures = Counter()

    def _with_hosts(self, base: Amounts, bound: Callable[[Host], Amounts]) -> Amounts:
        totals = Counter(base)
        for host in self.hosts:
            totals.update(bound(host))
        return totals

    def close_account(self, host):
        begun, done = host.total("begun"), host.total("done")
        self.least.update(at_least(host))
        self.most.update(at_most(host))
        self.figures.update({"calls": done["calls"], "calls cut short by a kill": begun["calls"] - done["calls"]})
        self.figures.update(requests=done["begins"], spans=done["phases"] + done["lanes"] + done["steps"])
        self.figures.update(preemptions=done["preemptions"], handoffs=done["handoffs"])
        self.figures["sends and receives cut short"] += sum(begun[call] - done[call] for call in ("sent", "received"))
        if host in self.damaged:
            self.damaged.remove(host)
            return
        # A request whose end or send was cut short has that exit or is abandoned, and never both or neither.
        fewest, most = done["arrivals"] - begun["exits"], begun["arrivals"] - done["exits"]
        self.expect(("exits", host.model), done["arrivals"] - done["exits"], begun["arrivals"] - begun["exits"])
        self.expect(("abandoned", host.model), fewest, most)
        self.figures["requests abandoned"] += fewest

    def segment_damaged(self, host: Host) -> None:
        """It must be idle and drained. The daemon need not trust what the segment says of open requests."""
        self.damaged.add(host)
        self.expect("set aside", 1, 1)
        for quantity in ("exits", "abandoned"):
            self.expect((quantity, host.model), 0, host.open_requests())

    def expect(self, key, least, most):
        self.least[key] += least
        self.most[key] += most

    def daemon_stopped(self):
        """Its own counters may start again. The totals that the ledger checks may not."""
        self.counters = {}

    def daemon_killed(self):
        """It has forgotten all that it showed, and perhaps all else that had been begun."""
        self.least.subtract(self._with_hosts(self.most, at_most))
        self.most.subtract(self.shown)
        self.shown, self.counters = {}, {}

    def check(self, daemon):
        """Scrapes, at any moment. It must show all that was done before, and no more than was begun."""
        least = self._with_hosts(self.least, at_least)
        scrape = daemon.scrape()
        most = self._with_hosts(self.most, at_most)
        self.shown = shown_in(scrape)
        aside = self.shown["set aside"]
        assert aside <= most["set aside"], f"harmed: {aside - most['set aside']} healthy segments were set aside"
        for key, value in self.shown.items():
            assert value >= least[key], f"lost: {key} is {value}, and at least {least[key]} were attempted"
            assert value <= most[key], f"counted twice: {key} is {value}, and at most {most[key]} were attempted"
        for key, before in self.counters.items():
            assert scrape.samples.get(key, -1) >= before, f"fell: {key} from {before} to {scrape.samples.get(key)}"
        self.counters = {key: value for key, value in scrape.samples.items() if key[0].endswith(COUNTING_SUFFIXES)}
        exact = all(least[key] == most[key] for key in self.shown if key[0] not in SAMPLES)
        self.figures.update({"scrapes checked": 1, "scrapes with no room for doubt": exact})
        return scrape

    def settle(self, daemon):
        """Every host must be idle. The daemon's word then decides the calls that were in flight."""
        scrape = self.check(daemon)
        self.least, self.most = Counter(self.shown), Counter(self.shown)
        self.least.subtract(self._with_hosts(Counter(), at_least))
        self.most.subtract(self._with_hosts(Counter(), at_most))
        self._check_open_requests(daemon)
        return scrape

    def _check_open_requests(self, daemon: Daemon) -> None:
        for entry in daemon.snapshot()["models"]:
            model = entry["model_name"]
            value = entry["requests"]["open"] if entry["requests"] else 0
            truth = sum(host.open_requests() for host in self.hosts if host.model == model)
            verdict = "lost" if value < truth else "counted twice"
            assert value == truth, f"{verdict}: {'open', model} is {value}, and {truth} are open"
