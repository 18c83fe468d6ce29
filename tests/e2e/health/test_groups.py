"""Groups: who is in one, what its model counts, and which rank is to blame."""

import re
import time

import pytest

from e2e.health.states import COMPLETED, MS, READY, engine, engines, incidents, take_step, wait_for_stall
from harness import wait_until

REFUSED = "infermeter_joins_refused_total"


def blamed(daemon):
    return [rank["rank"] for rank in engine(daemon)["ranks"] if rank["blamed"]]


@pytest.mark.parametrize("victim", range(4))
@pytest.mark.parametrize("fault", ["stop", pytest.param("spin", marks=pytest.mark.unsanitized), "kill"])
def test_the_rank_that_fails_is_named_with_its_phase(start_daemon, start_ranks, tmp_path, fault, victim):
    daemon = start_daemon("--stall-after", "1s", "--dump-dir", tmp_path)
    host = start_ranks("g", 2000, 20, 1, -1, fault, victim)
    host.stdout.readline()
    failed = time.monotonic()
    line = wait_for_stall(daemon)
    print(f"named {time.monotonic() - failed - 1:.2f} s after --stall-after")
    where = "died in `forward`" if fault == "kill" else r"has not arrived at round 19, and is in `forward` for [\d.]+ s"
    assert re.fullmatch(
        rf'stalled: model "m" \(group "g"\) .* s: rank {victim} \(pid {host.pids[victim]}\) {where}\n', line
    )
    ranks = engine(daemon)["ranks"]
    assert [rank["activity"]["phase"] for rank in ranks] == [
        "forward" if n == victim else "all_reduce" for n in range(4)
    ]
    scrape = daemon.scrape()
    assert [labels["rank"] for labels, value in scrape.find("infermeter_rank_blamed") if value] == [str(victim)]
    stalled = {int(labels["pid"]) for labels, value in scrape.find("infermeter_producer_stalled") if value}
    assert stalled == (set(host.pids.values()) - {host.pids[victim]} if fault == "kill" else {host.pids[victim]})
    first, *_ = wait_until(lambda: incidents(tmp_path))
    assert (first["rank"], first["activity"]["phase"]) == (victim, "forward")


@pytest.mark.parametrize(("fault", "victim"), [("stop", 2), ("kill", 2), ("kill", 0)])
def test_a_restart_keeps_the_blame(start_daemon, start_ranks, fault, victim):
    first = start_daemon("--stall-after", "1s")
    start_ranks("g", 2000, 5, 1, -1, fault, victim).stdout.readline()
    wait_for_stall(first)
    first.stop()
    assert blamed(start_daemon("--stall-after", "1s")) == [victim]


def test_a_restart_keeps_the_blame_though_a_rank_was_found_after_the_death(start_daemon, start_producer):
    first = start_daemon("--stall-after", "300ms")
    leader, victim, late = (start_producer("m") for _ in range(3))
    leader.join("g", 0, 3, 0)
    victim.join("g", 1, 3, 0)
    leader.publish(0, 1, 0, 0, 5, 10)
    first.catch_up()
    victim.kill()
    first.catch_up()
    late.join("g", 2, 3, 0)
    wait_for_stall(first)
    assert blamed(first) == [1]
    first.stop()
    second = start_daemon("--stall-after", "300ms")
    wait_for_stall(second)
    assert blamed(second) == [1]


def test_a_rank_that_is_found_after_the_leaders_death_is_not_its_successor(daemon, start_producer):
    leader, peer, late = (start_producer("m") for _ in range(3))
    leader.join("g", 0, 3, 0)
    peer.join("g", 1, 3, 0)
    leader.publish(0, 1)
    daemon.catch_up()
    leader.kill()
    daemon.catch_up()
    late.join("g", 2, 3, 0)
    daemon.catch_up()
    assert "rank 0" in wait_for_stall(daemon)


def test_a_rank_that_dies_while_no_daemon_runs_is_blamed(start_daemon, start_ranks):
    start_ranks("g", 2000, 5, 1, -1, "kill", 0).stdout.readline()
    assert "rank 0" in wait_for_stall(start_daemon("--stall-after", "400ms"))


@pytest.mark.parametrize("have_ended", [False, True])
@pytest.mark.parametrize("order", [1, -1])
def test_a_backlog_counts_once_whichever_member_is_found_first(start_daemon, start_producer, order, have_ended):
    members = [start_producer("m") for _ in range(5)][::order]
    for number, member in enumerate(members):
        member.call(*(("join", "g", number, 4, 0) if number < 4 else ("join_front_end", "g")))
        for step in range(10):
            take_step(member, 100, 1)
            if number < 4:
                member.publish(0, 0)
                member.arrive(step, member.now())
        if have_ended:
            member.close()
    scrape = start_daemon().scrape()
    totals = {"scheduler_ticks_total": 10, "step_duration_seconds_count": 10, "prefill_tokens_total": 1000}
    assert {name: scrape(f"infermeter_{name}") for name in totals} == totals
    assert scrape("infermeter_rank_rounds_total") == 40


@pytest.mark.parametrize("order", [1, -1])
def test_after_a_restart_a_rank_stays_with_its_holder(start_daemon, start_producer, order):
    first = start_daemon()
    holder, claimant = [start_producer("m") for _ in range(2)][::order]
    for producer in (holder, claimant):
        producer.join("g", 1, 2, 0)
        first.catch_up()
    first.stop()
    assert [row["pid"] for row in engine(start_daemon())["ranks"]] == [holder.process.pid]


@pytest.mark.parametrize("order", [1, -1])
def test_a_server_that_was_replaced_while_no_daemon_ran_is_no_second_claim(start_daemon, start_producer, order):
    old, new = [start_producer("m") for _ in range(2)][::order]
    for producer in (old, new):
        producer.join("g", 0, 1, 0)
    old.kill()
    daemon = start_daemon()
    assert ([row["pid"] for row in engine(daemon)["ranks"]], daemon.scrape()(REFUSED)) == ([new.process.pid], 0)


def test_a_group_that_finishes_its_work_without_a_rank_is_idle(daemon, start_group, outlast):
    stays, gone = start_group(2)
    stays.begin(0, 1, stays.now())
    take_step(stays)
    daemon.catch_up()
    gone.kill()
    daemon.catch_up()
    stays.end(0, COMPLETED, stays.now())
    assert outlast(daemon) == READY


def test_a_scheduler_may_load_beside_the_one_that_it_replaces(daemon, start_producer, outlast):
    old, new = start_producer("m"), start_producer("m")
    for scheduler in (old, new):
        scheduler.join_front_end("g")
        daemon.catch_up()
    old.publish(0, 1)
    old.kill()
    assert outlast(daemon) == READY


def test_a_member_that_leaves_takes_no_sign_of_life_with_it(start_daemon, start_group, outlast):
    daemon, (scheduler, worker) = start_daemon("--stall-after", "1500ms"), start_group(2)
    scheduler.publish(0, 1)
    outlast(daemon, lambda: worker.tokens(1))
    worker.close()
    assert engine(daemon)["health"] == "working"


def test_a_group_counts_as_one_engine(daemon, start_group):
    ranks, start = start_group(3), time.monotonic_ns() - 1000 * MS
    for number, rank in reversed(list(enumerate(ranks))):
        rank.publish(5, 2)
        for step in range(10):
            t = start + 20 * step * MS
            rank.step_begin(0, 1, t)
            rank.batch(0, 100, 1, 2)
            rank.phase_span(rank.phase("forward"), t, t + (number + 1) * MS)
            rank.arrive(step, t + (number + 1) * MS)
            rank.step_end(0, t + 10 * MS)
    model, table = daemon.model(), engine(daemon)["ranks"]
    assert (model["scheduler"]["waiting"], model["steps"]["duration"]["since_start"]["count"]) == (5, 10)
    assert model["phases"]["forward"]["since_start"]["seconds_per_step"] == 0.001
    assert daemon.scrape()("infermeter_prefill_tokens_total") == 1000
    assert [rank["phases"]["forward"]["since_start"]["mean_seconds"] for rank in table] == [0.001, 0.002, 0.003]
    assert [rank["step"]["since_start"]["count"] for rank in table] == [10] * 3
    lateness = [(rank["rounds"], rank["arrived_last"], rank["mean_lateness_seconds"]) for rank in table]
    assert lateness == [(10, 0, None), (10, 0, None), (10, 10, 0.001)]
    assert daemon.scrape().ledger() == (123, 0, 0)


def test_a_scheduler_apart_from_its_workers_gives_the_steps(daemon, start_group, start_producer):
    scheduler, (worker,) = start_producer("m"), start_group(1)
    scheduler.join_front_end("g")
    take_step(scheduler)
    daemon.catch_up()
    take_step(worker)
    assert daemon.scrape()("infermeter_step_duration_seconds_count") == 1
    assert daemon.scrape()("infermeter_rank_step_duration_seconds_count", group="g", rank="0") == 1


def test_a_scheduler_that_says_so_gives_the_steps_even_if_a_workers_comes_first(daemon, start_group, start_producer):
    scheduler, (worker,) = start_producer("m"), start_group(1)
    scheduler.join_scheduler("g")
    for member in (worker, scheduler):
        daemon.catch_up()
        take_step(member)
    assert daemon.scrape()("infermeter_step_duration_seconds_count") == 1


@pytest.mark.parametrize("end", [None, "kill"])
def test_only_the_front_end_knows_that_a_scheduler_which_froze_while_idle_has_work(
    daemon, start_group, start_producer, outlast, end
):
    front_end, (scheduler,) = start_producer("m"), start_group(1)
    front_end.join_front_end("g")
    scheduler.publish(0, 0)
    assert outlast(daemon) == READY
    if end:
        scheduler.kill()
    front_end.begin(0, 1, front_end.now())
    line = wait_for_stall(daemon)
    assert ("has 1 open request" in line, "died" in line) == (True, bool(end))


@pytest.mark.parametrize("rounds", [(), (7, 7, 7)], ids=["none", "all"])
def test_if_all_or_none_have_arrived_nobody_is_named(daemon, start_group, rounds):
    ranks = start_group(3)
    ranks[0].publish(0, 1)
    for rank, number in zip(ranks, rounds, strict=False):
        rank.arrive(number, rank.now())
    assert ("rank" in wait_for_stall(daemon), blamed(daemon)) == (False, [])


def test_only_ranks_of_one_stage_on_this_host_are_compared(daemon, start_producer):
    for number, stage, round_number in [(0, 0, 9), (1, 0, 9), (4, 1, 3), (5, 1, 4)]:
        rank = start_producer("m")
        rank.join("g", number, 8, stage)
        rank.arrive(round_number, rank.now())
    rank.publish(0, 1)
    wait_for_stall(daemon)
    assert (blamed(daemon), engine(daemon)["group_size"]) == ([4], 8)


def test_a_group_that_goes_on_without_a_rank_forgets_it(daemon, start_group, outlast):
    gone, stays = start_group(2)
    gone.publish(0, 1)
    daemon.catch_up()
    gone.kill()
    outlast(daemon, lambda: stays.tokens(1))
    wait_until(lambda: stays.tokens(1) or [rank["rank"] for rank in engine(daemon)["ranks"]] == [1])
    assert outlast(daemon) == READY


def test_a_successor_that_is_loading_ends_the_stall(daemon, start_group, start_producer, outlast):
    gone, _ = start_group(2)
    gone.publish(0, 1)
    daemon.catch_up()
    gone.kill()
    wait_for_stall(daemon)
    front_end = start_producer("m")
    front_end.join_front_end("g")
    daemon.catch_up()
    front_end.mark(front_end.phase("tokenize"), front_end.now())
    daemon.catch_up()
    assert "rank 0" in wait_for_stall(daemon)
    successor = start_producer("m")
    successor.join("g", 0, 2, 0)
    assert outlast(daemon) == READY
    assert engine(daemon)["ranks"][0]["pid"] == successor.process.pid


@pytest.mark.parametrize(
    ("place", "reason"),
    [
        (("g", 2, 2, 0), "bad_rank"),
        (("g", 0, 0, 0), "bad_rank"),
        (("g", -1, 2, 0), "bad_rank"),
        (("g", 1, 4097, 0), "bad_rank"),
        (("g", 1, 2, 2), "bad_rank"),
        (("", 1, 2, 0), "bad_group"),
        (("g", 1, 2, 0), "rank_taken"),
    ],
)
def test_a_bad_join_is_counted_and_spoils_nothing(daemon, start_group, start_producer, place, reason):
    ranks = start_group(2)
    daemon.catch_up()
    stranger = start_producer("m")
    stranger.join(*place)
    stranger.arrive(99, stranger.now())
    stranger.tokens(3)
    scrape = daemon.scrape()
    assert (scrape(REFUSED, reason=reason), scrape(REFUSED), scrape("infermeter_generated_tokens_total")) == (1, 1, 3)
    assert scrape("infermeter_records_invalid_total", reason="not_a_rank") == 1
    assert [(row["pid"], row["round"]) for row in engine(daemon)["ranks"]] == [(r.process.pid, None) for r in ranks]


def test_a_second_claim_succeeds_when_the_first_ends(daemon, start_group):
    (first,) = start_group(1)
    daemon.catch_up()
    (second,) = start_group(1)
    daemon.catch_up()
    first.kill()
    wait_until(lambda: [row["pid"] for each in engines(daemon) for row in each["ranks"]] == [second.process.pid])
    assert daemon.scrape()(REFUSED) == 1


def test_the_latest_join_holds_for_the_next_daemon_too(start_daemon, producer):
    daemon = start_daemon()
    for name, number in [("a", 0), ("b", 1), ("a", 0), ("a", 1)]:
        producer.join(name, number, 2, 0)
        assert [(each["group"], [row["rank"] for row in each["ranks"]]) for each in engines(daemon)] == [
            (name, [number])
        ]
    daemon.stop()
    assert [row["rank"] for row in engine(start_daemon())["ranks"]] == [1]


def test_a_group_leaves_no_gauge_and_its_name_stays_text(daemon, start_group):
    name = '<b>"\x1b\n'
    ranks = start_group(2, name)
    ranks[1].spans(20, 0)
    assert len(engine(daemon)["ranks"][1]["phases"]) == 20
    assert daemon.scrape()("infermeter_rank_straggler", group=name) == 0
    for rank in ranks:
        rank.kill()
    scrape = daemon.scrape()
    assert [scrape(f"infermeter_{gauge}") for gauge in ("rank_straggler", "rank_blamed", "engine_stalled")] == [
        None
    ] * 3
    assert (scrape("infermeter_rank_phase_duration_seconds_count", group=name), engines(daemon)) == (20, [])
