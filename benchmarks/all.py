"""Runs every benchmark in turn, in about 17 minutes. Use a machine that is otherwise idle.

Each peer has an environment of its own, so that it cannot move the versions that Gridwright is tested with.
INSPECT_PYTHON names a Python that has Inspect AI, and PYPSA_PYTHON one that has PyPSA.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

PEERS = {"INSPECT_PYTHON": "inspect-ai, langchain and langchain-openai", "PYPSA_PYTHON": "pypsa"}
# By the start of the name. The last two need the finetune extra, and small_model.py trains for an hour.
LEFT_OUT = ("_", "all.py", "finetune", "small_model")
HEADLINES = ("startup.py", "restoration.py", "sweeps.py", "commands.py")  # run first


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="A smoke run on small inputs.")
    quick, folder, failed = parser.parse_args().quick, Path(__file__).resolve().parent, []
    for variable, packages in PEERS.items():
        if not (python := shutil.which(os.environ.get(variable, ""))):
            parser.error(f"set {variable} to a Python that has {packages}.")
        os.environ[variable] = str(Path(python).absolute())  # the scripts change folder
    first_s = time.perf_counter()
    names = sorted(each.name for each in folder.glob("*.py") if not each.name.startswith((*LEFT_OUT, *HEADLINES)))
    for script in (folder / name for name in (*HEADLINES, *names)):
        print(f"\n== {script.name}", flush=True)
        options = ["--quick"] if quick and "--quick" in script.read_text() else []  # some have only one size
        started_s = time.perf_counter()
        if subprocess.run([sys.executable, script, *options], cwd=folder.parent).returncode:
            failed.append(script.name)
        print(f"({time.perf_counter() - started_s:.0f} s)", flush=True)
    print(f"\nAll took {(time.perf_counter() - first_s) / 60:.1f} minutes.")
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
