"""AC and DC OPF beside MATPOWER on Octave and pandapower, from the loaded case to the answer, and DC N-1's memory.

    uv run python benchmarks/opf.py [--quick | --all]

Times are CPU seconds on one thread, the best of a few tries on the small cases. A re-solve has every load 1% lower,
and starts flat or, with `warm_start`, from the first answer. pandapower solves its own version of each case.
"""

import os

os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

import argparse
import json
import logging
import multiprocessing
import resource
import shutil
import signal
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from gridwright.cli.printing.terminal import print_table
from gridwright.opf.cases.reading import load_case, matpower_folder
from gridwright.opf.solvers import derivatives
from gridwright.opf.solving import solve
from gridwright.opf.specification_files import as_specification

CASES = {
    "case14": 14,
    "case39": 39,
    "case118": 118,
    "case300": 300,
    "case1354pegase": 1354,
    "case2869pegase": 2869,
    "case9241pegase": 9241,
}
PROBLEMS = {"ACOPF": ("runopf", "runopp"), "DCOPF": ("rundcopf", "rundcopp")}
LIGHTER = {"component": "bus", "all": True, "target_parameter": "PD", "operation": "Scale", "value": 0.99}
QUICK_BUSES, USUAL_BUSES, PANDAPOWER_LIMIT_S = 118, 2869, 5


def tries(name: str) -> int:
    return 3 if CASES[name] <= 300 else 1


def specify(name: str, problem: str | dict, patches=(), constraints=()):
    structure = {"problem": problem, "constraint_modification": constraints}
    return as_specification(
        {"base_system": name, "parameter_modifications": patches, "structural_modification": structure}
    )


def timed(work, count: int):
    seconds = []
    for _ in range(count):
        started = time.process_time()
        result = work()
        seconds.append(time.process_time() - started)
    return min(seconds), result


def ours(name: str, problem: str) -> tuple[float, float, float, float]:
    """The objective, and the time for a first solve, a re-solve, and a re-solve that starts from the first."""
    case = load_case(name)

    def from_nothing():
        derivatives._functions.cache_clear()
        return solve(specify(name, problem), case)

    first_s, first = timed(from_nothing, tries(name))
    again_s, again = timed(lambda: solve(specify(name, problem, [LIGHTER]), case), tries(name))
    warm_s, warm = timed(lambda: solve(specify(name, problem, [LIGHTER]), case, warm_start=first), tries(name))
    assert first.solved and abs(warm.objective / again.objective - 1) < 1e-6
    return first.objective, first_s, again_s, warm_s


def matpower(names: list[str]) -> dict[str, dict[str, list[float]]]:
    """By case and problem: the time, the objective, and whether it converged. It uses the faster core."""
    parts = ("lib", "data", "mips/lib", "mp-opt-model/lib", "mptest/lib")
    code = [f"addpath('{matpower_folder() / part}');" for part in parts]
    code.append("o = mpoption('verbose', 0, 'out.all', 0); cores = {o, mpoption(o, 'exp.use_legacy_core', 1)};")
    code.append("for o = cores, runopf('case9', o{1}); rundcopf('case9', o{1}); end;")
    for name in names:
        code.append(f"m = loadcase('{name}');")
        for problem, (function, _) in PROBLEMS.items():
            code.append(f"s = Inf; for o = repmat(cores, 1, {tries(name)}), t = cputime; r = {function}(m, o{{1}});")
            code.append(f"s = min(s, cputime - t); end; out.{name}.{problem} = [s, r.f, r.success];")
    command = ["octave-cli", "--norc", "--quiet", "--eval", " ".join([*code, "disp(jsonencode(out));"])]
    return json.loads(subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[-1])


def pandapower_time(name: str, problem: str, limit_s: int) -> str:
    import pandapower
    import pandapower.networks

    def stop(*_):
        raise TimeoutError

    net = getattr(pandapower.networks, name)()
    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, limit_s)  # of CPU time
    try:
        return f"{timed(partial(getattr(pandapower, PROBLEMS[problem][1]), net), tries(name))[0]:.3f}"
    except pandapower.OPFNotConverged:
        return "no answer"
    except TimeoutError:
        return f"over {limit_s}"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def secure_dispatch(name: str) -> str:
    """No dispatch of case1354pegase is secure, so it is also solved with load shedding."""
    lines = []
    for problem in ({"name": "DCOPF"}, {"name": "load_shedding", "network": "dc"}):
        specification = specify(name, problem, constraints="N-1")
        seconds, result = timed(partial(solve, specification, load_case(name)), 1)
        binding = sum(" without " in limit.element for limit in result.binding)
        lines.append(f"DC N-1, {name}, {result.problem}: {result.status}, {binding} binding, {seconds:.2f} s")
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return "\n".join([*lines, f"Peak memory {peak_mb:.0f} MB"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help=f"stop at {QUICK_BUSES} buses")
    parser.add_argument("--all", action="store_true", help=f"go past {USUAL_BUSES} buses, which takes a minute more")
    options = parser.parse_args()
    quick, most_buses = options.quick, QUICK_BUSES if options.quick else USUAL_BUSES
    if not shutil.which("octave-cli"):
        parser.error("MATPOWER needs Octave. Install it, and run this again.")
    names = [name for name, buses in CASES.items() if options.all or buses <= most_buses]
    print(__doc__)
    logging.disable(logging.WARNING)

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:  # so that the peak is its own
        security = fresh.submit(secure_dispatch, "case39" if quick else "case1354pegase").result()
    theirs, rows = matpower(names), []
    for problem in PROBLEMS:
        solve(specify("case9", problem))
        pandapower_time("case14", problem, 120)  # numba compiles
        for name in names:
            objective, first_s, again_s, warm_s = ours(name, problem)
            their_s, their_objective, converged = theirs[name][problem]
            rows.append(
                [
                    *(problem, name, f"{their_s:.3f}", pandapower_time(name, problem, PANDAPOWER_LIMIT_S)),
                    *(f"{seconds:.4f} ({their_s / seconds:.1f}x)" for seconds in (first_s, again_s, warm_s)),
                    f"{objective / their_objective - 1:.0e}" if converged else "MATPOWER failed",
                ]
            )
    timings = ["First", "Again, flat", "Again, warm"]
    print_table(["Problem", "Case", "MATPOWER", "pandapower", *timings, "Objective off by"], rows)
    print("In brackets: our speed as a multiple of MATPOWER's, on the faster of its two cores.")
    print(security)


if __name__ == "__main__":
    main()
