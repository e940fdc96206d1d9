"""The command that solves an OPF."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

import gridwright
from gridwright.cli.printing.terminal import Json, print_json, print_table, say
from gridwright.errors import InputError

if TYPE_CHECKING:
    from gridwright.opf.results import OpfResult, PeriodResult

SHOWN_ROWS = 20
BUSIEST_BRANCHES = 5

_SOURCES = ("ext_grid", "gen", "storage", "dcline", "sgen")
_BRANCHES = ("branch", "line", "trafo", "trafo3w", "impedance")


def opf(
    specification: Annotated[Path | None, Argument(metavar="[SPEC]", help="A specification, in JSON or YAML.")] = None,
    ask: Annotated[str | None, Option(metavar="TEXT", help="A request in words, in place of SPEC.")] = None,
    model: Annotated[str | None, Option(help="The model that reads the request, such as openai:gpt-5.6-sol.")] = None,
    value: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Bind a directional patch. Repeat for several.")
    ] = None,
    strategy: Annotated[int | None, Option(min=1, max=2, help="Bind the values recorded for this strategy.")] = None,
    data: Annotated[Path | None, Option(help="A ProOPF checkout or a folder of cases, to look in first.")] = None,
    lenient: Annotated[bool, Option("--lenient", help="Report a patch on an absent element, and go on.")] = False,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write the results to a .csv or .xlsx file.")] = None,
    as_json: Json = False,
) -> None:
    """Solve an optimal power flow. Exits with 1 if the time runs out or the solvers fail."""
    if (specification is None) == (ask is None):
        raise InputError('Give either a specification\'s file, or a request with --ask "..." --model MODEL.')
    if (ask is None) != (model is None):
        raise InputError("--ask and --model go together: the model reads the request. Give both, or neither.")
    chosen: Any = strategy
    values, understood = dict(map(_binding, value or ())), {}
    if ask is not None and model is not None:
        understood = gridwright.ask_opf(ask, model=model, data=data)
        if not as_json:
            say(f"Understood as:\n{json.dumps(understood, indent=2)}\n")
    result = gridwright.solve_opf(
        specification or understood, values=values, strategy=chosen, data=data, lenient=lenient, out=out
    )
    if as_json:
        print_json(({"specification": understood} if understood else {}) | dict(result))
    else:
        print_result(result)
    raise Exit(1 if result.status in ("time_limit", "solver_failure") else 0)


def print_result(result: "OpfResult") -> None:
    asked = result.requested_solver
    instead = f", in place of {asked}" if asked and asked.lower() != result.solver.lower() else ""
    solver = f" ({result.solver}{instead})" if result.solver else ""
    say(f"{result.case}, {result.problem}: {result.status.replace('_', ' ')}{solver}")
    for line in filter(None, [result.message, *(f"Warning: {warning}" for warning in result.warnings)]):
        say(line)
    if result.status == "time_limit":
        say("Raise solving_requirements.time_limit_s, or mip_gap if there are integers, and run it again.")
    if result.objective is None:
        return
    gap = f", within {result.gap:.2%} of the best possible" if result.gap and result.gap >= 5e-5 else ""
    say(f"Objective: {result.objective:.4f} {result.objective_unit}{gap}")
    _show(["Term", result.objective_unit], [(name, f"{cost:.4f}") for name, cost in result.objective_terms.items()])
    _show_dispatch(result)
    limits = sorted(result.binding, key=lambda limit: -limit.shadow_price)
    _show(
        ["Binding limit", "Side", "Element", "Period", "Shadow price"],
        [(b.constraint, b.side, b.element, b.period, f"{b.shadow_price:.4f} per {b.unit}") for b in limits],
    )


def _show_dispatch(result: "OpfResult") -> None:
    rows = []
    for number, period in enumerate(result.periods, 1):
        units, buses, branches = period.generators, period.buses, period.branches
        prices = [row["price_usd_per_mwh"] for _, row in _elements(period, "bus") if row["energised"]]
        voltages = [vm for vm in buses.vm_pu or () if vm]
        voltage = f"{min(voltages):.4f} to {max(voltages):.4f}" if voltages else "-"
        made, served = f"{sum(units.p_mw):.2f}", f"{sum(buses.demand_mw):.2f}"
        rows.append(
            (period.time or number, sum(units.on), made, served, f"{min(prices):.2f} to {max(prices):.2f}", voltage)
        )
    _show(["Period", "Running", "Generation MW", "Demand MW", "Price $/MWh", "Voltage p.u."], rows)
    _show_loading(result)
    if len(result.periods) > 1:
        _show_energy(result)
        return
    if period.tables.keys() & {"ext_grid", "line", "trafo"}:
        outputs = [
            (
                element,
                f"{row['p_mw']:z.2f}" if row["on"] else "off",
                f"{row['q_mvar']:z.2f}" if "q_mvar" in row else "-",
            )
            for element, row in _elements(period, *_SOURCES)
        ]
        _show(["Element", "MW", "MVAr"], outputs)
        _show(["Open branch"], [(element,) for element, row in _elements(period, *_BRANCHES) if not row["closed"]])
    else:
        reactive = [f"{q:z.2f}" for q in units.q_mvar] if units.q_mvar else ["-"] * len(units.bus)
        numbered = enumerate(zip(units.bus, units.on, units.p_mw, reactive, strict=True), 1)
        _show(
            ["Generator", "Bus", "MW", "MVAr"],
            [(n, bus, f"{p:z.2f}" if on else "off", q) for n, (bus, on, p, q) in numbered],
        )
        if branches:
            states = enumerate(zip(branches.from_bus, branches.to_bus, branches.closed, strict=True), 1)
            _show(
                ["Open branch", "From", "To"], [(row, start, end) for row, (start, end, closed) in states if not closed]
            )
    totals = {name: sum(each) if isinstance(each, list) else each for name, each in period.details.items()}
    _show(["Quantity", "Total"], [(name, f"{total:z.4f}") for name, total in totals.items()])


def _show_loading(result: "OpfResult") -> None:
    peaks: dict[str, tuple[float, str | int]] = {}
    for number, period in enumerate(result.periods, 1):
        for element, row in _elements(period, *_BRANCHES):
            if (row["loading_percent"] or 0) > peaks.get(element, (0,))[0] + 1e-6:
                peaks[element] = row["loading_percent"], period.time or number
    worst = sorted(peaks.items(), key=lambda peak: -peak[1][0])[:BUSIEST_BRANCHES]
    _show(["Busiest branch", "Loading %", "Period"], [(name, f"{most:.1f}", when) for name, (most, when) in worst])


def _show_energy(result: "OpfResult") -> None:
    """The range of each source over the periods, and the load that was lost."""
    outputs: dict[str, list[float]] = {}
    lost: dict[str, float] = {}
    for period in result.periods:
        for element, row in _elements(period, *_SOURCES):
            outputs.setdefault(element, []).append(row["p_mw"])
        for element, row in _elements(period, "load"):
            lost[element] = max(lost.get(element, 0), row["shed_mw"])
    ranges = [(name, *(f"{mw:z.2f}" for mw in (min(p), sum(p) / len(p), max(p)))) for name, p in outputs.items()]
    _show(["Element", "Least MW", "Mean MW", "Most MW"], ranges)
    _show(["Shed load", "Most MW"], [(name, f"{mw:.4f}") for name, mw in lost.items() if mw >= 5e-5])


def _elements(period: "PeriodResult", *tables: str) -> Iterator[tuple[str, dict[str, Any]]]:
    for table in tables:
        columns = period.tables.get(table, {})
        for cells in zip(*columns.values(), strict=True):
            row = dict(zip(columns, cells, strict=True))
            yield f"{table} {row['index']}" + (f" {row['name']!r}" if row["name"] else ""), row


def _show(headings: list[str], rows: list[Any]) -> None:
    if rows:
        say()
        print_table(headings, rows[:SHOWN_ROWS])
    if len(rows) > SHOWN_ROWS:
        say(f"... and {len(rows) - SHOWN_ROWS} more; --json and --out have them all")


def _binding(text: str) -> tuple[str, float]:
    name, _, number = text.partition("=")
    try:
        return name.strip(), float(number)
    except ValueError:
        raise InputError(f"--set {text}: write a name and a number, as in --set bus_PD_3=89.5.") from None
