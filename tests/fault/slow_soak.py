"""`make soak`: the fault test for ten minutes, while the daemon's memory and descriptors are watched."""

import os

import pytest

from fault.launch import SEED, figures_of

SECONDS = int(os.environ.get("SOAK_SECONDS", "600"))
KILLS = 10_000 * SECONDS // 600

# The kept requests and the live engines' steps differ in size from one moment to the next.
HEAP_SLACK_KIB = 512
# Private memory adds the allocator's free space, which swings by some 3 MiB. This bound is for fragmentation.
PRIVATE_SLACK_KIB = 4096


def least_in_each_fifth(samples):
    """The least, since a sample may include a connection that is closing. A leak raises that too."""
    return [min(samples[len(samples) * i // 5 : len(samples) * (i + 1) // 5]) for i in range(5)]


@pytest.mark.timeout(0)
def test_memory_and_descriptors_stay_flat(unshare, tmp_path):
    figures = figures_of(unshare, tmp_path, "--soak", "--seconds", SECONDS, "--kills", KILLS)
    usage = figures.pop("usage")
    print(f"\n{'seed':32}{SEED:>15}")
    for name, value in sorted(figures.items()):
        print(f"{name:32}{value:>15,}")

    floors = {name: least_in_each_fifth(samples) for name, samples in usage.items()}
    for name, values in floors.items():
        print(f"{name}, least in each fifth of the last daemon's life: {values}")
    # The first fifth is for the windows of the last 60 s to fill.
    assert floors["heap_kib"][-1] <= floors["heap_kib"][1] + HEAP_SLACK_KIB
    assert floors["private_kib"][-1] <= floors["private_kib"][1] + PRIVATE_SLACK_KIB
    assert len(set(floors["descriptors"])) == 1
    assert set(floors["mappings"]) == {0}
