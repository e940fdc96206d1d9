"""How a task says why its episodes fail, and what its reports hold.

A task names its `TaskAnalysis` in its declaration. Reading a run imports it, so its module must import no solver.
A package can add one to any task through the entry point group `gridwright.analyses`. All of them apply together.
"""

import importlib.metadata
import textwrap
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest
from typing import Any

from gridwright.files import to_json
from gridwright.tasks.declaration import part_of
from gridwright.tasks.records import Finding, Outcome, Scene
from gridwright.tasks.tables import Scored, Table


@dataclass(frozen=True)
class Mode:
    """A way of failing.

    Attributes:
        name: What findings call it.
        meaning: One sentence that explains it in reports.
        mast: Its code in the MAST taxonomy, if one fits.
        precedence: Of the findings at one slot, the lowest takes the blame. The default comes after the common modes
            that say how a wrong proposal came to be chosen, and before those that only say that it was wrong.
        replaces: Vaguer modes, which are dropped at a slot where this one is found.
        judges_move: Whether it faults a legal move for its quality. If so, it is dropped where the move was good
            enough.
    """

    name: str
    meaning: str
    mast: str | None = None
    # Of the findings at one slot, the lowest takes the blame. The default follows the common modes that say how
    # a wrong proposal came to be chosen, and precedes those that only say that it was wrong.
    precedence: int = 30
    replaces: Sequence[str] = ()
    judges_move: bool = False


class Play(Outcome):
    """An episode as failure rules receive it. It has all the fields of an `Outcome`.

    Attributes:
        describe: Puts a proposal into a few words.
    """

    describe: Callable[[Mapping[str, Any]], str]


Rule = Callable[[Play], Iterable[Finding]]


@dataclass(frozen=True)
class Rate:
    """A rate that reports show beside success.

    Attributes:
        name: A true-or-false field of the task's result.
        counts_flagged: Whether it counts flagged cases. Success never does.
    """

    name: str
    counts_flagged: bool = True


@dataclass(frozen=True)
class Exhibit:
    """A table of text that sets one episode's answer beside the reference, in the viewer and in `show`.

    Attributes:
        title: Its title.
        headings: The columns' headings.
        rows: The cells of each row.
        marked: The positions of the rows to draw the eye to.
        mark: What is said of each marked row.
        note: Text to go with the table.
        is_code: Keep the cells' line breaks, and use a fixed-width font.
    """

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    marked: Collection[int] = ()
    mark: str = "wrong"
    note: str = ""
    is_code: bool = False


def figure(value: float, digits: int = 6) -> str:
    """A number to so many significant digits, or to more if it would pass for a round one: 1.002 is never 1."""
    while digits < 12 and float(f"{value:.{digits}g}") == float(f"{value:.1g}") != value:
        digits += 1
    return f"{float(f'{value:.{digits}g}'):.12g}"


def gain_text(gain: float) -> str:
    """To four decimals, unless that would show a gain or a loss as none."""
    return f"{gain:+.4f}" if abs(gain) >= 5e-5 else f"{gain:+.1e}" if gain else "0"


def winning_plan_exhibit(play: Play) -> Iterator[Exhibit]:
    """The plan that would have won, beside what was played, from the slot that lost it."""
    cause = next((finding for finding in play.failure_modes if finding.primary and finding.plan), None)
    slot, plan = (cause.slot, cause.plan) if cause else (play.search.slot, play.search.plan) if play.search else (0, [])
    if not slot or not plan:
        return
    rows = [
        [
            str(number),
            play.describe(move) if move else "",
            "" if step is None else play.describe(step.proposal) if step.proposal else "no usable proposal",
            step.outcome if step else "",
        ]
        for number, (move, step) in enumerate(zip_longest(plan, play.steps[slot - 1 :]), slot)
    ]
    title = f"Winning plan, from slot {slot}"
    yield Exhibit(title, ("slot", "winning plan", "played", "verdict"), rows, [0], "lost here")


def _stored_caption(scene: Scene) -> str:
    return scene.caption


def _as_short_json(proposal: Mapping[str, Any]) -> str:
    return textwrap.shorten(to_json(proposal).replace(",", ", "), 120, placeholder="...")


@dataclass(frozen=True)
class TaskAnalysis:
    """A task's own failure modes, and what it adds to reports. Every part is optional.

    Attributes:
        modes: Every mode that `rules` can name.
        rules: Functions that take a `Play` and yield `Finding`s.
        rates: Rates to show beside success.
        tables: A function that takes the `Scored` episodes and yields `Table`s.
        describe: A function that puts a proposal into a few words.
        exhibits: A function that takes a `Play` and yields `Exhibit`s. By default, the winning plan is set beside what
            was played.
        caption: A function that gives the words above a picture of the grid, from its `Scene`. By default, they are
            those stored with it.
    """

    modes: Sequence[Mode] = ()
    rules: Sequence[Rule] = ()
    rates: Sequence[Rate] = ()
    tables: Callable[[Sequence[Scored]], Iterable[Table]] = lambda episodes: ()
    describe: Callable[[Mapping[str, Any]], str] = _as_short_json
    exhibits: Callable[[Play], Iterable[Exhibit]] = winning_plan_exhibit
    caption: Callable[[Scene], str] = _stored_caption


@cache
def analysis_of(task: str) -> TaskAnalysis:
    found: list[TaskAnalysis] = [own] if (own := part_of(task, "analysis")) else []
    found += [entry.load() for entry in importlib.metadata.entry_points(group="gridwright.analyses", name=task)]
    exhibitors = list(dict.fromkeys(each.exhibits for each in found)) or [winning_plan_exhibit]
    return TaskAnalysis(
        modes=[mode for each in found for mode in each.modes],
        rules=[rule for each in found for rule in each.rules],
        rates=list({rate.name: rate for each in found for rate in each.rates}.values()),
        tables=lambda episodes: [table for each in found for table in each.tables(episodes)],
        describe=next((each.describe for each in found if each.describe is not _as_short_json), _as_short_json),
        exhibits=lambda play: [exhibit for draw in exhibitors for exhibit in draw(play)],
        caption=next((each.caption for each in found if each.caption is not _stored_caption), _stored_caption),
    )
