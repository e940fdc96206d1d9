"""`generate three-bus`."""

from dataclasses import dataclass
from pathlib import Path

from gridwright.errors import InputError, suggest
from gridwright.files import read_bytes, user_path
from gridwright.tasks.corpus import write_files
from gridwright.tasks.three_bus.corpus import FILE_NAME, LOAD_RANGES, P_SHARE, draw_corpus

MAX_CASES = 100_000


@dataclass(frozen=True)
class GeneratedThreeBus:
    folder: Path
    name: str
    by_quantity: dict[str, int]


def generate_three_bus(
    out: str | Path, *, count: int = 50, p_count: int | None = None, loads: str = "narrow", seed: int = 0
) -> GeneratedThreeBus:
    """Make a corpus of three-bus cases.

    Args:
        out: A new folder for the corpus.
        count: The number of cases, up to 100,000.
        p_count: How many ask for real power. By default it is 58%, and the rest ask for reactive power.
        loads: The range of the loads: `narrow` or `wide`.
        seed: The same seed gives the same corpus.

    Returns:
        A record with the corpus's `folder` and `name`, and the counts `by_quantity`.

    Raises:
        InputError: An option is wrong, or `out` holds another corpus.
    """
    if not 1 <= count <= MAX_CASES:
        raise InputError(f"--count: must be from 1 to {MAX_CASES}.")
    p_count = round(P_SHARE * count) if p_count is None else p_count
    if not 0 <= p_count <= count:
        raise InputError(f"--p-count: must be from 0 to the number of cases, {count}.")
    if loads not in LOAD_RANGES:
        raise InputError(f"--loads: unknown range {loads!r}. {suggest(loads, LOAD_RANGES)}")
    corpus, folder = draw_corpus(count, p_count, loads, seed), user_path(out)
    path, text = folder / FILE_NAME, corpus.as_text()
    if path.exists() and read_bytes(path) != text.encode():
        raise InputError(f"{path}: holds another corpus. Choose a new folder with --out.")
    write_files(folder, {FILE_NAME: text})
    return GeneratedThreeBus(folder, corpus.name, {"P": p_count, "Q": count - p_count})
