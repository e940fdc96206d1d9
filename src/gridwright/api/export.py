"""`export`, for the formats that go to a file or a collector, and `frame`."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import urlsplit

from gridwright.analysis.labels import labels_in
from gridwright.analysis.own_files import OwnFiles, beside_run
from gridwright.analysis.spreadsheets import write_csv, write_parquet
from gridwright.api.show import export, open_run
from gridwright.errors import InputError, suggest
from gridwright.files import drafted, file_errors, to_json, user_path
from gridwright.store.store import FILE_NAME, Store

if TYPE_CHECKING:
    import pandas

    from gridwright.api.run import RunResult

Format = Literal["jsonl", "csv", "parquet", "otlp"]
_FILE_NAMES = {"jsonl": "episodes.jsonl", "csv": "episodes.csv", "parquet": "episodes.parquet", "otlp": "otlp.jsonl"}
_EXPORT_STARTS = (b'{"id":', b"id,case,repeat,arm,scored,", b"PAR1")
_COLLECTOR_VARIABLES = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")


def export_file(
    run: str | Path, format: Format, *, out: str | Path | None = None, traces: bool = False, replaced: bool = True
) -> Path:
    """Writes the episodes that have been run, and gives the file's path.

    With no `out`, it goes where `report` would write, and under a name that no file of the user's has.
    """
    if format not in _FILE_NAMES:
        raise InputError(f"format: unknown format {format!r}. {suggest(format, _FILE_NAMES)}")

    def write(path: Path) -> None:
        records = export(run, traces=traces, replaced=replaced)
        if format in ("csv", "parquet"):
            (write_csv if format == "csv" else write_parquet)(path, [_as_row(record) for record in records])
            return
        if format == "otlp":
            from gridwright.analysis import otlp

            records = map(otlp.as_json, otlp.traces_in(store, replaced))
        with path.open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(to_json(record) + "\n" for record in records)

    def write_among(files: OwnFiles) -> Path:
        path = files.folder / _FILE_NAMES[format]
        files.adopt([path] if _is_an_export(path, store) else [])
        files.write({(path := files.place_for(path)): write})
        for notice in files.notices:
            logging.getLogger("gridwright").warning(notice)
        return path

    with (
        open_run(run) as store,
        file_errors(Path(out or store.folder), cure="Check the path, or name another with --out."),
    ):
        if not out:
            return beside_run(store.folder, write_among)
        path = user_path(out)
        if path.is_dir() or path.name.startswith(FILE_NAME):
            raise InputError(f"{path}: is a folder or a run's own file. Name a file to write.")
        with drafted(path) as draft:
            write(draft)
        return path


def frame(run: "str | Path | RunResult", *, replaced: bool = False) -> "pandas.DataFrame":
    """A row for each episode that has been run, with the columns of the CSV export and `arm_label`.

    Each sweep axis is a column, empty where it cannot affect the arm. `success` is empty for an episode that is not
    scored, so that a mean does not count it as a failure. `replaced` adds the episodes that an edit has replaced.
    """
    import pandas

    folder = run if isinstance(run, str | os.PathLike) else run.folder
    with open_run(folder) as store:
        labels, axes = labels_in(store), dict.fromkeys(name for arm in store.arms().values() for name in arm.axes)
    rows = [_as_row(record) | {"arm_label": labels[record["arm"]]} for record in export(folder, replaced=replaced)]
    table = pandas.DataFrame(rows)
    table["success"] = pandas.array([row["success"] if row["scored"] else None for row in rows], dtype="boolean")
    for name in axes:  # in this way whole numbers stay whole beside an empty cell
        table[name] = pandas.array([row[name] for row in rows])
    return table


def send_traces(run: str | Path, endpoint: str | None = None, *, replaced: bool = True) -> int:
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
        return otlp.send(otlp.traces_in(store, replaced), endpoint)


def collector_is_named() -> bool:
    return any(map(os.environ.get, _COLLECTOR_VARIABLES))


def _as_row(record: dict[str, Any]) -> dict[str, Any]:
    """Turns are left to jsonl, as they would overflow a spreadsheet's cell."""
    del record["turns"]
    tokens = {f"tokens_{bucket}": count for bucket, count in record.pop("tokens").items()}
    row = record | tokens | {"n_steps": len(record["steps"])}
    return {name: to_json(value) if isinstance(value, dict | list) else value for name, value in row.items()}


def _is_an_export(path: Path, store: Store) -> bool:
    """For a file that is on no record: whether it starts as our exports do, and names one of this run's arms."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(2**20)
    if path.name == _FILE_NAMES["otlp"]:
        return start.startswith(b'{"resourceSpans"') and b"gridwright.episode" in start
    return start.startswith(_EXPORT_STARTS) and any(key.encode() in start for key in store.arms())
