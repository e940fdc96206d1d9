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
    """Solve an optimal power flow.

    Args:
        specification: A `Specification`, a dict of the same form, or the path of a JSON or YAML file.
        values: A value for each patch that has only a direction, by a name such as `bus_PD_3` or a key such as
            `("branch", (10, 17), "BR_X")`.
        strategy: Use this set of the test values that a ProOPF record carries.
        data: A folder of case files, or a copy of ProOPF's repository, to look in before MATPOWER's cases.
        net: A pandapower network to use as the base system. It is not changed.
        lenient: Warn and go on after a patch to an element that does not exist, a list of the wrong length, or a value
            that goes against its direction.
        warm_start: The result of a problem that differed only in its numbers, to start from.
        out: A `.csv` or `.xlsx` file to write the results to.

    Returns:
        The result. A problem with no solution raises no error, so check `solved` or `status`.

    Raises:
        InputError: The specification, the network or the time series is wrong, or is too large.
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
