"""Runs every benchmark in turn. Use a machine that is otherwise idle."""

import argparse
import subprocess
import sys
import time
from pathlib import Path

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="A smoke run on small inputs.")
    options, here, failed = ["--quick"] * parser.parse_args().quick, Path(__file__).resolve(), []
    for script in sorted(set(here.parent.glob("[!_]*.py")) - {here}):
        print(f"\n== {script.name}", flush=True)
        started_s = time.perf_counter()
        if subprocess.run([sys.executable, script, *options], cwd=here.parents[1]).returncode:
            failed.append(script.name)
        print(f"({time.perf_counter() - started_s:.0f} s)", flush=True)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
