"""`make soak`: the fault test for ten minutes, while the daemon's memory and descriptors are watched."""

import os

import pytest

from fault.launch import SEED, figures_of

SECONDS = int(os.environ.get("SOAK_SECONDS", "600"))
KILLS = 10_000 * SECONDS // 600

# The allocator's ebb and flow. Over 10,000 kills, a leak of one small block for each is more.
MEMORY_SLACK_KIB = 256


@pytest.mark.timeout(0)
def test_memory_and_descriptors_stay_flat(unshare, tmp_path):
    figures = figures_of(unshare, tmp_path, "--soak", "--seconds", SECONDS, "--kills", KILLS)
    usage = figures.pop("usage")
    print(f"\n{'seed':32}{SEED:>15}")
    for name, value in sorted(figures.items()):
        print(f"{name:32}{value:>15,}")

    fifths = [usage[len(usage) * i // 5 : len(usage) * (i + 1) // 5] for i in range(5)]
    # The least, since a sample may include a connection that is closing. A leak raises that too.
    floors = {name: [min(sample[name] for sample in fifth) for fifth in fifths] for name in usage[0]}
    for name, values in floors.items():
        print(f"{name}, least in each fifth of the last daemon's life: {values}")
    # The first fifth is for the windows of the last 60 s to fill.
    assert floors["memory_kib"][-1] <= floors["memory_kib"][1] + MEMORY_SLACK_KIB
    assert len(set(floors["descriptors"])) == 1
    assert set(floors["mappings"]) == {0}
