"""What `score` reads and reports. A task that has forms of its own subclasses `Scoring`."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from pydantic import BaseModel

from gridwright.tasks.protocol import INVALID_ACTION, MALFORMED_OUTPUT
from gridwright.tasks.records import Step
from gridwright.tasks.referee import Referee


class AttemptRecord(BaseModel):
    """One attempt at one case, made anywhere."""

    case: str
    proposals: list[Any]  # a malformed one is the agent's fault: it costs a slot and does not spoil the file
    source: Any = None


class Scoring:
    """How `score` reads attempts and reports on them. Subclass it to give a task forms of its own.

    Attributes:
        record_type: The pydantic class of one attempt. It must have a `case` and its `proposals`.
        columns: The fields of a report that the printed table shows.
        rates: The true-or-false fields of a report that the summary averages.
    """

    record_type: type[AttemptRecord] = AttemptRecord
    case_field, case_noun = "case", "case"  # for the message about an unknown case
    columns: Sequence[str] = ("case", "success", "n_proposed", "n_invalid")
    rates: Sequence[str] = ("success",)

    async def report(self, record: AttemptRecord, referee: Referee) -> dict[str, Any]:
        """The report on an attempt that `referee` has played."""
        return {
            **await referee.attempt.conclude(),
            "case": record.case,
            "success": referee.success,
            "n_proposed": len(record.proposals),
            "n_invalid": sum(step.outcome in (INVALID_ACTION, MALFORMED_OUTPUT) for step in referee.steps),
            "steps": [self.step_report(*each) for each in zip(record.proposals, referee.steps, strict=False)],
        }

    def step_report(self, entry: Any, step: Step) -> dict[str, Any]:
        """The report on one proposal, given as it was written and as it was judged."""
        return {"action": entry, "outcome": step.outcome, "detail": step.detail, "measures": step.measures}

    def summary(self, reports: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """The summary of several attempts' reports."""
        rates = {f"{name}_rate": fmean(report[name] for report in reports) for name in self.rates}
        return {"n_attempts": len(reports), **rates}
