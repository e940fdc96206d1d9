"""Runs or resumes a campaign, or estimates what that would cost."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel

from gridwright.analysis.labels import labels_in
from gridwright.analysis.success import ArmSummary, summarise
from gridwright.api.blocking import wait_for
from gridwright.api.show import Trace
from gridwright.files import digest, to_json, user_path, validated
from gridwright.store.lock import check_out_folder
from gridwright.store.queue import save_stop_reason
from gridwright.store.records import Span
from gridwright.store.schema import EmptyStoreError
from gridwright.store.store import FILE_NAME, Store
from gridwright.store.tracing import Tracing
from gridwright.sweep.campaign import Campaign, errors_naming, find_campaign
from gridwright.sweep.estimate import QueuedArm, count_pending, estimate, total_usd
from gridwright.sweep.gc_tuning import collecting_rarely
from gridwright.sweep.plan import Plan, make_plan, prepare_plan, require_use_for_json_schema
from gridwright.sweep.replacing import match_stored_arms
from gridwright.sweep.scheduler import Cap, Progress, cap_in_force, open_for_running, replacement_notices, run_plan
from gridwright.sweep.workers import Workers, open_workers
from gridwright.workspace.finder import Workspace
from gridwright.workspace.objects import remember_after_run

_LOG = logging.getLogger("gridwright")
_SETTINGS = ("name", "models", "options", "goal", "params")  # giving one of these another value asks for a rival arm


@dataclass(frozen=True)
class RunResult:
    """What `run` returns. `frame(result)` gives its episodes as a table.

    Attributes:
        folder: The run's folder.
        arms: Each arm's counts, success rate and spending.
        stopped: Why the run stopped early, or None. The same call resumes it.
    """

    folder: Path
    arms: Sequence[ArmSummary]
    stopped: str | None


@dataclass(frozen=True)
class DryRun:
    """What a run would do, and roughly what that would cost.

    Attributes:
        folder: Where the run would be stored.
        cases: The cases' ids, in the order in which they would be played.
        repeats: The number of episodes for each arm and case.
        arms: Each arm, with its own `planned`, `pending` and `cost_usd`.
        planned: The number of episodes in all.
        pending: How many of them are still to be played.
        spent_usd: What the run has cost so far.
        cost_usd: A low and a high estimate for the pending episodes. None if a price is unknown.
        cap_usd: The spending cap that the run would have.
    """

    folder: Path
    cases: Sequence[str]
    repeats: int
    arms: Sequence[QueuedArm]
    planned: int
    pending: int
    spent_usd: float
    cost_usd: tuple[float, float] | None
    cap_usd: float | None = None


def run(
    campaign: str | Path | Campaign | None = None,
    *,
    out: str | Path | None = None,
    scheduler: str | None = None,
    chat_models: Mapping[str, BaseChatModel] | None = None,
    on_progress: Callable[[Progress], None] = lambda _: None,
    on_trace: Callable[[Trace], None] | None = None,
    rerun_old: bool = False,
    **overrides: Any,
) -> RunResult:
    """Run a campaign, or resume it if its folder already holds a run.

    Args:
        campaign: A campaign's name, the path of its file, or a `Campaign`. With none, the keywords are the campaign.
        out: The run's folder. By default it is `runs/results/<name>`.
        scheduler: The address of a Dask scheduler, to do the solver work.
        chat_models: LangChain chat models of your own, under names that `models` can then list.
        on_progress: Called with a `Progress` as the run goes on.
        on_trace: Called each time that a span ends, with the episode's `Trace` so far. That span is the last.
        rerun_old: Pay to play again the episodes that Gridwright 0.1.0 stored without their replies.
        **overrides: Any key of a campaign, such as `models` or `limit`, in place of the file's value. `goal` is short
            for that option. `graphs`, `tools` and `roles` also take objects, and `prompts` takes text, as in
            `graphs={"mine": Graph.of(play)}`. `max_cost_usd=math.inf` lifts a stored cap.

    Returns:
        The run's folder and each arm's results. A provider's failure or the spending cap raises no error, so check
        `stopped`.

    Raises:
        InputError: The campaign or one of its parts is wrong, or another process is working on the run.
    """

    async def work() -> RunResult:
        async with open_workers(scheduler) as workers:
            plan, folder, cap = await _resolve(campaign, out, overrides, workers, chat_models, rerun_old, offline=False)
            growing: dict[str, Trace] = {}

            def on_span(cell: str, span: Span) -> None:
                if on_trace and (trace := growing.get(cell)):
                    trace.spans.append(span)
                    on_trace(trace)
                    if span.parent_id is None:
                        del growing[cell]

            tracing = closing(Tracing(on_span=on_span))
            with tracing as traces, open_for_running(plan, folder, cap, rerun_old=rerun_old) as store:
                if on_trace:
                    labels, episodes = labels_in(store), store.episodes(latest_plan=True, turns=False)
                    growing |= {it.id: Trace(it, labels[it.arm_key], []) for it in episodes if not it.scored}
                stopped = await play_plan(plan, store, workers, traces, on_progress)
                return RunResult(folder, summarise(store.episodes(latest_plan=True, turns=False)), stopped)

    with collecting_rarely():
        return wait_for(work())


def dry_run(
    campaign: str | Path | Campaign | None = None,
    *,
    out: str | Path | None = None,
    chat_models: Mapping[str, BaseChatModel] | None = None,
    rerun_old: bool = False,
    **overrides: Any,
) -> DryRun:
    """Check a campaign and estimate its cost. This needs no key, spends nothing and stores no run.

    Args:
        campaign: As for `run`.
        out: The run's folder. Episodes that are finished there are left out of the estimate.
        chat_models: As for `run`.
        rerun_old: As for `run`.
        **overrides: As for `run`.

    Raises:
        InputError: The campaign or one of its parts is wrong.
    """

    async def work() -> DryRun:
        workers = Workers()
        plan, folder, cap = await _resolve(campaign, out, overrides, workers, chat_models, rerun_old, offline=True)
        with earlier_run(folder) as store:
            if store:
                match_stored_arms(plan, store, rerun_old=rerun_old)
            arms, spent = await estimate(plan, store, workers), store.state().spent_usd if store else 0.0
        for notice in replacement_notices(plan):
            _LOG.warning(notice)
        cases = [case.id for case in plan.cases]
        planned, pending = sum(each.planned for each in arms), sum(each.pending for each in arms)
        return DryRun(folder, cases, plan.campaign.repeats, arms, planned, pending, spent, total_usd(arms), cap.usd)

    return wait_for(work())


async def _resolve(
    campaign: str | Path | Campaign | None,
    out: str | Path | None,
    overrides: Mapping[str, Any],
    workers: Workers,
    chat_models: Mapping[str, BaseChatModel] | None,
    rerun_old: bool,
    *,
    offline: bool,
) -> tuple[Plan, Path, Cap]:
    """The plan, the run's folder and its spending cap."""
    source: object
    started_as = None
    if campaign is None:
        campaign = validated(
            {key: overrides[key] for key in ("name", "graphs") if key in overrides}, Campaign, "Options"
        )
        workspace, source = Workspace(Path.cwd()), "Options"
    elif isinstance(campaign, Campaign):
        workspace, source = Workspace(Path.cwd()), f"campaign {campaign.name}"
    else:
        campaign, workspace, source = find_campaign(campaign)
        started_as = digest([campaign.name, *(to_json(overrides.get(key) or None) for key in _SETTINGS)])
    given_usd = overrides.get("max_cost_usd")
    is_lifted = given_usd == math.inf  # which no campaign can hold
    chosen = campaign.overridden(**{**overrides, "max_cost_usd": None if is_lifted else given_usd})
    folder = user_path(out) if out else workspace.run_folder(chosen.name)
    with earlier_run(folder) as store:
        cap = cap_in_force(store, campaign, given_usd if given_usd is None or is_lifted else chosen.max_cost_usd)
    if given_usd is None and cap.usd != chosen.max_cost_usd and cap.usd is not None:
        _LOG.warning("The run's stored cap of $%g holds. --max-cost changes it, and --max-cost inf lifts it.", cap.usd)
    chosen = chosen.model_copy(update={"max_cost_usd": cap.usd})
    left_out = [name for name in campaign.graphs if name not in chosen.graphs]
    with errors_naming(source):
        plan = await make_plan(
            chosen, workspace, workers, chat_models or {}, offline=offline, graphs_left_out=left_out, prepare=False
        )
        if not left_out:
            require_use_for_json_schema(plan)
        plan = replace(plan, started_as=started_as)
        with earlier_run(folder) as store:
            n_pending = count_pending(plan, store, rerun_old=rerun_old, up_to=workers.count)
        if n_pending:
            workers.expect(0 if offline else n_pending)
            await prepare_plan(plan, workers, offline=offline)
    return plan, folder, cap


async def play_plan(
    plan: Plan, store: Store, workers: Workers, traces: Tracing, on_progress: Callable[[Progress], None]
) -> str | None:
    """Runs the pending episodes. If it stops early, it stores the reason and returns it."""
    try:
        stopped = await run_plan(plan, store, workers, traces, on_progress)
    finally:
        remember_after_run(part for each in plan.arms for part in (*each.parts, *each.tool_sets))
    save_stop_reason(store, stopped)
    return stopped


@contextmanager
def earlier_run(folder: Path) -> Iterator[Store | None]:
    """The run that is already in an `out` folder, for reading, or None. A folder of other files is refused."""
    check_out_folder(folder)
    with ExitStack() as stack:
        store = None
        with suppress(EmptyStoreError):
            store = stack.enter_context(Store(folder)) if (folder / FILE_NAME).is_file() else None
        yield store
