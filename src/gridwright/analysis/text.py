"""Wording that the terminal, the pages and the files share. Text from models and users stays text in each."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

BOUNDS = ("95% low", "95% high")
_MOST_PLACES = 15

# Control codes, the marks that reorder text, and halves of surrogate pairs.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def dollars(cost_usd: float | None) -> str:
    """A cost. One that is not zero keeps at least two significant digits."""
    if cost_usd is None:
        return "unknown"
    places = max(4, 1 - math.floor(math.log10(cost_usd))) if 0 < cost_usd < 1 else 2
    return f"${cost_usd:,.{places}f}"


def beside(value: float, *marks: float, places: int = 2) -> str:
    """A number with `places` decimals, or as many more as it takes to stay on its own side of each mark."""

    def sides(number: float) -> list[tuple[bool, bool]]:
        return [(number < mark, number > mark) for mark in marks]

    enough = (each for each in range(places, _MOST_PLACES) if sides(round(value, each)) == sides(value))
    return f"{value:,.{next(enough, _MOST_PLACES)}f}"


def percent(rate: float, places: int = 0) -> str:
    """A rate from 0 to 1. Only none reads as 0%, and only all as 100%."""
    return f"{beside(round(100 * rate, 9), 0, 100, places=places)}%"


def status_text(status: str, n_slots: int | None) -> str:
    """An episode's status for a reader. With a single slot, running out of them just means a wrong answer."""
    return "wrong answer" if status == "BUDGET_EXHAUSTED" and n_slots == 1 else status


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def left_out(n_replaced: int) -> str:
    return f"Left out: {counted(n_replaced, 'episode')} that an edit has replaced. --replaced shows them."


def flagged_because(case: str, reason: str) -> str:
    return f"{case} is flagged, so it counts towards neither success nor the causes of failure: {reason}"


def cell_text(value: object) -> str:
    """Formats a table's value for display."""
    if isinstance(value, float):
        if abs(value) >= 999.5:
            return f"{value:,.0f}"
        # 99.97 must not read as all of something.
        return beside(value, 100, places=1) if f"{value:.3g}" == "100" and abs(value - 100) > 1e-9 else f"{value:.3g}"
    return "-" if value is None else ("no", "yes")[value] if isinstance(value, bool) else str(value)


def with_interval(value: object, interval: Sequence[float | None] | None) -> str:
    low, high = map(cell_text, interval or (None, None))
    return cell_text(value) if low == high else f"{cell_text(value)} ({low}-{high})"


def folded(row: Mapping[str, Any]) -> dict[str, str]:
    """Formats a row for display. Columns `X, 95% low` and `X, 95% high` are put in brackets after `X`."""
    return {
        column: with_interval(value, [row.get(f"{column}, {bound}") for bound in BOUNDS])
        for column, value in row.items()
        if not ((parts := str(column).rpartition(", "))[0] in row and parts[2] in BOUNDS)
    }
