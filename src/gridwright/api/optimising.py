"""`solve_opf`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from gridwright.files import read_text
from gridwright.opf.cases.reading import case_folder, find_case, read_case
from gridwright.opf.cases.tables import Case
from gridwright.opf.patches import Target
from gridwright.opf.results import OpfResult
from gridwright.opf.solving import solve
from gridwright.opf.specification import Specification
from gridwright.opf.specification_files import as_specification, read_specification


def solve_opf(
    specification: Specification | dict[str, Any] | str | Path,
    *,
    values: Mapping[str, float] | Mapping[Target, float] | None = None,
    strategy: Literal[1, 2] | None = None,
    data: str | Path | None = None,
    net: Any = None,
    lenient: bool = False,
    warm_start: OpfResult | None = None,
) -> OpfResult:
    """Solves a specification, given as an object, as plain data, or as the path of a JSON or YAML file.

    `values` and `strategy` bind its directional patches. `data` is a ProOPF checkout or a folder of cases. `net` is a
    pandapower network to use as the base system. `lenient` reports a patch on an absent element and goes on.
    `warm_start` is the result of a solve that differed only in its numbers.
    """
    folder = None
    if isinstance(specification, str | Path):
        folder = Path(specification).parent
        specification = read_specification(Path(specification))
    bound = as_specification(specification)
    if strategy is not None:
        bound = bound.with_strategy(strategy)
    if values:
        bound = bound.bind(values)
    if net is not None:
        from gridwright.opf.cases.pandapower_nets import case_from_net

        case = case_from_net(net, bound.base_system)
    else:
        case = _base_system(bound.base_system, folder, None if data is None else case_folder(Path(data)))
    return solve(bound, case, lenient=lenient, warm_start=warm_start)


def _base_system(name: str, beside: Path | None, cases: Path | None) -> Case:
    """A path is taken from beside the specification's file. A name is never, so a stray case14.m changes nothing."""
    path = find_case(name, beside if beside and Path(name).suffix and (beside / name).exists() else cases)
    if path.suffix.lower() != ".json":
        return read_case(path)
    from gridwright.grid.network_file import load_net
    from gridwright.grid.state import Network
    from gridwright.opf.cases.pandapower_nets import case_from_net

    return case_from_net(load_net(Network.from_text(read_text(path), str(path))), path.stem)
