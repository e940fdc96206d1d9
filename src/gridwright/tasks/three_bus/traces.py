"""Reads and writes a table of Gauss-Seidel iterations, and reports the reference solver's result."""

import cmath
import math
import re
from collections.abc import Mapping
from typing import Any

from gridwright.tasks.three_bus.gauss_seidel import FLAT_START, MAX_ITERATIONS, Voltages, solve
from gridwright.tasks.three_bus.markup import IMAGINARY, REAL, START, cells, number, plain
from gridwright.tasks.three_bus.network import ThreeBusNetwork

Trace = Mapping[int, Voltages]  # by iteration, from 1; a reply may skip some

_PHASOR = re.compile(
    rf"{START}(?P<first>{REAL}) ?(?:(?P<imaginary>{IMAGINARY})|(?:pu )?∠ ?\(?(?P<angle>{REAL})(?P<radians> ?rad)?)",
    re.I,
)
_ROW = re.compile(r"\W{0,3}(?:iter\w{0,5}\.? ?|k ?= ?)?(\d{1,2})(?:[ :|&)]|[.,](?!\d))(.*)", re.I)
_NUMBER = re.compile(rf"{START}[-+]?\d++(?:\.\d++)?(?:e[-+]?\d{{1,3}})?", re.I)
_MARK = re.compile(
    r"\b(?:iter(?:ation)?|k) ?[=:]? ?(?P<iteration>\d{1,2})\b"
    r"|\bV_?(?P<bus>[23])(?:_pu)?(?: ?\^?\(?(?P<superscript>(?<=[(^])\d{1,2})\)?)? ?[=:]",
    re.I,
)


def write_trace(trace: Trace) -> str:
    return "\n".join(f"{k} | {phasor(v2)} | {phasor(v3)}" for k, (v2, v3) in trace.items())


def phasor(value: complex) -> str:
    return f"{value.real:.5f} {'-' if value.imag < 0 else '+'} j{abs(value.imag):.5f}"


def read_trace(reply: str) -> Trace:
    """From a table in rectangular or polar form, or from lines such as "V2(1) = ..."."""
    lines = plain(reply).splitlines()
    rows = _from_prose(lines) | _from_table(lines)
    shift = rows.get(1) == FLAT_START  # some count the start as the first iteration
    finite = {k - shift: row for k, row in sorted(rows.items()) if all(abs(v.real) + abs(v.imag) < 1e12 for v in row)}
    return {k: row for k, row in finite.items() if 1 <= k <= MAX_ITERATIONS}


def _from_table(lines: list[str]) -> dict[int, Voltages]:
    rows, columns = {}, None
    for line in lines:
        if not (row := _ROW.match(line)):
            if re.search(r"v_?2.{1,80}v_?3", line, re.I) and "=" not in line:
                columns = _column_form(line)
        elif row[2].count("=") > 3:  # a derivation, whose first phasors are not its results
            continue
        elif len(phasors := _phasors(row[2])) >= 2:
            rows[int(row[1])] = Voltages(*phasors[:2])
        elif columns and not phasors and len(values := [float(each) for each in _NUMBER.findall(row[2])]) >= 4:
            rows[int(row[1])] = Voltages(*(_join(values[i], values[i + 1], columns) for i in (0, 2)))
    return rows


def _column_form(heading: str) -> str:
    words = " ".join(cells(heading)) or heading
    return "rectangular" if re.search(r"\bim|imag", words, re.I) else "radians" if "rad" in words.lower() else "degrees"


def _from_prose(lines: list[str]) -> dict[int, Voltages]:
    found: dict[int, dict[str, complex]] = {}
    iteration = 0
    for line in lines:
        marks = list(_MARK.finditer(line))
        for mark, end in zip(marks, [*(each.start() for each in marks[1:]), len(line)], strict=False):
            if mark["iteration"]:
                iteration = int(mark["iteration"])
            elif phasors := _phasors(line[mark.end() : end].rpartition("=")[2]):
                found.setdefault(int(mark["superscript"] or iteration), {})[mark["bus"]] = phasors[0]
    return {k: Voltages(buses["2"], buses["3"]) for k, buses in found.items() if len(buses) == 2}


def _phasors(text: str) -> list[complex]:
    return [
        _join(number(each["first"]), number(each["imaginary"]), "rectangular")
        if each["imaginary"]
        else _join(number(each["first"]), number(each["angle"]), "radians" if each["radians"] else "degrees")
        for each in _PHASOR.finditer(text)
    ]


def _join(first: float, second: float, form: str) -> complex:
    if form == "rectangular" or not math.isfinite(second):
        return complex(first, second)
    return cmath.rect(first, second if form == "radians" else math.radians(second))


def report_three_bus(network: ThreeBusNetwork) -> dict[str, Any] | None:
    """Solve a three-bus network by Gauss-Seidel.

    Args:
        network: The network to solve.

    Returns:
        The slack's `p_mw` and `q_mvar`, and the table of iterations as the text `trace`. None if it does not converge.
    """
    if (solution := solve(network)) is None:
        return None
    return {
        "p_mw": round(solution.slack_mva.real, 6),
        "q_mvar": round(solution.slack_mva.imag, 6),
        "trace": write_trace(dict(enumerate(solution.trace, 1))),
    }
