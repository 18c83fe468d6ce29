"""The daemon's time to first token is the clients' own."""

from statistics import mean, median

import pytest

from e2e.servers import asks, records, wire
from e2e.servers.replies import seconds_to_first_output


def compare(server, proxy, daemon, show, clients):
    """The daemon's mean over the clients', and by how many milliseconds the daemon is usually earlier."""
    calls = wire.call_at_once(proxy.port, asks.generations(server, stream=True), clients)
    measured = [seconds_to_first_output(call) for call in calls]
    recorded = [records.row_of(daemon, call.trace_id)["time_to_first_token_seconds"] for call in calls]
    scrape = daemon.scrape()
    assert scrape("infermeter_time_to_first_token_seconds_count") == len(calls)
    daemons_mean = scrape("infermeter_time_to_first_token_seconds_sum") / len(calls)
    differences = sorted(1e3 * (theirs - ours) for theirs, ours in zip(measured, recorded, strict=True))
    show(
        f"first token of {len(calls)} streams, {clients} at once: clients {1e3 * mean(measured):.2f} ms, "
        f"daemon {1e3 * daemons_mean:.2f} ms ({daemons_mean / mean(measured) - 1:+.3%}); "
        f"earlier by {median(differences):.2f} ms in the median and {differences[-1]:.2f} ms at most"
    )
    # The proxy sees a request after its client has sent it, and an output before its client does.
    assert differences[0] > 0
    return daemons_mean / mean(measured), median(differences)


def test_the_mean_under_load_is_within_one_percent(server, proxy, daemon, show):
    ratio, _ = compare(server, proxy, daemon, show, clients=8)
    assert ratio == pytest.approx(1, abs=0.01)


def test_a_lone_clients_time_is_within_two_milliseconds(server, proxy, daemon, show):
    """With no queue, 1% is less than a busy machine may take to wake the proxy or the client."""
    _, usual_difference_ms = compare(server, proxy, daemon, show, clients=1)
    assert usual_difference_ms < 2
