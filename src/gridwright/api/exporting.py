"""`export`, for the formats that go to a file or a collector."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import urlsplit

from gridwright.analysis.spreadsheets import write_csv, write_parquet
from gridwright.api.reading import export, open_run, writing
from gridwright.errors import InputError, suggest
from gridwright.files import to_json
from gridwright.sweep.store import FILE_NAME, Store

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan

Format = Literal["jsonl", "csv", "parquet", "otlp"]
_FILE_NAMES = {"jsonl": "episodes.jsonl", "csv": "episodes.csv", "parquet": "episodes.parquet", "otlp": "otlp.jsonl"}
_COLLECTOR_VARIABLES = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")


def export_file(run: str | Path, format: Format, *, out: str | Path | None = None, traces: bool = False) -> Path:
    """Writes the episodes that have been run, by default into the run's folder, and gives the file's path."""
    if format not in _FILE_NAMES:
        raise InputError(f"format: unknown format {format!r}. {suggest(format, _FILE_NAMES)}")
    with open_run(run) as store:
        path = Path(out).expanduser() if out else store.folder / _FILE_NAMES[format]
        if path.is_dir() or path.name.startswith(FILE_NAME):
            raise InputError(f"{path}: is a folder or a run's own file. Name a file to write.")
        draft = path.with_name(path.name + ".part")
        with writing(path):
            if format in ("csv", "parquet"):
                rows = [_as_row(record) for record in export(run, traces=traces)]
                (write_csv if format == "csv" else write_parquet)(draft, rows)
            else:
                with draft.open("w", encoding="utf-8", newline="\n") as file:
                    file.writelines(_otlp_lines(store) if format == "otlp" else _json_lines(run, traces))
            draft.replace(path)
    return path


def send_traces(run: str | Path, endpoint: str | None = None) -> int:
    """Sends each episode's trace to an OTLP/HTTP collector, and gives their number.

    With no `endpoint`, OpenTelemetry's usual variables must name one.
    """
    from gridwright.analysis import otlp

    if endpoint is None and not collector_is_named():
        raise InputError(f"No collector is named. Give an endpoint, or set {_COLLECTOR_VARIABLES[-1]}.")
    if endpoint is not None:
        if not endpoint.startswith(("http://", "https://")):
            raise InputError(f"endpoint: {endpoint!r} is not an HTTP address, such as http://localhost:4318.")
        if urlsplit(endpoint).path in ("", "/"):
            endpoint = endpoint.rstrip("/") + "/v1/traces"
    with open_run(run) as store:
        return otlp.send(_traces(store), endpoint)


def collector_is_named() -> bool:
    return any(map(os.environ.get, _COLLECTOR_VARIABLES))


def _as_row(record: dict[str, Any]) -> dict[str, Any]:
    """Turns are left to jsonl, as they would overflow a spreadsheet's cell."""
    del record["turns"]
    tokens = {f"tokens_{bucket}": count for bucket, count in record.pop("tokens").items()}
    row = record | tokens | {"n_steps": len(record["steps"])}
    return {name: to_json(value) if isinstance(value, dict | list) else value for name, value in row.items()}


def _json_lines(run: str | Path, traces: bool) -> Iterator[str]:
    return (to_json(record) + "\n" for record in export(run, traces=traces))


def _otlp_lines(store: Store) -> Iterator[str]:
    from gridwright.analysis import otlp

    return map(otlp.json_line, _traces(store))


def _traces(store: Store) -> Iterator[Sequence["ReadableSpan"]]:
    from gridwright.analysis import otlp

    for episode in store.episodes(turns=False):
        if spans := store.spans(episode.id):
            yield otlp.readable_spans(episode, spans)
