"""The cost of confinement: an empty program run confined, against the same interpreter started bare."""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from gridwright import Job, run_confined
from gridwright.isolation.interpreters import find_interpreter
from gridwright.isolation.job import Language


def measure(language: Language, calls: int) -> None:
    started_s = time.perf_counter()
    interpreter = find_interpreter(language)
    set_up_ms = 1000 * (time.perf_counter() - started_s)
    # -S, because a bare Python would also read the site-packages that a confined one cannot see.
    command = [interpreter.program, *["-S"] * (language == "python"), *interpreter.options, interpreter.script]
    bare_ms, confined_ms = [], []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, interpreter.script).write_text("1;")
        for _ in range(calls):  # in turn, so that both meet the same load
            started_s = time.perf_counter()
            subprocess.run(command, cwd=folder, env={"OPENBLAS_NUM_THREADS": "1"}, capture_output=True, check=True)
            between_s = time.perf_counter()
            if not (finished := run_confined(Job(language, "1;"))).ok:
                raise SystemExit(finished.stderr)
            bare_ms.append(1000 * (between_s - started_s))
            confined_ms.append(1000 * (time.perf_counter() - between_s))
    print(
        f"{language}: bare {median(bare_ms):.1f} ms, confined {median(confined_ms):.1f} ms, "
        f"cost {median(confined_ms) - median(bare_ms):.1f} ms a call; "
        f"finding its libraries, once a process, {set_up_ms:.0f} ms"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="A smoke run.")
    calls = 5 if parser.parse_args().quick else 30
    print(f"An empty program, started bare and confined in turn. The median wall time of {calls} starts.")
    measure("python", calls)
    measure("octave", calls)
