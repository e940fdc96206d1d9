"""The errors that reach users."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """Something that you gave is wrong. The message names the file or the field, and says how to mend it."""


class StoppedEarlyError(Exception):
    """Work stopped before it was done. What was finished is stored; the message says how to resume."""


def first_few(names: Iterable[object], most: int = 5, separator: str = ", ") -> str:
    """A list for a message, such as "3, 4, 7 and 12 more"."""
    texts = list(map(str, names))
    return separator.join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists some."""
    names = {each.lower(): each for each in sorted(known)}
    if close := get_close_matches(name.lower(), names, n=1):
        return f"Did you mean {names[close[0]]!r}?"
    shown = ", ".join(list(names.values())[:12]) + (", ..." if len(names) > 12 else "")
    return f"Choose from: {shown}." if names else "There is none to choose from."
