"""Export requests, read by the official protobuf classes. Reading one checks what receivers take on trust."""

import math
from dataclasses import dataclass

from google.protobuf.unknown_fields import UnknownFieldSet
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

DELTA, CUMULATIVE = 1, 2
NO_VALUE = 1


def plain(value):
    kind = value.WhichOneof("value")
    return [plain(item) for item in value.array_value.values] if kind == "array_value" else getattr(value, kind)


def attributes(pairs):
    found = {pair.key: plain(pair.value) for pair in pairs}
    assert len(found) == len(pairs), "a key is there twice"
    return found


def parse(kind, body):
    """A field with a wrong number or type would be kept as an unknown one."""
    request = kind.FromString(body)
    pending = [request]
    while pending:
        message = pending.pop()
        assert not UnknownFieldSet(message), message
        for field, value in message.ListFields():
            if field.message_type:
                pending.extend(value if field.is_repeated else [value])
    return request


@dataclass
class Point:
    metric: object
    kind: str
    data: object
    labels: dict

    @property
    def name(self):
        return self.metric.name

    @property
    def temporality(self):
        return getattr(getattr(self.metric, self.kind), "aggregation_temporality", None)

    @property
    def is_gone(self):
        return self.data.flags == NO_VALUE

    @property
    def amount(self):
        """Its value, or its count of samples."""
        return self.data.as_double if self.kind in ("sum", "gauge") else self.data.count

    def buckets(self, sign="positive"):
        """An exponential histogram's counts by index, without the empty ones."""
        side = getattr(self.data, sign)
        return {side.offset + at: count for at, count in enumerate(side.bucket_counts) if count}

    def exemplars(self):
        return [
            (
                exemplar.as_double,
                exemplar.trace_id.hex(),
                exemplar.span_id.hex(),
                attributes(exemplar.filtered_attributes),
            )
            for exemplar in self.data.exemplars
        ]


def bucket_index(value, scale):
    """Bucket i holds the magnitudes in (b^i, b^(i+1)]."""
    return math.ceil(math.log2(abs(value)) * 2.0**scale) - 1


def check_histogram(point):
    data = point.data
    if point.kind == "histogram":
        assert len(data.bucket_counts) == len(data.explicit_bounds) + 1
        assert list(data.explicit_bounds) == sorted(set(filter(math.isfinite, data.explicit_bounds)))
        assert sum(data.bucket_counts) == data.count
    else:
        assert -4 <= data.scale <= 8
        assert max(len(data.positive.bucket_counts), len(data.negative.bucket_counts)) <= 160
        assert data.zero_count + sum(data.positive.bucket_counts) + sum(data.negative.bucket_counts) == data.count
        assert len(data.exemplars) <= 20
    assert data.count or not data.sum
    if data.HasField("min") and data.HasField("sum"):
        assert data.min * (1 - 1e-9) <= data.sum / data.count <= data.max * (1 + 1e-9)


def check_point(point):
    data = point.data
    assert data.time_unix_nano > 1e18
    if point.kind != "gauge":
        assert 0 < data.start_time_unix_nano < data.time_unix_nano
    if point.kind in ("sum", "gauge"):
        assert (data.WhichOneof("value") is None) == point.is_gone
    if point.kind == "sum":
        assert point.metric.sum.is_monotonic and data.as_double >= 0
    if point.kind.endswith("histogram"):
        check_histogram(point)
    assert point.temporality in (None, DELTA, CUMULATIVE)
    exemplars = getattr(data, "exemplars", [])
    assert all(len(exemplar.trace_id) in (0, 16) and len(exemplar.span_id) in (0, 8) for exemplar in exemplars)
    times = [exemplar.time_unix_nano for exemplar in exemplars]
    assert times == sorted(times)


def read_metrics(body):
    """The resource's attributes, and the points."""
    (group,) = parse(ExportMetricsServiceRequest, body).resource_metrics
    (scoped,) = group.scope_metrics
    assert scoped.scope.name == "infermeter"
    points = []
    for metric in scoped.metrics:
        kind = metric.WhichOneof("data")
        assert getattr(metric, kind).data_points
        points += [Point(metric, kind, data, attributes(data.attributes)) for data in getattr(metric, kind).data_points]
    for point in points:
        check_point(point)
    assert points
    return attributes(group.resource.attributes), points


@dataclass
class Request:
    """A server span with its children."""

    span: object
    attributes: dict
    children: list

    @property
    def id(self):
        return self.attributes.get("gen_ai.response.id")

    def stages(self):
        """The name of each child, and its start and end in milliseconds from the request's begin."""
        begin = self.span.start_time_unix_nano
        return [
            (child.name, (child.start_time_unix_nano - begin) / 1e6, (child.end_time_unix_nano - begin) / 1e6)
            for child in self.children
        ]


def read_traces(body):
    """The resource's attributes, and the requests."""
    (group,) = parse(ExportTraceServiceRequest, body).resource_spans
    (scoped,) = group.scope_spans
    requests = {}
    for span in scoped.spans:
        assert len(span.trace_id) == 16 and len(span.span_id) == 8 and len(span.parent_span_id) in (0, 8)
        assert any(span.trace_id) and any(span.span_id) and span.flags & 1
        assert 1e18 < span.start_time_unix_nano <= span.end_time_unix_nano
        if span.kind == span.SPAN_KIND_SERVER:
            requests[span.span_id] = Request(span, attributes(span.attributes), [])
            continue
        parent = requests[span.parent_span_id]
        assert span.trace_id == parent.span.trace_id
        assert parent.span.start_time_unix_nano <= span.start_time_unix_nano
        assert span.end_time_unix_nano <= parent.span.end_time_unix_nano
        parent.children.append(span)
    assert len({span.span_id for span in scoped.spans}) == len(scoped.spans) > 0
    return attributes(group.resource.attributes), list(requests.values())
