"""Submits a stored run's proposals to today's verdict, and stores the results as a new run. No model is called."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from gridwright.episode.forking import Prefix, verdict_slot
from gridwright.episode.review import review
from gridwright.errors import InputError
from gridwright.files import to_json
from gridwright.llm.meter import Limits, Meter
from gridwright.store import conventions as keys
from gridwright.store.queue import cell_id
from gridwright.store.records import Arm, Span
from gridwright.store.store import Store, StoredEpisode
from gridwright.sweep.verifying import case_is_unchanged, stored_task
from gridwright.sweep.workers import Workers, retire_workers, run_each
from gridwright.tasks.declaration import built_in_tasks
from gridwright.tasks.protocol import INVALID_ACTION, Case, Task
from gridwright.tasks.records import Outcome, Status, Step
from gridwright.tasks.referee import Referee
from gridwright.workspace.file_task import FileTask
from gridwright.workspace.reads import READS
from gridwright.workspace.task_loading import code_of, stamps_of

_PLAYED = ("turns", "n_model_calls", "n_tool_calls", "n_faults", "tokens", "cost_usd", "clock_s")


@dataclass(frozen=True)
class Change:
    """An episode that today's verdict judges differently."""

    episode: str  # its id in the new run
    source: str  # its id in the old one
    case: str
    before: str  # status
    after: str
    first_slot: int | None  # the first whose verdict differs, if any does


@dataclass
class Rescoring:
    """Fills an empty store from a stored run. Replaced episodes are left out."""

    source: Store
    target: Store
    data: str | None
    workers: Workers
    _tasks: dict[str, tuple[Task, dict[str, Case]]] = field(default_factory=dict)  # by arm, and by their inputs
    _arms: dict[str, str] = field(default_factory=dict)  # the new key, by the old one

    async def run(self, on_progress: Callable[[int, int], None]) -> tuple[int, list[Change]]:
        """Returns the number of episodes that were rescored, and those that changed."""
        if READS.begin():
            retire_workers()
        with self.target.writing():
            planned = self.source.episodes(turns=False, replaced=False)
            cells = {each.id: cell for place, each in enumerate(planned) if (cell := self._queue(each, place))}
            self._copy_memories(cells)
        if not cells:
            cure = "If its cases have moved or changed, name the data that it used with --data."
            raise InputError(f"{self.source.folder}: has no scored episode on a case of today's data. {cure}")
        for task, _ in {id(each): each for each in self._tasks.values()}.values():
            if isinstance(task, FileTask):  # a verdict that an edit broke would refuse every proposal
                await task.try_functions(task.cases[0].id, self._a_proposal(task), self.workers)
        counter = count(1)

        async def rescore(old: str) -> Change | None:
            change = await self._rescore(self.source.episode(old), cells[old])
            on_progress(next(counter), len(cells))
            return change

        return len(cells), list(filter(None, await run_each(rescore, cells, 4 * self.workers.count)))

    def _task(self, episode: StoredEpisode) -> tuple[Task, dict[str, Case]]:
        if episode.arm_key not in self._tasks:
            arm, campaign = episode.arm, self._campaign(episode.arm_key)
            if arm.task not in built_in_tasks():  # an edit to a default, such as a tolerance, is part of the verdict
                swept = {key.removeprefix("options."): it for key, it in arm.axes.items() if key.startswith("options.")}
                arm = arm.model_copy(update={"options": campaign["options"] | swept})
            if (name := to_json([arm.task, campaign["data"], arm.options])) not in self._tasks:
                task = stored_task(arm, campaign["data"], self.source.folder)
                self._tasks[name] = task, {case.id: case for case in task.cases}
            self._tasks[episode.arm_key] = self._tasks[name]
        return self._tasks[episode.arm_key]

    def _a_proposal(self, task: Task) -> Any:
        """A proposal that the task took in the stored run, if there is any."""
        outcomes = (each.outcome for each in self.source.episodes(turns=False) if each.arm.task == task.name)
        steps = (step for it in outcomes if it for step in it.steps)
        return next((step.proposal for step in steps if step.proposal and step.outcome != INVALID_ACTION), None)

    def _campaign(self, arm_key: str) -> dict[str, Any]:
        return self.source.campaign_of(arm_key) | ({"data": self.data} if self.data else {})

    def _arm(self, episode: StoredEpisode, task: Task) -> str:
        """Stores the arm under today's stamps of its task, with its replies' lineage. Returns its key."""
        if (old := episode.arm_key) not in self._arms:
            origin = {"run": str(self.source.folder.resolve()), "arm": old}
            arm: Arm = episode.arm.model_copy(
                update={
                    "options": dict(task.options),
                    "settings": episode.arm.settings | {"rescored": origin},
                    "stamps": episode.arm.stamps | stamps_of(task, code_of(task)) | {"rescored": "yes"},
                }
            )
            kept = self.source.db.execute("SELECT lineage, inputs FROM arms WHERE key = ?", (old,)).fetchone()
            row = arm.key, to_json(arm), to_json(self._campaign(old)), *kept
            self.target.db.execute("INSERT INTO arms (key, arm, campaign, lineage, inputs) VALUES (?, ?, ?, ?, ?)", row)
            self._arms[old] = arm.key
        return self._arms[old]

    def _queue(self, episode: StoredEpisode, place: int) -> str | None:
        """Stores an episode's cell and replies. Returns the cell's id if the episode can be rescored."""
        (task, cases), db = self._task(episode), self.target.db
        arm, case = self._arm(episode, task), cases.get(episode.case)
        played = episode.outcome is not None and (episode.scored or episode.outcome.status == "UNFINISHED")
        because = "It had no score in the run that was rescored." if episode.started and not played else None
        if case and case_is_unchanged(episode, case, self._campaign(episode.arm_key).get("data")):
            case_digest, tags = case.digest, dict(case.tags)
        else:
            case_digest, tags = episode.case_digest or "", episode.tags
            because = "Its case was edited or removed, so its proposals answer another question."
        cell = cell_id(arm, episode.case, case_digest, episode.repeat)
        db.execute(
            "INSERT INTO cells (id, arm, case_id, repeat, tags, case_digest, place, started, pending_because)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (cell, arm, episode.case, episode.repeat, to_json(tags), case_digest, place, episode.started, because),
        )
        # With its replies, the episode can be forked or played on without paying for them again.
        for row in self.source.db.execute(
            "SELECT (SELECT lineage FROM arms WHERE key = ?), case_id, repeat, key, context, history, entry"
            " FROM calls JOIN replies ON reply = replies.id WHERE calls.cell = ? ORDER BY calls.id",
            (episode.arm_key, episode.id),
        ):
            db.execute("INSERT INTO replies VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", (*row[:-1], cell, row[-1]))
            db.execute("INSERT INTO calls VALUES (NULL, ?, last_insert_rowid(), TRUE)", (cell,))
        return cell if played and not because else None

    def _copy_memories(self, cells: Mapping[str, str]) -> None:
        """Keeps what each arm remembered, in order, so that a fork starts with it."""
        for arm, repeat, cell, writes in self.source.db.execute(
            "SELECT arm, repeat, cell, writes FROM memories ORDER BY id"
        ):
            if arm in self._arms and (cell is None or cell in cells):
                row = self._arms[arm], repeat, cells.get(cell), writes
                self.target.db.execute("INSERT INTO memories VALUES (NULL, ?, ?, ?, ?)", row)

    async def _rescore(self, episode: StoredEpisode, cell: str) -> Change | None:
        (task, _), stored, spans = self._task(episode), episode.outcome, self.source.spans(episode.id)
        assert stored
        referee = Referee(task, await task.begin(episode.case, self.workers))
        steps = await referee.replay(_judged_afresh(stored.steps))
        played = {name: getattr(stored, name) for name in _PLAYED}
        if len(steps) < len(stored.steps):  # it would have stopped here, and spent no more
            prefix = Prefix.of(stored, spans, len(steps))
            played |= _spending(prefix, stored, spans)
            spans = list(prefix.spans)
        status, ending = _status(stored, referee)
        result = dict(await referee.attempt.conclude())
        outcome = Outcome(status=status, success=referee.success, ending=ending, steps=steps, result=result, **played)
        outcome = await review(outcome, task, episode.case, referee.attempt, self.workers.timed)
        self.target.finish(cell, outcome, [_with_verdict(span, outcome) for span in spans])
        pairs = zip(stored.steps, steps, strict=False)
        slot = next((new.slot for old, new in pairs if (old.outcome, old.applied) != (new.outcome, new.applied)), None)
        has_changed = slot or status != stored.status or len(steps) < len(stored.steps)
        return Change(cell, episode.id, episode.case, stored.status, status, slot) if has_changed else None


def _judged_afresh(steps: Sequence[Step]) -> Iterator[Step]:
    """The steps, with each repeat of a refused proposal sent to the referee again: today it may not be refused."""
    refused: list[object] = []
    for step in steps:
        yield step.model_copy(update={"ruled_out": False}) if step.proposal in refused else step
        if step.applied:
            refused.clear()
        elif not step.ruled_out:
            refused.append(step.proposal)


def _status(stored: Outcome, referee: Referee) -> tuple[Status, str]:
    if referee.done:
        return "SUCCESS" if referee.success else "BUDGET_EXHAUSTED", ""
    # An episode that was told it was over never said what it would do next, so it is no failure.
    if stored.status in ("SUCCESS", "UNFINISHED") or 0 < stored.slots <= len(stored.steps):
        return "UNFINISHED", f"today's verdict goes on to slot {len(referee.steps) + 1}, which was never played"
    return stored.status, stored.ending


def _spending(prefix: Prefix, stored: Outcome, spans: Sequence[Span]) -> dict[str, Any]:
    """The fields of an outcome that count only the prefix. Solver time is not traced, so all of it stays."""
    turns = prefix.turns
    fields: dict[str, Any] = {
        "turns": turns,
        "n_tool_calls": sum(len(turn.tool_uses) for turn in turns),
        "n_faults": sum(len(turn.faults) for turn in turns),
    }
    part, whole = Meter(Limits()), Meter(Limits())
    prefix.charge(part)
    Prefix(stored.steps, stored.turns, spans).charge(whole)
    if part.model_calls < whole.model_calls:
        fields |= {"n_model_calls": part.model_calls, "tokens": part.tokens, "cost_usd": part.cost_usd}
        fields["clock_s"] = max(stored.clock_s - whole.clock_s, 0.0) + part.clock_s
    return fields


def _with_verdict(span: Span, outcome: Outcome) -> Span:
    """The span with today's verdict or status. What the model was told stays as it was."""
    if span.parent_id is None:
        return span.model_copy(update={"attributes": span.attributes | {keys.STATUS: outcome.status}})
    if not (slot := verdict_slot(span)) or slot > len(outcome.steps):
        return span
    step = outcome.steps[slot - 1]
    today = {
        keys.EVALUATION_VALUE: float(outcome.success and slot == len(outcome.steps)),
        keys.EVALUATION_LABEL: step.outcome,
        keys.EVALUATION_EXPLANATION: step.detail,
    }
    events = [
        event | {"attributes": event["attributes"] | today} if event["name"] == keys.EVALUATION_EVENT else event
        for event in span.events
    ]
    return span.model_copy(update={"events": events})
