"""How a task describes its report tables, and the charts to be drawn from them. A chart names columns."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any, TypeVar

from gridwright.tasks.protocol import FLAGGED
from gridwright.tasks.records import Outcome

if TYPE_CHECKING:
    from matplotlib.figure import Figure

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
Row = Mapping[str, Any]

CLUSTER = "cluster"  # the tag whose value is shared by cases that are not independent, such as copies of one request


class Scored(Outcome):
    """An outcome as tables receive it, with its arm and its case. `turns` is left empty, to save memory."""

    id: str = ""
    arm: str  # a label that no other arm has, and that says "no LLM" where there is none
    graph: str
    model: str | None
    tools: str | None
    prompt: str | None
    no_llm: bool
    case: str
    repeat: int = 1
    tags: Mapping[str, str]

    @property
    def flagged(self) -> bool:
        """Whether its case is faulty. Such an episode is in no rate and no count of failures."""
        return FLAGGED in self.tags


class RowOf(dict[str, Any]):
    """A row that knows the episodes behind it, so that its figures open just those in the viewer.

    A keyword gives other episodes for the column of that name. The figures of a plain row open all the scored
    episodes of its `arm`.
    """

    def __init__(self, episodes: Iterable[Scored], row: Row, /, **columns: Sequence[Scored]) -> None:
        super().__init__(row)
        self.episodes, self.columns = list(episodes), columns


@dataclass(frozen=True)
class Bars:
    """A bar for each `category` and `series`. `interval` names two columns for error bars."""

    category: str
    value: str
    series: str | None = None
    stacked: bool = False
    interval: tuple[str, str] | None = None
    caption: str = ""  # written beside each bar: a format string over its row


@dataclass(frozen=True)
class Scatter:
    """A point for each row, coloured by `series`."""

    x: str
    y: str
    series: str
    ringed: str | None = None  # a true-or-false column: its true rows get a ring, and the legend its name


@dataclass(frozen=True)
class Lines:
    """A line of `y` against `x` for each `series`."""

    x: str
    y: str
    series: str
    more_y: Sequence[str] = ()  # further columns, each drawn in a panel of its own


@dataclass(frozen=True)
class Boxes:
    """A box plot for each `category`, from the columns min, q1, median, q3 and max."""

    category: str
    label: str


@dataclass(frozen=True)
class HeatMap:
    """A grid of cells, coloured by `value`."""

    row: str
    column: str
    value: str


@dataclass(frozen=True)
class Radar:
    """A spoke for each `axis`, and an outline for each `series`."""

    axis: str
    value: str
    series: str


@dataclass(frozen=True)
class Custom:
    """Any other kind: `draw` fills an empty Matplotlib figure."""

    draw: Callable[["Figure", Sequence[Row]], None]


Chart = Bars | Scatter | Lines | Boxes | HeatMap | Radar | Custom


@dataclass(frozen=True)
class Table:
    """A table for `report.html` and `<name>.csv`. With a chart, it also makes `<name>.png` and `<name>.pdf`.

    Attributes:
        name: The name of its files.
        title: Its heading.
        rows: Dicts that all have the same keys, which are the column headings and the axis labels.
        chart: How to draw it. A chart's fields name the table's columns.
        note: Text to go with it.
        why_empty: What to say if it has no rows.
        printed: Also show it in the terminal.
    """

    name: str
    title: str
    rows: Sequence[Row]
    chart: Chart | None = None
    note: str = ""
    why_empty: str = "no scored episode has the data"
    printed: bool = False


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """In order of first appearance."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def case_mean(episodes: Iterable[Scored], value: Callable[[Scored], float | None]) -> float | None:
    """The mean of a value in which each case weighs the same, however many repeats it has.

    For a rate, let `value` give true or false. Episodes for which it gives None are left out.
    """
    cases = defaultdict(list)
    for episode in episodes:
        if (number := value(episode)) is not None:
            cases[episode.case].append(number)
    return fmean(map(fmean, cases.values())) if cases else None


def case_shares(episodes: Iterable[Scored], kinds: Callable[[Scored], Iterable[K]]) -> dict[K, float]:
    """The share, from 0 to 1, of each kind of thing that episodes hold, such as the outcomes of their steps.

    A case counts as its average episode, so repeating it changes no share.
    """
    weights: dict[K, float] = defaultdict(float)
    for repeats in grouped(episodes, lambda episode: episode.case).values():
        for episode in repeats:
            for kind in kinds(episode):
                weights[kind] += 1 / len(repeats)
    total = sum(weights.values())
    return {kind: weight / total for kind, weight in weights.items()}
