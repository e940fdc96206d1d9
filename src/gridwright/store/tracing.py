"""Makes OpenTelemetry spans, collects each episode's for the store, and exports them if OTEL variables ask."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, cast

from opentelemetry.context import Context, attach, detach
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import Span as LiveSpan
from opentelemetry.trace import SpanKind, StatusCode, set_span_in_context

from gridwright.errors import InputError
from gridwright.redaction import redacted
from gridwright.store import conventions as keys
from gridwright.store.queue import Cell
from gridwright.store.records import Span

_CAPTURE_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_CONTENT = {*keys.CONTENT_KEYS, keys.TOOL_ARGUMENTS}
_USAGE = ("gen_ai.usage.", keys.COST_USD)
_QUEUED_SPANS = 32_768  # the default of 2,048 fills in a second or two, and what does not fit is dropped
_BATCH_SPANS_WITH_CONTENT = 32  # collectors refuse a request above a few megabytes


OnChange = Callable[[Callable[[], Sequence[Span]]], None]  # is given a function that returns the trace so far


@dataclass
class _Trace:
    """One running episode's spans."""

    cell: str
    ended: list[Span]
    on_change: OnChange
    open: dict[int, ReadableSpan] = field(default_factory=dict)

    def so_far(self) -> list[Span]:
        return [*self.ended, *map(_stored_form, list(self.open.values()))]


class _Collector(SpanProcessor):
    """Hands each span to its episode as it starts and ends. A batching processor would drop spans under load."""

    def __init__(self, on_span: Callable[[str, Span], None]) -> None:
        self.by_trace, self._on_span = dict[int, _Trace](), on_span

    def on_start(self, span: ReadableSpan, parent_context: Context | None = None) -> None:
        if span.context and (trace := self.by_trace.get(span.context.trace_id)):
            trace.open[span.context.span_id] = span
            trace.on_change(trace.so_far)

    def on_end(self, span: ReadableSpan) -> None:
        if span.context and (trace := self.by_trace.get(span.context.trace_id)):
            trace.open.pop(span.context.span_id, None)
            trace.ended.append(ended := _stored_form(span))
            trace.on_change(trace.so_far)
            self._on_span(trace.cell, ended)


def _stored_form(span: ReadableSpan) -> Span:
    assert span.context
    return Span(
        span_id=f"{span.context.span_id:016x}",
        parent_id=f"{span.parent.span_id:016x}" if span.parent else None,
        trace_id=f"{span.context.trace_id:032x}",
        name=span.name,
        kind=span.kind.name,
        start_ns=span.start_time or 0,
        end_ns=span.end_time or 0,
        error=span.status.description,
        attributes=dict(span.attributes or {}),
        events=[
            {"name": each.name, "time_ns": each.timestamp, "attributes": dict(each.attributes or {})}
            for each in span.events
        ],
    )


class Tracing:
    """A run's own tracer. It leaves the process's global provider alone. Close it, to flush the exporter."""

    def __init__(self, *, export: bool = True, on_span: Callable[[str, Span], None] = lambda *_: None) -> None:
        """`on_span` is given an episode's id and each of its spans, as that ends."""
        # Set explicitly, so that OTEL variables meant for an exporter cannot sample or truncate the stored trace.
        limits = ("span_attributes", "events", "event_attributes", "attribute_length", "span_attribute_length")
        unlimited = SpanLimits(**{f"max_{name}": SpanLimits.UNSET for name in limits})
        resource = Resource.create()
        if str(resource.attributes["service.name"]).startswith("unknown_service"):
            resource = resource.merge(Resource({"service.name": "gridwright"}))
        self._provider = TracerProvider(ALWAYS_ON, resource, shutdown_on_exit=False, span_limits=unlimited)
        self._provider._disabled = False  # OTEL_SDK_DISABLED, for which there is no argument
        self._collector = _Collector(on_span)
        for processor in filter(None, (self._collector, _exporter_from_environment() if export else None)):
            self._provider.add_span_processor(processor)
        self._tracer = self._provider.get_tracer("gridwright")

    def close(self) -> None:
        self._provider.shutdown()

    @contextmanager
    def episode(self, graph: str, cell: Cell, spans: list[Span], on_change: OnChange) -> Iterator[LiveSpan]:
        """Open an episode's root span. Once it ends, `spans` holds the whole trace."""
        trace_id = 0
        try:
            with self.span("invoke_workflow", graph, {keys.WORKFLOW: graph, keys.CASE: cell.case}, Context()) as root:
                trace_id = root.get_span_context().trace_id
                self._collector.by_trace[trace_id] = _Trace(cell.id, spans, on_change)
                self._collector.on_start(cast(ReadableSpan, root))
                yield root
        finally:
            self._collector.by_trace.pop(trace_id, None)

    @contextmanager
    def span(
        self, operation: str, subject: str, attributes: dict[str, Any], parent: Context | None = None
    ) -> Iterator[LiveSpan]:
        kind = SpanKind.CLIENT if operation == "chat" else SpanKind.INTERNAL
        attributes = {keys.OPERATION: operation, **attributes}
        span = self._tracer.start_span(f"{operation} {subject}", parent, kind, attributes)
        token = attach(set_span_in_context(span))
        try:
            yield span
        except Exception as error:
            # The SDK's `record_exception` would store a stack trace, which could hold a key.
            span.set_attribute(keys.ERROR_TYPE, type(error).__name__)
            span.set_status(StatusCode.ERROR, redacted(f"{type(error).__name__}: {error}"))
            raise
        finally:
            detach(token)
            if isinstance(span, ReadableSpan) and span.status.is_unset and keys.ERROR_TYPE in (span.attributes or ()):
                span.set_status(StatusCode.ERROR)  # a failure that was handled inside the span
            span.end()


class _Exporter(BatchSpanProcessor):
    with_content = False  # messages are opt-in, since they describe the user's grid

    def on_end(self, span: ReadableSpan) -> None:
        kept = {
            key: value for key, value in (span.attributes or {}).items() if self.with_content or key not in _CONTENT
        }
        if kept.get(keys.REPLAYED):  # its usage was exported the first time, and a collector would count it twice
            kept = {key: value for key, value in kept.items() if not key.startswith(_USAGE)}
        same = ("name", "context", "parent", "resource", "events", "kind", "status", "start_time", "end_time")
        fields = {name: getattr(span, name) for name in (*same, "instrumentation_scope")}
        super().on_end(ReadableSpan(attributes=kept, **fields))


def _exporter_from_environment() -> SpanProcessor | None:
    exporters = _setting("OTEL_TRACES_EXPORTER")
    asked = "otlp" in exporters if exporters else _otlp_setting("ENDPOINT")
    if not asked or _setting("OTEL_SDK_DISABLED") == "true":
        return None
    if not _otlp_setting("HEADERS").isprintable():  # the SDK would log them, key and all
        raise InputError("OTEL_EXPORTER_OTLP_HEADERS holds a line break or another stray character. Set it again.")
    transport = "grpc" if _otlp_setting("PROTOCOL") == "grpc" else "http"
    try:
        exporter = import_module(f"opentelemetry.exporter.otlp.proto.{transport}.trace_exporter").OTLPSpanExporter()
    except ImportError as error:
        cure = f"pip install opentelemetry-exporter-otlp-proto-{transport}"
        raise InputError(f"OTEL_EXPORTER_OTLP_PROTOCOL: {transport} needs its exporter. Run: {cure}") from error
    queued = None if _setting("OTEL_BSP_MAX_QUEUE_SIZE") else _QUEUED_SPANS
    if _setting(_CAPTURE_CONTENT) not in ("true", "span_only", "span_and_event"):
        return _Exporter(exporter, max_queue_size=queued)
    batch = None if _setting("OTEL_BSP_MAX_EXPORT_BATCH_SIZE") else _BATCH_SPANS_WITH_CONTENT
    processor = _Exporter(exporter, max_queue_size=queued, max_export_batch_size=batch)
    processor.with_content = True
    return processor


def _otlp_setting(name: str) -> str:
    return _setting(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or _setting(f"OTEL_EXPORTER_OTLP_{name}")


def _setting(name: str) -> str:
    return os.environ.get(name, "").strip().lower()
