"""How long the commands of an edit-and-run loop take, beside the time to import pandapower in the same run.

Each command is a new process. "First" has an empty cache, as on the first start after an install; "later" is the median
of the starts after that. The model for the first call is a loopback server that refuses the key at once.
"""

import argparse
import os
import resource
import shlex
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import NamedTuple

import loky

GRIDWRIGHT = [str(Path(sys.executable).with_name("gridwright"))]
ONE_EPISODE = "run quickstart --graph single_agent --limit 1"
DRY_RUN = "run quickstart --dry-run --out none"
LOOPBACK = """
graphs = ["single_agent"]
tools = ["power_flow+ranker"]
limit = 1
models = [{{ name = "openai:local", base_url = "http://127.0.0.1:{port}/v1" }}]
"""


class Took(NamedTuple):
    wall_s: float
    cpu_s: float


class Refusing(BaseHTTPRequestHandler):
    arrivals_s: list[float] = []

    def do_POST(self) -> None:
        self.arrivals_s.append(time.perf_counter())
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_error(401)

    def log_message(self, *_: object) -> None:
        pass


def children_cpu_s() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def timed(command: list[str], cache: str, exit_code: int = 0) -> Took:
    started = Took(time.perf_counter(), children_cpu_s())
    finished = subprocess.run(command, capture_output=True, env=os.environ | {"GRIDWRIGHT_CACHE_DIR": cache})
    if finished.returncode != exit_code:
        raise SystemExit(f"{shlex.join(command)}: {finished.stderr.decode()}")
    return Took(time.perf_counter() - started.wall_s, children_cpu_s() - started.cpu_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="starts of each command after its first")
    parser.add_argument("--cpu", action="store_true", help="CPU time of all processes, for a busy machine")
    options = parser.parse_args()

    def command_s(line: str, cache: str) -> float:
        took = timed(GRIDWRIGHT + shlex.split(line), cache)
        return took.cpu_s if options.cpu else took.wall_s

    def first_call_s(line: str, cache: str) -> float:
        Refusing.arrivals_s.clear()
        started_s = time.perf_counter()
        timed(GRIDWRIGHT + shlex.split(line), cache, exit_code=1)
        return Refusing.arrivals_s[0] - started_s

    rows = {
        "one restoration episode": (command_s, ONE_EPISODE + " --out one-{n}"),
        "rerun with nothing to do": (command_s, "run quickstart"),
        "dry run": (command_s, DRY_RUN),
        "dry run, Anthropic model": (
            command_s,
            DRY_RUN + " --model anthropic:claude-haiku-4-5",
        ),
        "report on 50 episodes": (command_s, "report quickstart"),
        "first model call (wall)": (first_call_s, "run loopback.toml --out call-{n}"),
    }
    with tempfile.TemporaryDirectory() as folder, HTTPServer(("127.0.0.1", 0), Refusing) as server:
        os.chdir(folder)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        Path("loopback.toml").write_text(LOOPBACK.format(port=server.server_port))
        quickstart_s = command_s("run quickstart", f"{folder}/cache")
        imports, times_s = [], {name: [] for name in rows}
        for n in range(options.repeats + 1):  # in rounds, so that a slow spell of the machine falls on every row
            imports.append(timed([sys.executable, "-c", "import pandapower"], folder))
            for number, (name, (measure, line)) in enumerate(rows.items()):
                times_s[name].append(measure(line.format(n=n), f"{folder}/cache-{number}"))
        server.shutdown()
    importing = Took(*map(statistics.median, zip(*imports, strict=True)))
    import_s = importing.cpu_s if options.cpu else importing.wall_s
    print(f"{loky.cpu_count()} cores, {'CPU' if options.cpu else 'wall'} time")
    print(f"import pandapower: {import_s:.2f} s. Quickstart, 50 episodes, empty cache: {quickstart_s:.1f} s")
    print(f"{'':28}{'later, s':>10}{'x import':>10}{'first, s':>10}{'x import':>10}")
    for name, (first_s, *others_s) in times_s.items():
        later_s = statistics.median(others_s)
        unit_s = importing.wall_s if rows[name][0] is first_call_s else import_s
        print(f"{name:28}{later_s:10.2f}{later_s / unit_s:10.2f}{first_s:10.2f}{first_s / unit_s:10.2f}")


if __name__ == "__main__":
    main()
