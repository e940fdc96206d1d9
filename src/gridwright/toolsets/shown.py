"""Records the proposals that a tool showed the model, so that the review can tell whether it followed the advice."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pydantic import BaseModel

from gridwright.tasks.records import Shown

_NOTES: ContextVar[list[Shown]] = ContextVar("notes")


def note_shown(proposal: BaseModel, *, gain: float | None = None, solves: bool = False, refuted: bool = False) -> None:
    """Record that a tool is showing the model a proposal, so that the review can tell whether the model took notice.

    Call it inside a tool whose result recommends or assesses a proposal for the present state.

    Args:
        proposal: An instance of the task's proposal class.
        gain: How much the result says that it would gain. Higher is better.
        solves: Whether the result says that it reaches the goal.
        refuted: Whether the result shows it to be illegal, or to do no good.
    """
    shown = Shown(proposal=proposal.model_dump(mode="json"), gain=gain, solves=solves, refuted=refuted)
    _NOTES.get([]).append(shown)


@contextmanager
def noting_into(notes: list[Shown]) -> Iterator[None]:
    """Collects in `notes` every `note_shown` made inside the block."""
    token = _NOTES.set(notes)
    try:
        yield
    finally:
        _NOTES.reset(token)
