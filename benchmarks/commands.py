"""Each command as a user runs it, and its Python call, on a small and a large input.

A command is a new process, so its time includes start-up. A call is made in this process, whose imports and solver
workers are warm. The disk cache starts empty, and the command goes first. Times are on the wall clock, of one run each.
startup.py has the commands of the edit-and-run loop.
"""

import argparse
import contextlib
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import _inputs
import psutil

import gridwright as g

GRIDWRIGHT = str(Path(sys.executable).with_name("gridwright"))
RULE = "builtin:follower"
FORMATS = ("json", "xlsx", "raw", "uct", "zip")
CLIENT = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "timer", "version": "1"}}

# A command and the same work as a call, where there is one. Later lines read what earlier ones wrote.
Work = list[tuple[str, Callable[[], object] | None]]


def last_episode(run: str) -> str:
    return g.list_episodes(run)[0][-1].id


def fetch(url: str) -> None:
    build_opener(ProxyHandler({})).open(url).read()


def view(run: str) -> None:
    with g.view(run) as viewer:
        fetch(viewer.url)


def make_env(task: str, steps: int, **keys: object) -> None:
    env = g.make_env(task, **keys)
    for seed in range(steps):
        env.reset(seed=seed)
        env.step("Real power: 400 MW. Reactive power: 200 Mvar.")
    env.close()


def reading(run: str, word: str) -> Work:
    """What can be done with a stored run. {run} in a command stands for the id of that run's last episode."""
    return [
        (f"show {run}", lambda: g.list_episodes(run)),
        (f"show {run} --search {word}", lambda: g.search(run, word)),
        (f"view {run}", lambda: view(run)),
        (f"export {run} --format parquet", lambda: g.export_file(run, "parquet")),
        (
            f"export-chats {run} --model {RULE} --out {run}-chats",
            lambda: g.export_chats(run, f"{run}-c", models=[RULE]),
        ),
        (f"report {run}", lambda: g.report(run)),
        (f"verify {run}", lambda: g.verify(run)),
        (f"rescore {run} --out {run}-again", lambda: g.rescore(run, out=f"{run}-again-py")),
        (f"fork {run} {{{run}}} --at 1 --out {run}-fork", lambda: g.fork(run, last_episode(run), at=1, out=f"{run}-f")),
    ]


def own_task(count: int) -> Work:
    keys = {"task": "line_loss", "data": str(count)}
    options = f"--task line_loss --data {count}"
    return [
        (f"run loss{count}.toml", lambda: g.run(f"loss{count}.toml", out=f"loss{count}-py")),
        (f"score kw{count}.jsonl {options}", lambda: g.score(f"kw{count}.jsonl", **keys)),
        (f"verify {count} --task line_loss", lambda: g.verify(str(count), task="line_loss")),
    ]


def opf(*names: str) -> Work:
    return [(f"opf {name}.yaml", lambda name=name: g.solve_opf(f"{name}.yaml")) for name in names]


SMALL: Work = [
    ("--help", None),
    ("list", g.list_names),
    ("init start", lambda: g.init("start-py")),
    (
        "run quickstart --case G0001 --case G0002 --graph single_agent --out r1",
        lambda: g.run("quickstart", cases=["G0001", "G0002"], graphs=["single_agent"], out="r1-py"),
    ),
    *reading("r1", "shunt"),
    ("mcp three_bus --limit 1 --out m1", None),
    ("make_env: three_bus, 1 reset and step", lambda: make_env("three_bus", 1)),
    ("score moves1.jsonl --data pegase89", lambda: g.score("moves1.jsonl", data="pegase89")),
    *own_task(3),
    ("restore case57.json", lambda: g.restore("case57.json")),
    *opf("case57", *(f"{each}16" for each in FORMATS)),
    ("generate three-bus --count 10 --out t1", lambda: g.generate_three_bus("t1-py", count=10)),
    ("generate opf --count 8 --seed 91 --out o1", lambda: g.generate_opf("o1-py", count=8, seed=91)),
    ("generate restore --grid case39 --count 2 --out g1", lambda: g.generate_restore("case39", "g1-py", count=2)),
]
LARGE: Work = [
    ("generate three-bus --count 500 --seed 91 --out t2", lambda: g.generate_three_bus("t2-py", count=500, seed=91)),
    ("run three-bus --data t2 --out r2", lambda: g.run("three-bus", data="t2", out="r2-py")),
    (
        "run three-bus --data t2 --case T400 --out r3",
        lambda: g.run("three-bus", data="t2", cases=["T400"], out="r3-py"),
    ),
    *reading("r2", "slack"),
    ("mcp restore --data pegase89 --out m2", None),
    ("make_env: restore, 20 resets and steps", lambda: make_env("restore", 20, data="pegase89")),
    ("score moves138.jsonl --data pegase89", lambda: g.score("moves138.jsonl", data="pegase89")),
    *own_task(1000),
    ("restore case2869pegase.json", lambda: g.restore("case2869pegase.json")),
    *opf("case3120sp", *(f"{each}1600" for each in FORMATS)),
    ("run opf-spec --graph oracle --out r4", lambda: g.run("opf-spec", graphs=["oracle"], out="r4-py")),
    ("generate opf --count 60 --seed 92 --out o2", lambda: g.generate_opf("o2-py", count=60, seed=92)),
    ("export-chats o2 --out o2-chats", lambda: g.export_chats("o2", "o2-chats-py")),
]


def write_inputs(*, large: bool) -> None:
    sizes = [(1, 3, "case57", 1.8, "case57", 4), (138, 1000, "case2869pegase", 1.3, "case3120sp", 40)]
    for attempts, cases, overloaded, factor, case, side in sizes[: 1 + large]:
        _inputs.write_restore_attempts(attempts)
        _inputs.write_task(cases)
        _inputs.write_overloaded(overloaded, factor)
        Path(f"{case}.yaml").write_text(f"base_system: {case}")
        _inputs.write_meshes(side)


def run_command(line: str) -> None:
    """`view` runs until it has served its first page, and `mcp` until it has opened its first case."""
    words = [last_episode(word[1:-1]) if word.startswith("{") else word for word in shlex.split(line)]
    with tempfile.TemporaryFile("w+") as errors:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors}
        with subprocess.Popen([GRIDWRIGHT, *words], text=True, **pipes) as process:
            if words[0] == "view":
                fetch(process.stdout.readline().strip())
                process.kill()  # a background job ignores Ctrl-C
            elif words[0] == "mcp":
                send(process, id=1, method="initialize", params=CLIENT)
                send(process, method="notifications/initialized")
                send(process, id=2, method="tools/call", params={"name": "next_case", "arguments": {}})
            process.communicate()
        if process.returncode and words[0] != "view":
            errors.seek(0)
            raise RuntimeError(errors.read())


def send(server: subprocess.Popen, **message: object) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
    if "id" in message and "result" not in (reply := json.loads(server.stdout.readline())):
        raise RuntimeError(reply)


def cpu_s() -> float:
    """Of this process and all that it has started."""
    total_s = sum(os.times()[:4])
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            total_s += sum(child.cpu_times()[:4])
    return total_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="The small inputs alone.")
    parser.add_argument("--cpu", action="store_true", help="CPU time of all processes, for a busy machine.")
    options, failures = parser.parse_args(), []
    clock = cpu_s if options.cpu else time.perf_counter

    def timed(work: Callable[..., object] | None, *arguments: object) -> str:
        if work is None:
            return ""
        started_s = clock()
        try:
            work(*arguments)
        except Exception as error:  # so that the other lines are still measured
            failures.append(f"{line}: {error}")
            return "failed"
        return f"{clock() - started_s:.2f} s"

    print(__doc__)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        os.environ["GRIDWRIGHT_CACHE_DIR"] = f"{scratch}/cache"
        write_inputs(large=not options.quick)
        g.run("quickstart", cases=["G0003"], graphs=["greedy"], out="warm-up")
        for size, lines in [("Small", SMALL), ("Large", LARGE)][: 1 if options.quick else None]:
            print(f"{size + ' inputs':72}{'command':>9}{'call':>9}")
            for line, call in lines:
                command = None if line.startswith("make_env") else run_command
                print(f"{line:72}{timed(command, line):>9}{timed(call):>9}", flush=True)
    sys.exit("\n".join(failures) or 0)


if __name__ == "__main__":
    main()
