"""Reads a workbook that `pandapower.to_excel` wrote, and that someone may have edited since."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

import openpyxl
import pandas as pd
from pandapower import convert_format, create_empty_network
from pandapower.io_utils import from_dict_of_dfs

from gridwright.errors import InputError
from gridwright.files import parse_json, read_bytes
from gridwright.grid.network_file import vet
from gridwright.network_files import note_on
from gridwright.network_files.archives import open_archive
from gridwright.opf.fields import plain

MAX_CELLS = 20_000_000
# pandapower decodes these columns as tagged JSON, which can name any class.
_JSON_COLUMNS = ("object", "recycle", "q_max_characteristic", "q_min_characteristic", "geo")
# A new table lacks these, so they are what people add to a sheet.
_OPTIONAL_COLUMNS = {"controllable": "boolean", "max_loading_percent": "float64"} | {
    f"{side}_{quantity}": "float64" for side in ("min", "max") for quantity in ("p_mw", "q_mvar", "vm_pu")
}
_FLAGS = {"true": True, "1": True, "false": False, "0": False}


def read(path: Path) -> tuple[Any, list[str]]:
    sheets = _sheets(path)
    if not {"bus", "parameters", "dtypes"} <= sheets.keys():
        raise InputError(f"{path}: lacks the sheet bus, parameters or dtypes. Save it with pandapower.to_excel.")
    net, types = create_empty_network(), sheets["dtypes"]
    for name in list(sheets):
        if (meant := name.strip().lower()) != name and meant in net:
            raise InputError(f"{path}: pandapower would pass over the sheet {name!r}. Name it {meant!r}.")
    saved = {*types.element, "parameters", "dtypes", "user_pf_options"}
    strange = [name for name in sheets if not (name in saved or name in net or name.endswith(("_types", "_profiles")))]
    for name in strange:
        del sheets[name]
    for name, table in sheets.items():
        standard = net[name].dtypes.astype(str).to_dict() if isinstance(net.get(name), pd.DataFrame) else {}
        is_numbered = table.index.inferred_type in ("integer", "floating", "empty") and not table.index.hasnans
        if standard and not (is_numbered and table.index.is_unique):
            layout = "the headings must be the first row, and each row needs an index of its own in the first column"
            raise InputError(f"{path}, {name}: {layout}.")
        given = types[types.element == name]
        columns = (_OPTIONAL_COLUMNS | standard if standard else {}) | dict(zip(given.column, given.dtype, strict=True))
        source = f"{path}, {name}"
        sheets[name] = _typed(_headed(table, columns, source) if standard else table, columns, source)
    net = from_dict_of_dfs(sheets, net)
    convert_format(net)
    return net, note_on("These sheets are not pandapower's tables, and were left out", strange)


def _sheets(path: Path) -> dict[str, Any]:
    """Cells keep the types that they were saved with, so that a name such as 007 or NA stays as it is."""
    content = read_bytes(path)
    book, results = (
        openpyxl.load_workbook(open_archive(content, path).fp, read_only=True, data_only=each) for each in (False, True)
    )
    sheets, n_cells = {}, 0
    for sheet in book.worksheets:
        sheet.reset_dimensions()
        rows: list[tuple[Any, ...]] = []
        for row in sheet.iter_rows():
            if (n_cells := n_cells + max(len(row), len(rows[0]) if rows else 1)) > MAX_CELLS:
                raise InputError(f"{path}: has more than the limit of {MAX_CELLS:,} cells.")
            rows.append(row)
        if rows := [row for row in _values(rows, results[sheet.title]) if any(cell is not None for cell in row)]:
            header = rows[0]
            table = pd.DataFrame(rows[1:], dtype=object).reindex(columns=range(len(header))).set_index(0)
            table.columns = [name.strip() if isinstance(name, str) else name for name in header[1:]]
            sheets[sheet.title] = table.loc[:, table.columns.notna()].rename_axis(None)
    return sheets


def _values(rows: list[tuple[Any, ...]], results: Any) -> list[tuple[Any, ...]]:
    """A formula gives its saved result. With none, it stays text, so that it is not taken for an empty cell."""
    if not any(cell.data_type == "f" for row in rows for cell in row):
        return [tuple(cell.value for cell in row) for row in rows]
    names = [place for place, cell in enumerate(rows[0]) if cell.value == "name"]

    def value(place: int, cell: Any, result: Any) -> Any:
        # pandapower saves a name such as =A1+K2 as a formula whose result is 0.
        is_unsolved = (result.value is None and result.data_type == "n") or (place in names and result.value == 0)
        return cell.value if is_unsolved else result.value

    results.reset_dimensions()
    return [
        tuple(value(place, *pair) for place, pair in enumerate(zip(*both, strict=True)))
        for both in zip(rows, results.iter_rows(), strict=True)
    ]


def _headed(table: Any, known: Collection[str], source: str) -> Any:
    """Under a heading such as Max P MW, a limit would be kept as a remark, and would bind nothing."""
    spelling = {plain(name): name for name in known}
    table.columns = [name if name in known else spelling.get(plain(name), name) for name in table.columns]
    if len(repeated := table.columns[table.columns.duplicated()]):
        raise InputError(f"{source}: the column {repeated[0]} is there twice. Keep one.")
    return table


def _typed(table: Any, types: dict[str, str], source: str) -> Any:
    """pandapower would read an empty flag, or the text FALSE, as true."""
    for column in table.columns:
        values, kind = table[column], types.get(column, "")
        if column in _JSON_COLUMNS:
            # pandapower writes a missing value, such as a bus's place, as NaN, and then cannot read that.
            texts = ("null" if not cell or (column == "geo" and "NaN" in cell) else cell for cell in values)
            table[column] = [json.dumps(vet(parse_json(text, source), source)) for text in texts]
            continue
        if kind.startswith("bool"):
            typed, needed = values.map(lambda cell: _FLAGS.get(str(cell).strip().lower())), "TRUE or FALSE"
        elif kind.lower().startswith(("float", "int", "uint")):
            typed, needed = pd.to_numeric(values, errors="coerce"), "a number"
            if not kind.lower().startswith("float"):  # casting would round 4.5 down, and wrap -4 around
                is_unsigned = kind.lower().startswith("u")
                typed = typed.where((typed % 1 == 0) & ((typed >= 0) | (not is_unsigned)))
                needed = "a whole number" + ", 0 or more" * is_unsigned
        else:
            table[column] = values if kind else values.infer_objects()
            continue
        may_be_empty = kind.startswith(("float", "Int", "UInt", "boolean"))
        if (unread := typed.isna() & (values.notna() | (not may_be_empty))).any():
            index = unread.idxmax()
            found = "is empty" if pd.isna(values[index]) else f"holds {values[index]!r}"
            raise InputError(f"{source}: {column} at index {index} {found}, and must be {needed}.")
        table[column] = typed.astype(kind)
    return table
