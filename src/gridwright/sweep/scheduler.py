"""Queues a plan's cells in the run's store, then runs the pending ones, several at a time.

A cell is one planned episode: an arm, a case and a repeat.
"""

import asyncio
import json
import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from langchain_core.runnables.config import ContextThreadPoolExecutor

from gridwright.episode.runner import Services, run_episode
from gridwright.errors import InputError
from gridwright.files import to_json
from gridwright.llm.dispatch import Dispatcher
from gridwright.llm.limits import SpendCap
from gridwright.llm.model import UnmeteredCallError
from gridwright.store.live import heartbeat
from gridwright.store.lock import sole_writer
from gridwright.store.memory import OutOfTurn, rewind_memories
from gridwright.store.queue import (
    Cell,
    enqueue,
    pending_cells,
    save_pending_reason,
    save_spend,
    save_stop_reason,
    save_wait_reason,
)
from gridwright.store.records import Arm
from gridwright.store.store import Store
from gridwright.store.tracing import Tracing
from gridwright.sweep.campaign import Campaign
from gridwright.sweep.ordering import WorkQueue
from gridwright.sweep.plan import Plan, PlannedArm, open_cases
from gridwright.sweep.replacing import RERUN, file_name, match_stored_arms, short_list
from gridwright.sweep.workers import Workers
from gridwright.tasks.endings import EpisodeSuspended, RunSuspended
from gridwright.tasks.records import UNSCORED
from gridwright.workspace.reads import READS

_LEAST_CONCURRENCY = 8
_LOG = logging.getLogger("gridwright")


class Cap(NamedTuple):
    """The most that a run may spend, over all its starts."""

    usd: float | None
    by_campaign: dict[str, float | None]  # each campaign's own cap when it last ran


def cap_in_force(store: Store | None, campaign: Campaign, given_usd: float | None) -> Cap:
    """The stored cap, unless the user gives one or has changed the campaign's own. Infinity means no cap."""
    stored_usd, said = store.db.execute("SELECT cap_usd, campaign_caps FROM spend").fetchone() if store else (None, "")
    by_campaign, own_usd = json.loads(said or "{}"), campaign.max_cost_usd
    if given_usd is not None:
        usd = None if given_usd == math.inf else given_usd
    elif campaign.name not in by_campaign:
        usd = min((each for each in (stored_usd, own_usd) if each is not None), default=None)
    else:
        usd = stored_usd if own_usd in (None, by_campaign[campaign.name]) else own_usd
    return Cap(usd, by_campaign | {campaign.name: own_usd})


@contextmanager
def open_for_running(plan: Plan, folder: Path, cap: Cap | None = None, *, rerun_old: bool = False) -> Iterator[Store]:
    """Locks the run's folder, queues the plan's cells and yields the store. With no `cap`, the stored one stays."""
    with sole_writer(folder), Store(folder, write=True) as store, heartbeat(store):
        match_stored_arms(plan, store, rerun_old=rerun_old)
        notices = list(replacement_notices(plan))
        with store.writing():
            # These are committed with the queue, so a kill leaves all of them or none.
            if cap:
                store.db.execute("UPDATE spend SET cap_usd = ?, campaign_caps = ?", (cap.usd, to_json(cap.by_campaign)))
            for planned in plan.arms:
                _store_arm(store, plan, planned)
            stand_ins = {each.arm.key: each.old_cells for each in plan.arms}
            arms = [each.arm for each in plan.arms]
            enqueue(
                store, to_json(plan.campaign), arms, plan.cases, plan.campaign.repeats, stand_ins, plan.cases_by_arm
            )
            notices += _retire_cells(store, plan)
            if n_rewound := rewind_memories(store):
                notices.append(
                    f"{n_rewound} finished episodes run again, as the cases before them have changed and their arm has"
                    " a memory. Requests that have a stored reply are not paid for again."
                )
        for notice in notices:
            _LOG.warning(notice)
        save_stop_reason(store, None)
        reads = _FileReads(store, plan)
        store.before_write = reads.check
        try:
            yield store
        except BaseException as error:
            save_stop_reason(store, str(error) if isinstance(error, Exception) else "It was interrupted.")
            raise
        finally:
            with suppress(RunSuspended):
                reads.keep(at_end=True)


@dataclass(frozen=True)
class Progress:
    """How far a run has got.

    Attributes:
        planned: The number of episodes in all.
        finished: How many of them are finished.
        spent_usd: What the whole run has cost, on models whose price is known.
        unpriced_calls: The calls of unknown cost since this start.
    """

    planned: int
    finished: int
    spent_usd: float
    unpriced_calls: int


async def run_plan(
    plan: Plan, store: Store, workers: Workers, traces: Tracing, on_progress: Callable[[Progress], None]
) -> str | None:
    """Runs the pending cells. Returns the reason if it stopped early."""
    campaign, pending = plan.campaign, pending_cells(store)
    planned = len(plan.arms) * len(plan.cases) * campaign.repeats
    finished = planned - len(pending)
    cap = SpendCap(campaign.max_cost_usd, store.state()[:2], partial(save_spend, store))

    def report() -> None:
        on_progress(Progress(planned, finished, cap.spent_usd, cap.unpriced_calls))

    report()
    await open_cases(plan.task, list(dict.fromkeys(cell.case for cell in pending)), workers)
    dispatcher = Dispatcher(cap, campaign.outage_s, report, partial(save_wait_reason, store))
    services = Services(store, workers.timed, traces, dispatcher)
    configs = {each.arm.key: each.config for each in plan.arms}
    queue, reasons, refusals = WorkQueue(store, pending), dict[str, None](), list[str]()

    async def run_cell(cell: Cell) -> None:
        nonlocal finished
        config = configs[cell.arm]
        await dispatcher.turnstile.wait()
        for role in config.roles.values():
            if reason := dispatcher.why_stopped(role.model.model):
                raise EpisodeSuspended(reason)
        outcome = await run_episode(config, cell, services, queue.store_for(cell))
        if outcome.status not in UNSCORED:
            queue.note_scored(cell)
        finished += 1
        report()

    async def work() -> None:
        while not dispatcher.halted_because and (cell := queue.take()):
            try:
                await run_cell(cell)
            except OutOfTurn:
                queue.set_aside(cell)
            except EpisodeSuspended as suspended:
                save_pending_reason(store, cell.id, str(suspended))
                if isinstance(suspended, UnmeteredCallError):
                    refusals.append(str(suspended))
                if isinstance(suspended, RunSuspended):
                    dispatcher.halt(str(suspended))
                reasons[dispatcher.halted_because or str(suspended)] = None

    concurrency = _concurrency(plan, workers)
    # Bedrock's client and plain tool functions each hold a thread, and waiting for one would be counted as latency.
    asyncio.get_running_loop().set_default_executor(ContextThreadPoolExecutor(4 * concurrency))
    async with AsyncExitStack() as connections, asyncio.TaskGroup() as group:
        for model in plan.models if pending else ():
            connections.push_async_callback(model.clients.aclose)
        for _ in range(min(concurrency, len(pending))):
            group.create_task(work())
    for first, held in () if dispatcher.halted_because else queue.left_waiting():
        reason = (
            f"The later cases of {configs[first.arm].graph_name} wait for case {first.case} (repeat {first.repeat}),"
            " which has no score, as the arm has a memory. Mend that episode, or leave its case out."
        )
        for cell in held:
            save_pending_reason(store, cell.id, reason)
        reasons[reason] = None
    if refusals:
        raise InputError(refusals[0])
    return "\n".join(list(reasons)[:5]) or None


def _concurrency(plan: Plan, workers: Workers) -> int:
    """The campaign's value, or else enough episodes at once to keep every core and every model busy."""
    allowances = sum(model.concurrency or 0 for model in plan.models)
    return plan.campaign.concurrency or max(_LEAST_CONCURRENCY, workers.count, allowances)


def replacement_notices(plan: Plan) -> Iterator[str]:
    """Says which arms are replaced and what that will cost, before anything is spent."""
    replaced = defaultdict[tuple[str, bool], list[str]](list)
    for planned in plan.arms:
        for changes in planned.replaces.values():
            replaced[short_list(changes), planned.replays].append(_name(planned.arm))
    for (what, replays), names in replaced.items():
        cost = (
            "Requests that have a stored reply are not paid for again."
            if replays
            else "An earlier Gridwright kept no replies of its finished episodes, so they run again in full."
        )
        yield f"Changed: {what}. This replaces {short_list(list(dict.fromkeys(names)))}. {cost}"
    if n_kept := sum(len(each.old_cells) for each in plan.arms):
        yield (
            f"{n_kept} finished episodes come from an earlier Gridwright, which kept no replies and had other prompts"
            " and verdicts. They stay as they are, in arms of their own. --rerun-old runs them again, at full price."
        )


def _name(arm: Arm) -> str:
    prompt = None if arm.prompt == "default" else arm.prompt
    return " · ".join(filter(None, [arm.graph, arm.model, arm.tools, prompt, *arm.axis_labels]))


def _store_arm(store: Store, plan: Plan, planned: PlannedArm) -> None:
    """Stores an arm with its lineage, and marks the arms that it replaces."""
    db, key, inputs = store.db, planned.arm.key, to_json(planned.stored_inputs(plan.started_as))
    db.execute(  # an arm that leaves its lineage takes its own replies along
        "INSERT INTO replies SELECT NULL, :lineage, case_id, repeat, key, context, history, cell, entry FROM replies"
        " WHERE lineage = (SELECT lineage FROM arms WHERE key = :key AND lineage != :lineage)"
        " AND cell IN (SELECT id FROM cells WHERE arm = :key)",
        {"key": key, "lineage": planned.lineage},
    )
    db.execute(
        "INSERT INTO arms (key, arm, campaign, lineage) VALUES (?, ?, '{}', ?)"
        " ON CONFLICT DO UPDATE SET lineage = excluded.lineage",
        (key, to_json(planned.arm), planned.lineage),
    )
    current = inputs, key, planned.old_arm
    db.execute("UPDATE arms SET inputs = ?, replaced_by = NULL, changes = NULL WHERE key IN (?, ?)", current)
    for old, changes in planned.replaces.items():
        db.execute("UPDATE arms SET replaced_by = ?, changes = ? WHERE key = ?", (key, to_json(changes), old))
    if any(changes != [RERUN] for changes in planned.replaces.values()):
        # After an edit, nothing says whether an entry from version 1 still fits its request.
        db.execute("UPDATE replies SET context = 'version 1' WHERE lineage = ? AND context ISNULL", (planned.lineage,))
    if planned.replaces:
        replaced = to_json(list(planned.replaces))
        db.execute("UPDATE cells SET replaced = 1 WHERE arm IN (SELECT value FROM json_each(?))", (replaced,))


def _retire_cells(store: Store, plan: Plan) -> list[str]:
    """Marks as replaced the stored cells that no longer count, as when a case was edited. Returns notices."""
    arms = plan.cases_by_arm
    old_arms = {each.old_arm: each for each in plan.arms if each.old_arm}
    planned_cases = {case.id for case in plan.cases}
    rows = store.db.execute(
        "SELECT id, arm, case_id, repeat, case_digest, scored, replaced FROM cells WHERE place ISNULL"
    ).fetchall()
    updates, cases = [], dict[str, None]()
    for cell, arm, case, repeat, case_digest, scored, replaced in rows:
        if arm in arms:
            retired = case not in arms[arm] or arms[arm][case].digest != case_digest
            cases |= {case: None} if retired and scored and not replaced else {}
        elif arm in old_arms and scored:
            retired = old_arms[arm].old_cells.get((case, repeat)) != cell
        elif arm in old_arms:  # today's arm takes over what it left unfinished
            retired = replaced or (case in planned_cases and repeat <= plan.campaign.repeats)
        else:
            continue
        if retired != replaced:
            updates.append((retired, cell))
    with store.db as db:
        db.executemany("UPDATE cells SET replaced = ? WHERE id = ?", updates)
    notice = f"Changed or removed in the data: {short_list(list(cases))}. Their earlier episodes are replaced."
    return [notice] if cases else []


class _FileReads:
    """Stores the hash of each file that an arm's plug-ins read, before any result that may depend on it."""

    def __init__(self, store: Store, plan: Plan) -> None:
        self._store, self._root = store, plan.root
        keys = defaultdict[frozenset[Path], list[str]](list)
        for each in plan.arms:
            keys[frozenset(each.homes)] += filter(None, (each.arm.key, each.old_arm))
        self._arms = [(READS.follow(homes), its_keys) for homes, its_keys in keys.items() if homes]

    def check(self) -> None:
        self.keep()
        if READS.edited:
            name = file_name(READS.edited, self._root)
            raise RunSuspended(f"{name} was changed during the run, and one arm must not mix two versions of it.")

    def keep(self, *, at_end: bool = False) -> None:
        READS.find_outputs(thoroughly=at_end)
        news = [
            (key, file_name(path, self._root), its_digest)
            for tracker, keys in self._arms
            for path, its_digest in tracker.news().items()
            for key in keys
        ]
        if not news:
            return
        with self._store.writing() as db:
            db.executemany("INSERT OR IGNORE INTO files_read VALUES (?, ?, ?)", [row for row in news if row[2]])
            db.executemany("DELETE FROM files_read WHERE arm = ? AND name = ?", [row[:2] for row in news if not row[2]])
