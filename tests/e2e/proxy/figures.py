"""What the daemon says of a proxy's requests."""

import json

from harness import wait_until


def ended(daemon):
    """The oldest first."""
    return json.loads(daemon.get("/requests?order=latest&limit=1000"))["requests"][::-1]


def only_ended(daemon):
    (request,) = wait_until(lambda: [each for each in ended(daemon) if each["outcome"] != "open"])
    return request


def open_requests(daemon):
    return json.loads(daemon.get("/requests?outcome=open"))["requests"]


def counts(request):
    return request["prompt_tokens"], request["cached_tokens"], request["output_tokens"]


def above_zero(scrape, name, label):
    """A counter's values by one label, summed over the others."""
    values = {}
    for labels, value in scrape.find(f"infermeter_{name}"):
        values[labels.get(label)] = values.get(labels.get(label), 0) + value
    return {key: value for key, value in values.items() if value}


def outcomes(daemon):
    return above_zero(daemon.scrape(), "requests_total", "outcome")


def unmeasured(daemon):
    return above_zero(daemon.scrape(), "proxy_unmeasured_total", "reason")


def model_names(daemon):
    return {labels["model_name"] for _, has in daemon.scrape().samples if "model_name" in (labels := dict(has))}
