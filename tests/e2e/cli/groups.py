"""Engines in the states that top, doctor and the dashboard show."""

import contextlib
import threading

from harness import wait_until

MS = 10**6
TIMEOUT = 3
ROUNDS = 80  # more than the daemon needs to name a straggler


def start_group(start_producer, size=4, group="tp", stages=1, phase="forward", **options):
    ranks = [start_producer("llama", **options) for _ in range(size)]
    for number, rank in enumerate(ranks):
        rank.join(group, number, size, number * stages // size)
        rank.forward = rank.phase(phase)
    return ranks


def straggle(daemon, ranks, slow):
    """Steps of 10 ms. The phase takes 5 ms, but 8 ms on the slow rank."""
    daemon.snapshot()  # so that it has found them all
    first = ranks[0].now() - ROUNDS * 10 * MS
    for number, rank in enumerate(ranks):
        busy = (8 if number == slow else 5) * MS
        for round in range(ROUNDS):
            start = first + round * 10 * MS
            rank.step_begin(0, 1, start)
            rank.phase_span(rank.forward, start, start + busy)
            rank.arrive(round, start + busy)
            rank.step_end(0, start + 10 * MS)
    wait_until(lambda: any(rank["straggler"] for engine in daemon.snapshot()["engines"] for rank in engine["ranks"]))


def hang(daemon, ranks, stuck):
    """All arrive at a round but the stuck rank, if any, which stays in its phase."""
    for number, rank in enumerate(ranks):
        if number == stuck:
            rank.phase_begin(rank.forward, rank.now())
        else:
            rank.arrive(ROUNDS, rank.now())
    ranks[0].publish(3, 8)
    wait_for_health(daemon, "stalled")


@contextlib.contextmanager
def starving(daemon, producer):
    """Within it, the producer has work and takes empty steps."""
    done = threading.Event()

    def keep_stepping():
        while not done.wait(0.01):
            producer.step_begin(0, 0, producer.now())
            producer.step_end(0, producer.now())

    producer.publish(2, 0)
    loop = threading.Thread(target=keep_stepping)
    loop.start()
    try:
        wait_for_health(daemon, "starved")
        yield
    finally:
        done.set()
        loop.join()


def wait_for_health(daemon, health):
    wait_until(lambda: any(engine["health"] == health for engine in daemon.snapshot()["engines"]))


def record_delays(producer):
    """With --slo-ttft 1s, one request meets it, three miss, one is not judged, and one stays open."""
    t = producer.now() - 900 * MS
    producer.begin(0, 10, t)
    producer.scheduled(0, t)
    producer.preempted(0, t + 10 * MS)
    producer.resumed(0, t + 50 * MS)
    producer.send(0, t + 60 * MS)
    producer.receive(0, t + 67 * MS)
    producer.output(0, 1, t + 100 * MS)
    producer.end(0, 0, t + 100 * MS)
    for _ in range(3):
        producer.begin(0, 10, t)
        producer.end(0, TIMEOUT, t + MS)
    producer.begin(0, 10, t)
    producer.refuse(0, t + MS)
    producer.begin(1, 10, t)
    producer.step_begin(0, 31, t)
    producer.batch(0, 512, 1, 30, 0, 41000, 0)
    producer.step_end(0, t + 20 * MS)
    producer.pause_span(producer.pause("<i>gc"), t, t + 120 * MS)
    producer.sample_cpu_wait(times=2)
    producer.nan_outputs(2)
