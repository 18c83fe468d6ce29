"""What the daemon has recorded."""

import json
from collections import Counter
from urllib.parse import urlencode

from e2e.servers.replies import Said
from harness import wait_until


def row_of(daemon, request_id):
    """Its row in /requests, once it has ended."""

    def ended():
        rows = json.loads(daemon.get(f"/requests?{urlencode({'id': request_id})}"))["requests"]
        return [row for row in rows if row["outcome"] != "open"]

    (row,) = wait_until(ended)
    return row


def as_said(row):
    return Said(row["outcome"], row["prompt_tokens"], row["cached_tokens"], row["output_tokens"])


def outcomes(daemon):
    counts = Counter()
    for labels, count in daemon.scrape().find("infermeter_requests_total"):
        counts[labels["outcome"]] += int(count)
    return +counts


def tokens(daemon):
    scrape = daemon.scrape()
    assert scrape.ledger()[1:] == (0, 0)
    names = {
        "prompt": "prompt",
        "cached": "cached_prompt",
        "generated": "generated",
        "estimated": "estimated",
        "drafted": "spec_draft",
        "accepted": "spec_accepted",
    }
    return Counter({key: int(scrape(f"infermeter_{name}_tokens_total") or 0) for key, name in names.items()})
