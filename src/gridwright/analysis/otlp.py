"""Stored traces in OpenTelemetry's protocol: sent to a collector, or as lines of OTLP JSON."""

import base64
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from google.protobuf.json_format import MessageToDict  # type: ignore[import-untyped]
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode

from gridwright.errors import StoppedEarlyError
from gridwright.files import to_json
from gridwright.store.conventions import ERROR_TYPE
from gridwright.store.records import Span
from gridwright.store.store import Store, StoredEpisode
from gridwright.tasks.protocol import FLAGGED
from gridwright.tasks.records import Outcome

_RESOURCE, _SCOPE = Resource({"service.name": "gridwright"}), InstrumentationScope("gridwright")
_ID_FIELDS = ("traceId", "spanId", "parentSpanId")


def traces_in(store: Store, replaced: bool) -> Iterator[list[ReadableSpan]]:
    for episode in store.episodes(turns=False, replaced=replaced):
        if episode.outcome and (spans := store.spans(episode.id)):
            yield _trace(episode, episode.outcome, spans)


def _trace(episode: StoredEpisode, outcome: Outcome, spans: Sequence[Span]) -> list[ReadableSpan]:
    """An episode's spans for export. The root names the episode, and has an event for each finding."""
    about = {
        "episode": episode.id,
        "repeat": episode.repeat,
        "model": episode.arm.model,
        "tools": episode.arm.tools,
        "no_llm": episode.arm.no_llm,
        "flagged": episode.tags.get(FLAGGED),
        "replaced": episode.replaced,
        "primary_cause": outcome.primary_cause,
        **{name: to_json(it) if isinstance(it, dict | list) else it for name, it in episode.arm.axes.items()},
    }
    readable = []
    for span in spans:
        attributes = span.attributes
        events = [Event(each["name"], _encodable(each["attributes"]), each["time_ns"]) for each in span.events]
        if span.parent_id is None:
            attributes = attributes | {f"gridwright.{name}": value for name, value in about.items()}
            events += [
                Event("gridwright.finding", _encodable(dict(finding) | {"plan": to_json(finding.plan)}), span.end_ns)
                for finding in outcome.failure_modes
            ]
        failed = span.error or ERROR_TYPE in attributes
        readable.append(
            ReadableSpan(
                name=_encodable(span.name),
                context=_context(span.trace_id, span.span_id),
                parent=_context(span.trace_id, span.parent_id) if span.parent_id else None,
                resource=_RESOURCE,
                attributes=_encodable(attributes),
                events=events,
                kind=SpanKind[span.kind],
                status=Status(StatusCode.ERROR, _encodable(span.error)) if failed else Status(),
                start_time=span.start_ns,
                end_time=span.end_ns,
                instrumentation_scope=_SCOPE,
            )
        )
    return readable


def as_json(trace: Sequence[ReadableSpan]) -> dict[str, Any]:
    request: dict[str, Any] = MessageToDict(encode_spans(trace), use_integers_for_enums=True)
    for span in request["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        # OTLP departs from protobuf's JSON mapping here: ids are hexadecimal, not base64.
        span |= {name: base64.b64decode(span[name]).hex() for name in _ID_FIELDS if name in span}
    return request


def send(traces: Iterable[Sequence[ReadableSpan]], endpoint: str | None) -> int:
    """Sends one request for each trace, since batching would drop spans. OTEL's variables give the default endpoint."""
    exporter, sent = OTLPSpanExporter(endpoint), 0
    try:
        for trace in traces:
            if exporter.export(trace) is not SpanExportResult.SUCCESS:
                raise StoppedEarlyError(
                    f"The collector took {sent} traces and then failed. Check it, and export again."
                )
            sent += 1
    finally:
        exporter.shutdown()  # type: ignore[no-untyped-call]
    return sent


def _context(trace_id: str, span_id: str) -> SpanContext:
    return SpanContext(int(trace_id, 16), int(span_id, 16), is_remote=False)


def _encodable(value: Any) -> Any:
    """Protobuf takes neither None nor half a surrogate pair."""
    if isinstance(value, dict):
        return {name: _encodable(each) for name, each in value.items() if each is not None}
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value
