"""The paper's relative error and its five bins."""

from bisect import bisect_right

BIN_EDGES = (0.01, 0.05, 0.10, 0.20)
BINS = ("<1%", "1-5%", "5-10%", "10-20%", ">20%")


def relative_error(answer: float, reference: float) -> float:
    return abs(answer - reference) / abs(reference)


def is_success(answer: float, reference: float) -> bool:
    return relative_error(answer, reference) < BIN_EDGES[0]


def error_bin(error: float | None) -> str:
    """An unreadable reply has no error, and goes in the worst bin."""
    return BINS[-1 if error is None else bisect_right(BIN_EDGES, error)]
