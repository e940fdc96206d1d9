"""`restore`: diagnoses and repairs a user's own network, with or without agents."""

import copy
import logging
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate
from operator import or_
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gridwright.errors import InputError, StoppedEarlyError
from gridwright.files import file_errors, user_path, write_whole
from gridwright.grid.state import GridState
from gridwright.network_files import is_matpower, read_network
from gridwright.repair.diagnosis import Diagnosis, diagnose
from gridwright.repair.repair import as_checked_json, repair, wants_plan
from gridwright.repair.report import Repair, RepairOptions
from gridwright.repair.scaled_network import NEAR_SCALES, Moves, ScaledNetwork
from gridwright.tasks.restore.corpus import RestoreCorpus, Scenario, write_corpus
from gridwright.tasks.restore.maneuvers import OWN_RANGES, Maneuver
from gridwright.tasks.restore.own_network import for_episodes

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel


def restore(
    grid: str | Path,
    *,
    out: str | Path | None = None,
    plan: bool = False,
    shed_to_secure: bool = False,
    pick: int | None = None,
    lock: str | Iterable[str] = (),
    model: str | None = None,
    graph: str | None = None,
    tools: str | None = None,
    max_cost_usd: float | None = None,
    run_folder: str | Path | None = None,
    chat_models: "Mapping[str, BaseChatModel] | None" = None,
) -> Repair:
    """Say whether a network's power flow solves and, if it does not, find the cause and a plan that mends it.

    Args:
        grid: The network's file. It is never overwritten.
        out: Where to write the repaired network, as pandapower JSON. Nothing is written if no repair is found.
        plan: Plan for a secure network even if it already solves.
        shed_to_secure: Shed as much load as a secure network needs, and not only as much as a solution needs.
        pick: Which of several plausible corrections of the data to make, counted from 1.
        lock: Elements to hold as they are, such as `"trafo"`, `"gen:3"` or `"load:Hospital"`.
        model: A model, for agents to move the controls. The network's tables are sent to its provider.
        graph: The agents' graph. By default it is `single_agent`.
        tools: Their tool sets. By default they are `power_flow+ranker+sandbox`.
        max_cost_usd: The most that the agents may cost.
        run_folder: Where to store their run.
        chat_models: As for `run`.

    Returns:
        The diagnosis and the plan. Finding no plan raises no error, so check `restored`.

    Raises:
        InputError: The file cannot be read as a network, or an option is wrong.
        StoppedEarlyError: The agents' run stopped early. The same call resumes it.
    """
    path = user_path(grid)
    target = None if out is None else _checked_target(user_path(out), path)
    has_agents = bool(model or graph)
    if not has_agents and any(option is not None for option in (tools, max_cost_usd, run_folder)):
        raise InputError("--tools, --max-cost and --run-folder are for agents. Name a --model too.")
    options, notes, folder = RepairOptions(plan, shed_to_secure), list[str](), None
    read = read_network(path)
    with _quiet_pandapower():
        found = diagnose(read.net, str(path), [lock] if isinstance(lock, str) else lock, pick)
    if isinstance(found, Repair):
        unwritten = [f"{target} was not written, as no candidate has been picked."] if target else []
        return replace(found, notes=read.notes + found.notes + unwritten)
    moves: Moves = {}
    if has_agents and wants_plan(found, options) and _has_work_for_agents(found):
        name = re.sub(r"[^\w.-]", "_", f"restore-{path.stem}")
        folder = user_path(run_folder) if run_folder else Path("runs/results") / name
        arm = {"graphs": graph or "single_agent", "models": model, "tools": tools or "power_flow+ranker+sandbox"}
        moves, notes = _ask_agents(found, name, folder, arm | {"max_cost_usd": max_cost_usd}, chat_models)
    elif has_agents:
        notes = ["No control was left for agents to move, so no model was called."]
    with _quiet_pandapower():
        report, net = repair(found, options, moves)
        text = as_checked_json(net, str(path)) if target and net is not None else None
    if target and text:
        with file_errors(target):
            write_whole(target, text)
    elif target:
        notes.append(f"{target} was not written, as there is no file that pandapower solves.")
    return replace(report, notes=read.notes + report.notes + notes, out=target if text else None, run=folder)


def _checked_target(target: Path, source: Path) -> Path:
    if target.exists() and source.exists() and target.samefile(source):
        raise InputError(f"--out: {target} is the input, which is never overwritten. Choose another name.")
    if target.is_dir() or not target.parent.is_dir():
        raise InputError(f"--out: {target} must name a file in a folder that exists.")
    if is_matpower(target) or target.suffix.lower() in (".xlsx", ".zip", ".xml", ".uct", ".ucte", ".raw"):
        raise InputError(f"--out: the repaired network is pandapower JSON. Name it {target.with_suffix('.json')}.")
    return target


def _ask_agents(
    found: Diagnosis, name: str, folder: Path, choices: dict[str, Any], chat_models: Any
) -> tuple[Moves, list[str]]:
    from gridwright.api.run import run
    from gridwright.api.show import open_run
    from gridwright.store.lock import check_out_folder
    from gridwright.sweep.campaign import Campaign

    check_out_folder(folder)
    with file_errors(folder, cure="Choose another --run-folder."):
        data = _write_case(found, name, folder)
    campaign = Campaign(name=name, data=str(data.resolve()), graphs=("single_agent",))
    result = run(campaign, out=folder, chat_models=chat_models, **choices)
    with open_run(folder) as store:
        (episode,) = store.episodes(latest_plan=True)
    if result.stopped or not episode.outcome or not episode.scored:
        why = result.stopped or f"the episode ended in a fault. `gridwright show {folder}` has it"
        raise StoppedEarlyError(f"Stopped early: {why}\nRun the same command to resume.")
    applied = [step.proposal for step in episode.outcome.steps if step.applied and step.proposal]
    note = f"The agents' episode ended in {episode.outcome.status} after {len(applied)} maneuvers."
    return _best_moves(found.network, applied), [note]


def _has_work_for_agents(found: Diagnosis) -> bool:
    """They move generators, shunts and two-winding taps, and stop at secure voltages."""
    network = found.network
    is_theirs = (
        key[0] in ("shunt.step", "trafo.tap_pos") or (key[0] == "gen.vm_pu" and len(each.element_ids) == 1)
        for key, each in network.controls.items()
    )
    return any(is_theirs) and bool(network.excursion_pu(network.solver({})(network.full)))


def _write_case(found: Diagnosis, name: str, run_folder: Path) -> Path:
    """Stores the network, with its connections and data mended, in a folder named for its content."""
    network = for_episodes(copy.deepcopy(found.net), OWN_RANGES, name)
    folder = run_folder / ".cases" / network.sha256[:16]  # hidden, as a run starts only in an empty folder
    write_corpus(RestoreCorpus(name, name, folder, "secure", {"grid": Scenario("grid", GridState(network))}), {}, [{}])
    return folder


def _best_moves(network: ScaledNetwork, applied: Iterable[dict[str, Any]]) -> Moves:
    """The controls at the best point of the episode: agents may go on past it, and make things worse."""
    moved = (Maneuver.model_validate(each).change for each in applied)
    # A locked control stays, and a parallel transformer takes the others with it.
    changes = [
        {key: to}
        for change in moved
        for key, group in network.controls.items()
        if (to := group.position_for(change)) is not None
    ]
    start: Moves = {}
    states = accumulate(changes, or_, initial=start)

    def shortfall(moves: Moves) -> tuple[float, float]:
        solve = network.solver(moves)
        if solution := solve(network.full):
            return -1.0, network.excursion_pu(solution)
        inside = network.first_solved(solve, NEAR_SCALES)
        return -float(network.nose_above(solve, inside, 1 / 16, 1.0).factors.max()) if inside else 0.0, 0.0

    return min(states, key=shortfall)


@contextmanager
def _quiet_pandapower() -> Iterator[None]:
    """Broken networks are tried on purpose here, and pandapower would remark on each."""
    logger = logging.getLogger("pandapower")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
