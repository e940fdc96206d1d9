"""Runs MATPOWER code in confined Octave. What comes back is the code's own claim, and `probes.py` tests it."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gridwright.errors import InputError
from gridwright.isolation.confined import run_confined
from gridwright.isolation.job import DATA, Caps, Finished, Job
from gridwright.opf.cases.reading import matpower_folder
from gridwright.opf.cases.tables import Floats, MatpowerCase, case_from_fields
from gridwright.tasks.opf.matpower.source import Source, split_source

HARNESS = Path(__file__).parent / "harness"
CAPS = Caps(time_s=120, disk_mb=32, output_kb=8192)  # printpf alone writes 100 kB for 300 buses
SHOWN_CHARACTERS = 400  # of an error

_LIBRARIES = ("lib", "data", "mips/lib", "mp-opt-model/lib", "mptest/lib", "most/lib")
_SCRIPT, _REPORT = "submitted_script", "report.txt"


class MatpowerOptions(NamedTuple):
    model: str  # AC or DC
    violation: float
    solver: str


@dataclass(frozen=True)
class CodeRun:
    error: str = ""  # why there is no `results`
    converged: bool = False
    objective: float | None = None
    case: MatpowerCase | None = None  # as given to MATPOWER's OPF, or as in `results` if the code made its own model
    options: MatpowerOptions | None = None  # None if the code made its own model


def run_matpower(
    code: str,
    arguments: Mapping[str, float] | None = None,
    cases: Path | None = None,
    stand_in: MatpowerCase | None = None,
) -> CodeRun:
    """Runs a script that leaves `results`, or calls a function that returns it, with its arguments bound by name.

    `cases` is a folder of case files that come before MATPOWER's. `stand_in` replaces the case of its name.
    """
    source, values = split_source(code), arguments or {}
    if (entry := source.entry) and (arguments is not None or not source.has_script):
        if unbound := [name for name in entry.arguments if name not in values]:
            return CodeRun(f"there is no value for the argument {unbound[0]}")
        call = f"results = {entry.name}({', '.join(repr(float(values[name])) for name in entry.arguments)});\n"
        source = source._replace(script=call)
    job = _job(source, cases, f"report_results('{_SCRIPT}', '{_REPORT}');")
    files = (*job.files, *([(f"{stand_in.name}.m", _case_file(stand_in))] if stand_in else []))
    return _read(run_confined(replace(job, files=files, results=(_REPORT,))))


def trial_job(code: str, cases: Path | None) -> Job:
    """A job for an agent to try code in, set up as for the verdict. It defines the functions and runs the script."""
    return _job(split_source(code), cases, f"{_SCRIPT};")


def _job(source: Source, cases: Path | None, command: str) -> Job:
    folders = {"harness": HARNESS} | ({"cases": cases} if cases else {})
    path = [*folders, *(f"matpower/{library}" for library in _LIBRARIES)]
    files = [(f"{function.name}.m", function.text) for function in source.functions]
    return Job(
        "octave",
        f"addpath('{':'.join(f'{DATA}/{folder}' for folder in path)}');\n{command}\n",
        files=(*files, (f"{_SCRIPT}.m", source.script), ("matpower_opf_setup.m", _renamed_opf_setup())),
        folders=tuple((name, str(folder)) for name, folder in (folders | {"matpower": matpower_folder()}).items()),
        caps=CAPS,
    )


@cache
def _renamed_opf_setup() -> str:
    """The harness's `opf_setup` hides MATPOWER's, and calls it by this name."""
    text = (matpower_folder() / "lib/opf_setup.m").read_text(encoding="utf-8")
    return text.replace("opf_setup(", "matpower_opf_setup(", 1)


def _case_file(case: MatpowerCase) -> str:
    lines = [f"function mpc = {case.name}", "mpc.version = '2';", f"mpc.baseMVA = {case.base_mva!r};"]
    for name in ("bus", "gen", "branch", "gencost"):
        if (table := getattr(case, name)) is not None:
            lines += [f"mpc.{name} = [", *(" ".join(map(repr, row)) for row in table.tolist()), "];"]
    return "\n".join(lines) + "\n"


def _read(finished: Finished) -> CodeRun:
    if finished.stopped_by:
        return CodeRun(f"it was stopped by the cap on {finished.stopped_by}")
    try:
        report = dict(map(_field, finished.results[_REPORT].splitlines()))
        if "error" in report:
            return CodeRun(_text(report["error"]))
        objective = report["f"].item()
        run = CodeRun("", bool(report["success"].item() > 0), objective if math.isfinite(objective) else None)
        if "model" in report:
            options = MatpowerOptions(_text(report["model"]), report["violation"].item(), _text(report["solver"]))
            run = replace(run, options=options)
    except (KeyError, ValueError):
        return CodeRun(f"Octave ended before the code did. {finished.stderr[-SHOWN_CHARACTERS:]}".strip())
    with suppress(InputError):
        run = replace(run, case=case_from_fields(report, "the solved case", "results"))
    return run


def _field(line: bytes) -> tuple[str, Floats]:
    """Parses one line of the harness's report: a name, a size, and the numbers by row."""
    name, rows, columns, *numbers = line.decode().split()
    return name, np.array(numbers, dtype=float).reshape(int(rows), int(columns))


def _text(codes: Floats) -> str:
    return bytes(map(int, np.clip(codes.ravel()[:SHOWN_CHARACTERS], 0, 255))).decode(errors="replace")
