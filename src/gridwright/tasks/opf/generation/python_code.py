"""Writes a specification as a Python program that solves it and prints the optimum."""

from pprint import pformat

from gridwright.opf.specification import Specification
from gridwright.tasks.opf.samples import arguments_of, as_answer


def python_code(specification: Specification) -> str:
    """Directional patches are bound to the values of the first strategy."""
    values = arguments_of(specification.with_strategy(1))
    return (
        "import gridwright\n\n"
        f"specification = {pformat(as_answer(specification), width=200, sort_dicts=False)}\n"
        + (f"values = {values!r}\n" if values else "")
        + f"result = gridwright.solve_opf(specification{', values=values' if values else ''})\n"
        "print(result.objective)\n"
    )
