"""Each command as a user runs it, start-up included, and its Python call in a process that is already warm.

Inputs are made here, with seeds and networks that the other benchmarks and the tests do not use.
"""

import argparse
import contextlib
import json
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gridwright as g

# The command, and the same work as a call. Later lines read what earlier ones wrote.
SMALL = [
    ("--help", None),
    ("list", g.list_names),
    ("init start", lambda: g.init("start-py")),
    ("run ieee118-anthropic --dry-run --data ieee118", lambda: g.dry_run("ieee118-anthropic", data="ieee118")),
    (
        "run quickstart --data pegase89 --limit 1 --out r1",
        lambda: g.run("quickstart", data="pegase89", limit=1, out="p1"),
    ),
    ("show r1", lambda: g.list_episodes("r1")),
    ("export r1", lambda: list(g.export("r1"))),
    ("report r1", lambda: g.report("r1")),
    ("verify r1", lambda: g.verify("r1")),
    ("score 1.jsonl --data pegase89", lambda: g.score("1.jsonl", data="pegase89")),
    ("restore case57.json", lambda: g.restore("case57.json")),
    ("opf case57.yaml", lambda: g.solve_opf("case57.yaml")),
    ("generate three-bus --count 10 --out t1", lambda: g.generate_three_bus("t2", count=10)),
    ("generate opf --count 8 --seed 91 --out o1", lambda: g.generate_opf("o2", count=8, seed=91)),
    ("generate restore --grid case39 --count 2 --out g1", lambda: g.generate_restore("case39", "g2", count=2)),
]
LARGE = [
    ("run quickstart", lambda: g.run("quickstart", out="p2")),
    ("score 460.jsonl --data pegase89", lambda: g.score("460.jsonl", data="pegase89")),
    ("restore case2869pegase.json", lambda: g.restore("case2869pegase.json")),
    ("opf case3120sp.yaml", lambda: g.solve_opf("case3120sp.yaml")),
    ("generate three-bus --count 500 --seed 91 --out t3", lambda: g.generate_three_bus("t4", count=500, seed=91)),
    ("run three-bus --data t3 --out r2", lambda: g.run("three-bus", data="t3", out="p3")),
    ("show r2", lambda: g.list_episodes("r2")),
    ("export r2 --format parquet", lambda: g.export_file("r2", "parquet")),
    ("report r2", lambda: g.report("r2")),
    ("verify r2", lambda: g.verify("r2")),
    ("run opf-spec --graph oracle --out r3", lambda: g.run("opf-spec", graphs=["oracle"], out="p4")),
    ("generate opf --count 200 --seed 92 --out o3", lambda: g.generate_opf("o4", count=200, seed=92)),
    ("export-chats o3 --out c1", lambda: g.export_chats("o3", "c2")),
]


def write_inputs() -> None:
    import pandapower.networks

    for name, factor in ("case57", 1.8), ("case2869pegase", 1.3):
        net = getattr(pandapower.networks, name)()
        net.load["scaling"] = net.gen["scaling"] = factor
        pandapower.to_json(net, f"{name}.json")
    for name in "case57", "case3120sp":
        Path(f"{name}.yaml").write_text(f"base_system: {name}")
    attempts = [
        {
            "scenario_id": f"G{n % 46 + 1:04}",
            "maneuvers": [{"type": "SHUNT_STEP", "shunt_id": (n // 46 + k) % 44, "new_step": 0} for k in range(3)],
        }
        for n in range(460)
    ]
    for count in 1, 460:
        Path(f"{count}.jsonl").write_text("\n".join(map(json.dumps, attempts[:count])))


def time_command(line: str) -> float:
    started_s = time.perf_counter()
    finished = subprocess.run([Path(sys.executable).with_name("gridwright"), *shlex.split(line)], capture_output=True)
    if finished.returncode:
        raise SystemExit(f"gridwright {line}: {finished.stderr.decode()}")
    return time.perf_counter() - started_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="The small inputs alone.")
    work = SMALL if parser.parse_args().quick else SMALL + LARGE
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        write_inputs()
        g.run("quickstart", limit=1, out="warm-up")
        print(f"{'':52}{'command':>9}{'call':>9}   (targets: --help and list 0.3 s, quickstart 60 s)")
        for line, call in work:
            command_s, started_s = time_command(line), time.perf_counter()
            if call:
                call()
            call_s = f"{time.perf_counter() - started_s:8.2f}s" if call else ""
            print(f"{line:52}{command_s:8.2f}s{call_s}", flush=True)


if __name__ == "__main__":
    main()
