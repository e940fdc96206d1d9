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
from gridwright.store.store import FILE_NAME, OWN_FIELDS, Store

if TYPE_CHECKING:
    import pandas

    from gridwright.api.run import RunResult

Format = Literal["jsonl", "csv", "parquet", "otlp"]
_FILE_NAMES = {"jsonl": "episodes.jsonl", "csv": "episodes.csv", "parquet": "episodes.parquet", "otlp": "otlp.jsonl"}
_EXPORT_STARTS = (b'{"id":', b"id,case,repeat,arm,scored,", b"PAR1")
# What a table has even with no rows, so that code which reads a run that has only just begun finds its columns.
_LEAST_COLUMNS = [name for name in OWN_FIELDS if name not in ("turns", "tokens", "spans")]
_COLLECTOR_VARIABLES = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")


def export_file(
    run: str | Path, format: Format, *, out: str | Path | None = None, traces: bool = False, replaced: bool = True
) -> Path:
    """Write a run's finished episodes, or their traces, to a file.

    Args:
        run: A run's folder, or its campaign's name.
        format: `jsonl`, `csv`, `parquet` or `otlp`.
        out: The file to write, which is overwritten. By default it goes where `report` writes, under a name that no
            file of yours has.
        traces: Add each episode's `spans`.
        replaced: Include the episodes that an edit has replaced.

    Returns:
        The file's path.

    Raises:
        InputError: The format is unknown, or the file cannot be written.
    """
    if format not in _FILE_NAMES:
        raise InputError(f"format: unknown format {format!r}. {suggest(format, _FILE_NAMES)}")

    def write(path: Path) -> None:
        records = export(run, traces=traces, replaced=replaced)
        if format in ("csv", "parquet"):
            rows = [_as_row(record) for record in records]
            (write_csv if format == "csv" else write_parquet)(path, rows, _LEAST_COLUMNS)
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
    """Give a run's finished episodes as a pandas table.

    Args:
        run: A run's folder, its campaign's name, or the result of `run`.
        replaced: Include the episodes that an edit has replaced.

    Returns:
        A row for each episode, with the columns of the CSV export, `arm_label`, and a column for each swept setting.
        `success` is empty if the episode is not scored, so a mean does not count it as a failure. Unlike a report, the
        table includes flagged cases.
    """
    import pandas

    folder = run if isinstance(run, str | os.PathLike) else run.folder
    with open_run(folder) as store:
        labels, axes = labels_in(store), dict.fromkeys(name for arm in store.arms().values() for name in arm.axes)
    rows = [_as_row(record) | {"arm_label": labels[record["arm"]]} for record in export(folder, replaced=replaced)]
    table = pandas.DataFrame(rows, columns=None if rows else [*_LEAST_COLUMNS, "arm_label"])
    table["success"] = pandas.array([row["success"] if row["scored"] else None for row in rows], dtype="boolean")
    for name in axes:  # in this way whole numbers stay whole beside an empty cell
        table[name] = pandas.array([row[name] for row in rows])
    return table


def send_traces(run: str | Path, endpoint: str | None = None, *, replaced: bool = True) -> int:
    """Send a run's traces, with their prompts and replies, to an OTLP/HTTP collector.

    Args:
        run: A run's folder, or its campaign's name.
        endpoint: The collector's address. By default it is read from `OTEL_EXPORTER_OTLP_ENDPOINT`.
        replaced: Include the episodes that an edit has replaced.

    Returns:
        The number of traces sent.

    Raises:
        InputError: No collector is named, or its address is not HTTP.
        StoppedEarlyError: The collector failed part-way.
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
