"""Producers come and go beside one that stays. visitors.c is the former."""

import re
import subprocess
import time

import pytest

from harness import BUILD, SANITIZED, segments, wait_until
from harness.common import environment

STAGES = 10
# One daemon serves all the later stages, or a restart would hide a leak.
STAGES_WITH_RESTARTS = 3
KEPT_MODELS, KEPT_SERIES = 32, 10_000

# The allocator's ebb and flow. Over 30,000 visitors, a leak of one small block for each is more.
MEMORY_SLACK_KIB = 768
# Counts gain digits.
SIZE_SLACK = 1.02

TOKENS, PHASES = "infermeter_generated_tokens_total", "infermeter_phase_duration_seconds_count"
EACH_VISITOR = {
    TOKENS: 3,
    PHASES: 2,
    "infermeter_requests_total": 1,
    "infermeter_time_to_first_token_seconds_count": 1,
    "visits_total": 1,
    "visit_seconds_count": 1,
    "visit_seconds_sum": 0.5,
}
SAMPLE = re.compile(rf"\n({'|'.join(EACH_VISITOR)})\{{(.*)\}} (.*)")

# What the one that stays observes in each round: 100 values, each 5% above the last.
LOW, FACTOR, RUNGS = 0.001, 1.05, 100


class Scraper:
    """Remembers the last value of every visitor's series, as Prometheus would."""

    def __init__(self):
        self.seen = {name: {} for name in EACH_VISITOR}
        self.folded = {name: {} for name in EACH_VISITOR}

    def read(self, text):
        for name, labels, value in SAMPLE.findall(text):
            if 'model_name="stays"' in labels:
                continue
            known = (self.folded if 'overflow="true"' in labels else self.seen)[name]
            assert float(value) >= known.get(labels, 0), f"{name}{{{labels}}} fell"
            if float(value):
                known[labels] = float(value)

    def totals(self):
        """For each name, what was seen under a visitor's own labels, and what was folded."""
        return {name: (sum(self.seen[name].values()), sum(self.folded[name].values())) for name in EACH_VISITOR}


class Churn:
    def __init__(self, channel, folder, start_daemon, start_producer, flags):
        self.channel, self.state_file = channel, folder / f"{channel}.state"
        self.start_daemon = lambda: start_daemon("--state-dir", folder, *flags)
        self.daemon, self.resident, self.scraper = self.start_daemon(), start_producer("stays"), Scraper()
        self.visitors = self.rounds = 0

    def scrape(self):
        """A whole scrape, just after the one that stays has recorded again. Returns its size."""
        self.rounds += 1
        self.resident.tokens(7)
        self.resident.spans(1, 0)
        self.resident.ladders("stays_seconds", 0, 1, LOW, FACTOR, RUNGS)
        text = self.daemon.get("/metrics")
        self.scraper.read(text)
        for series, each_round in {
            f'{TOKENS}{{model_name="stays"}}': 7,
            f'{PHASES}{{model_name="stays",phase="p0"}}': 1,
            'stays_seconds_count{n="0"}': RUNGS,
        }.items():
            assert re.findall(rf"\n{re.escape(series)} (.*)", text) == [str(each_round * self.rounds)], series
        return len(text)

    def check_quantiles(self):
        snapshot = self.daemon.snapshot("model=stays&name=stays_seconds")
        (model,), (series,) = snapshot["models"], snapshot["series"]
        assert model["phases"]["p0"]["since_start"]["p99_seconds"] == pytest.approx(0.001, rel=0.0055)
        for figures in (series["since_start"], series["last_60s"]):
            assert "quantile_error_ratio" not in figures
            for percent in (50, 90, 99):
                assert figures[f"p{percent}"] == pytest.approx(LOW * FACTOR ** (percent - 1), rel=0.0055)

    def visit(self, count):
        """The scrape races with the visitors, so it sees some of them whole, some in part, and some not at all."""
        command = [BUILD / "tests/churn_visitors", str(self.visitors), str(count)]
        with subprocess.Popen(command, env=environment(self.channel, {"INFERMETER_RING_KB": "4"})) as visitors:
            self.scrape()
        assert visitors.returncode == 0
        self.visitors += count
        self.check_quantiles()
        wait_until(lambda: len(segments(self.channel)) == 1)

    def is_at_rest(self):
        """Whether all that is due to be forgotten has gone."""
        text = self.daemon.get(f"/metrics?name[]={TOKENS}&name[]=visit*")
        self.scraper.read(text)
        names = [name for name, labels, _ in SAMPLE.findall(text) if "replica=" in labels]
        series = names.count("visits_total") + names.count("visit_seconds_count")
        return names.count(TOKENS) <= KEPT_MODELS and series <= KEPT_SERIES

    def check_that_nothing_is_lost(self):
        totals = {name: seen + folded for name, (seen, folded) in self.scraper.totals().items()}
        assert totals == {name: each * self.visitors for name, each in EACH_VISITOR.items()}
        own = self.daemon.scrape("infermeter_records_*", "infermeter_series_*", "infermeter_producer_exits_total")
        assert own.ledger()[1:] == (0, 0)
        assert (own("infermeter_series_overflow_total"), own("infermeter_series_conflicts_total")) == (0, 0)
        exits = [own("infermeter_producer_exits_total", how=how) for how in ("closed", "died")]
        assert exits == [self.visitors / 2] * 2

    def stage(self, batches, batch):
        for _ in range(batches):
            self.visit(batch)
        wait_until(self.is_at_rest)
        row = {"producers": self.visitors, "scrape bytes": self.scrape(), "private KiB": self.daemon.private_kib()}
        self.check_that_nothing_is_lost()
        return row

    def stop(self):
        """Returns the size of the state file."""
        self.daemon.stop()
        return self.state_file.stat().st_size

    def run(self, visitors, batch):
        """Prints its figures, and asserts that they level off."""
        started, rows = time.monotonic(), []
        columns = ("producers", "private KiB", "scrape bytes", "state bytes", "seconds")
        print("\n" + "".join(f"{column:>15}" for column in columns))
        for stage in range(1, STAGES + 1):
            row = self.stage(visitors // STAGES // batch, batch)
            if stage <= STAGES_WITH_RESTARTS:
                row["state bytes"] = self.stop()
                self.daemon = self.start_daemon()
                # What a daemon finds in its first look is of unknown age, and stays out of the last 60 s.
                self.daemon.catch_up()
            if stage == STAGES:
                forgotten = self.daemon.forgotten()
                row["state bytes"] = self.stop()
            row["seconds"] = round(time.monotonic() - started)
            print("".join(f"{row[column]:>15,}" if column in row else " " * 15 for column in columns))
            rows.append(row)

        print(f"\n{'':45}{'seen':>15}{'folded':>15}")
        for name, (seen, folded) in self.scraper.totals().items():
            print(f"{name:45}{seen:>15,.0f}{folded:>15,.0f}")
        print(f"\nWhole scrapes: {self.rounds}. Forgotten: {forgotten}")

        assert min(self.scraper.totals()[TOKENS]) > 0, "a real run has both kinds of count"
        early, last = rows[STAGES_WITH_RESTARTS - 1], rows[-1]
        assert last["scrape bytes"] <= early["scrape bytes"] * SIZE_SLACK
        assert last["state bytes"] <= early["state bytes"] * SIZE_SLACK
        # The last daemon's first stage is for its recorder and its tables to fill.
        memory = [row["private KiB"] for row in rows[STAGES_WITH_RESTARTS + 1 :]]
        assert SANITIZED or min(memory[-2:]) <= max(memory[:2]) + MEMORY_SLACK_KIB
