"""`opf`: solves an optimal power flow from its specification."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from gridwright.analysis import opf_files
from gridwright.files import user_path
from gridwright.network_files import is_matpower, read_network
from gridwright.opf.cases.reading import case_folder, find_case, read_case
from gridwright.opf.cases.tables import MatpowerCase
from gridwright.opf.patches import Target
from gridwright.opf.results import OpfResult
from gridwright.opf.solving import solve
from gridwright.opf.specification import Specification
from gridwright.opf.specification_files import read_data
from gridwright.opf.study import as_study


def solve_opf(
    specification: Specification | dict[str, Any] | str | Path,
    *,
    values: Mapping[str, float] | Mapping[Target, float] | None = None,
    strategy: Literal[1, 2] | None = None,
    data: str | Path | None = None,
    net: Any = None,
    lenient: bool = False,
    warm_start: OpfResult | None = None,
    out: str | Path | None = None,
) -> OpfResult:
    """Solves a specification, given as an object, as plain data, or as the path of a JSON or YAML file.

    `values` and `strategy` bind its directional patches. `data` is a ProOPF checkout or a folder of cases. `net` is a
    pandapower network to use as the base system. `lenient` reports a patch on an absent element and goes on.
    `warm_start` is the result of a solve that differed only in its numbers. `out` is a .csv or .xlsx file to write the
    results to.
    """
    folder, inputs = None, []
    if isinstance(specification, str | Path):
        source = user_path(specification)
        folder, study = source.parent, as_study(read_data(source), source)
    else:
        study = as_study(specification)
    if strategy is not None:
        study = study.with_strategy(strategy)
    if values:
        study = study.bind(values)
    if net is not None:
        from gridwright.opf.cases.pandapower_nets import case_from_net

        case, notes = case_from_net(net, study.base_system), list[str]()
    else:
        inputs.append(_find(study.base_system, folder, None if data is None else case_folder(user_path(data))))
        case, notes = _read(inputs[0])
    if study.time_series:
        inputs.append((folder or Path()) / user_path(study.time_series.file))
        study, case = study.with_series(case, inputs[-1])
    if out is not None:
        opf_files.check_destination(out := user_path(out), inputs)
    result = solve(study, case, lenient=lenient, warm_start=warm_start, explain=True, tables=True)
    result.warnings = [*notes, *result.warnings]
    if out is not None:
        opf_files.write_result(out, result)
    return result


def _find(name: str, beside: Path | None, cases: Path | None) -> Path:
    """A path is taken from beside the specification's file. A name is never, so a stray case14.m changes nothing."""
    is_path = bool(Path(name).suffix) or len(Path(name).parts) > 1 or name.endswith("/")
    path = user_path(name)
    if beside and is_path and (beside / path).exists():
        return beside / path
    return path if is_path and path.is_dir() else find_case(name, cases)


def _read(path: Path) -> tuple[MatpowerCase, list[str]]:
    """The case, and what its file holds that it does not."""
    if is_matpower(path):
        return read_case(path), []
    from gridwright.opf.cases.pandapower_nets import case_from_net

    read = read_network(path)
    return case_from_net(read.net, path.stem), read.notes
