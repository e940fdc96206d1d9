"""Solves a three-bus network as the model states it. It never looks at the case, so a miscopied number counts."""

from typing import Any

from langchain_core.tools import BaseTool, ToolException

from gridwright import Board, ThreeBusNetwork, ToolSet, report_three_bus, tool


def make(board: Board[Any]) -> list[BaseTool]:
    @tool
    async def solve_power_flow(network: ThreeBusNetwork) -> dict[str, Any]:
        """Solve a three-bus power flow by Gauss-Seidel. Gives the slack's generation and the table of iterations."""
        if (report := report_three_bus(network)) is None:
            raise ToolException("Gauss-Seidel does not converge on this network. Check the data and their units")
        return report

    return [solve_power_flow]


three_bus_solver = ToolSet(make, tasks=["three_bus"])
