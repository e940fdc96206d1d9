"""The files that commands.py reads. Their seeds and networks are used by no test and no other benchmark."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandapower
import pandapower.networks
import pypowsybl
from pandapower.converter.ucte import from_ucte

LEAST_LOSSES = {"objective_modification": {"name": "active_power_loss_cost", "op": "replace"}}
BANDS = [
    {"component": "bus", "all": True, "target_parameter": name, "operation": "Set", "value": vm_pu}
    for name, vm_pu in (("VMIN", 0.95), ("VMAX", 1.1))
]
TASK = """\
from pydantic import BaseModel

from gridwright import SimpleTask


class Loss(BaseModel):
    kw: float


def cases(data=None):
    return {f"{amps}A": {"amps": amps, "label": 1.2e-3 * amps**2} for amps in range(1, int(data or 3) + 1)}


brief = "A three-phase line of 0.4 ohms a phase carries {{ amps }} A. What is its loss?"
line_loss = SimpleTask(cases, Loss, brief, lambda case, loss: abs(loss.kw / case["label"] - 1) < 0.01)
"""


def write_lines(name: str, values) -> None:
    Path(name).write_text("\n".join(map(json.dumps, values)))


def write_restore_attempts(count: int) -> None:
    def attempt(n: int) -> dict:
        moves = [{"type": "SHUNT_STEP", "shunt_id": (n // 46 + k) % 44, "new_step": 0} for k in range(3)]
        return {"scenario_id": f"G{n % 46 + 1:04}", "maneuvers": moves}

    write_lines(f"moves{count}.jsonl", map(attempt, range(count)))


def write_task(count: int) -> None:
    """A task in one file, a campaign on `count` of its cases, and an answer to each."""
    Path("tasks").mkdir(exist_ok=True)
    Path("tasks/line_loss.py").write_text(TASK)
    Path(f"loss{count}.toml").write_text(f'task = "line_loss"\ndata = "{count}"\ngraphs = ["oracle"]\n')
    write_lines(f"kw{count}.jsonl", ({"case": f"{n}A", "proposals": [{"kw": 3.0}]} for n in range(1, count + 1)))


def write_overloaded(name: str, factor: float) -> None:
    net = getattr(pandapower.networks, name)()
    net.load["scaling"] = net.gen["scaling"] = factor
    pandapower.to_json(net, f"{name}.json")


def write_meshes(side: int) -> None:
    """A square mesh of side² buses in each format, and for each a specification such as raw16.yaml."""
    rng, size = np.random.default_rng(side), side**2
    nodes = [f"D{n:05}11" for n in range(size)]
    lines = ["##C 2007.05.01", "##N", "##ZDE"]
    for n, node in enumerate(nodes):
        load_mw = rng.uniform(20, 40)
        kind, unit = (2 + (n == 0), "-90.000    0.00    0.00 -400.00  300.00 -300.00") if n % 3 == 0 else (0, "")
        lines.append(f"{node} {n:<12} 0 {kind} 400.00 {load_mw:7.2f} {load_mw / 4:7.2f} {unit or '   0.00    0.00'}")
    links = [(n, n + 1) for n in range(size) if (n + 1) % side] + [(n, n + side) for n in range(size - side)]
    lines += [
        "##L",
        *(f"{nodes[a]} {nodes[b]} 1 0 1.0000 {rng.uniform(10, 20):6.3f}  50.0000   2000" for a, b in links),
    ]
    Path(f"mesh{size}.uct").write_text("\n".join(lines) + "\n")

    here = Path.cwd()  # pypowsybl keeps the working folder that it was imported in
    network = pypowsybl.network.load(here / f"mesh{size}.uct")
    pypowsybl.loadflow.run_ac(network)  # which names the slack
    network.save(here / f"mesh{size}.raw", "PSS/E")
    (profiles := here / f"cgmes{size}").mkdir()
    network.save(profiles / "mesh", "CGMES")
    with zipfile.ZipFile(f"mesh{size}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for profile in profiles.iterdir():
            archive.write(profile, profile.name)
    net = from_ucte(f"mesh{size}.uct", slack_as_gen=True)
    pandapower.to_json(net, f"mesh{size}.json")
    pandapower.to_excel(net, f"mesh{size}.xlsx")
    for suffix in ("json", "xlsx", "raw", "uct", "zip"):
        specification = {"base_system": f"mesh{size}.{suffix}", "structural_modification": LEAST_LOSSES}
        Path(f"{suffix}{size}.yaml").write_text(json.dumps(specification | {"parameter_modifications": BANDS}))
