"""The reference solver's result, as a model is shown it."""

from typing import Any

from gridwright.tasks.three_bus.gauss_seidel import solve
from gridwright.tasks.three_bus.network import ThreeBusNetwork
from gridwright.tasks.three_bus.traces import write_trace


def report_three_bus(network: ThreeBusNetwork) -> dict[str, Any] | None:
    """The slack's generation and the table of iterations, or None if Gauss-Seidel does not converge."""
    if (solution := solve(network)) is None:
        return None
    return {
        "p_mw": round(solution.slack_mva.real, 6),
        "q_mvar": round(solution.slack_mva.imag, 6),
        "trace": write_trace(dict(enumerate(solution.trace, 1))),
    }
