"""Looks at the grid, diagnoses it, and previews one maneuver at a time."""

from typing import Annotated, Any

from langchain_core.tools import BaseTool, ToolException
from pydantic import Field

from gridwright import Board, Maneuver, RestoreState, ToolSet, note_shown, tool

MOST_SENSITIVE = 10


def make(board: Board[RestoreState]) -> list[BaseTool]:
    @tool
    async def get_topology(bus: int, hops: Annotated[int, Field(ge=0, le=4)] = 1) -> dict[str, Any]:
        """List the branches, controls and loads within some branches' distance (hops) of a bus."""
        grid = board.state.inventory
        if bus not in grid.bus_kv:
            raise ToolException(f"there is no bus {bus} in service")
        near = {bus}
        for _ in range(hops):
            near |= {end for b in grid.branches if {b.from_bus, b.to_bus} & near for end in (b.from_bus, b.to_bus)}
        tables: dict[str, Any] = {
            "slacks": grid.slacks,
            "gens": grid.gens,
            "shunts": grid.shunts,
            "loads": grid.loads,
        }
        found = {
            name: [{"id": index, **row._asdict()} for index, row in table.items() if row.bus in near]
            for name, table in (tables | {"sgens": grid.sgens}).items()
        }
        for gen in found["gens"]:
            gen["at_upper_q_limit"] = gen["id"] in board.state.assessment.saturated_gens
        return {
            "bus_kv": {str(each): grid.bus_kv.get(each) for each in sorted(near)},
            "branches": [
                [b.kind, b.id, b.from_bus, b.to_bus, round(b.x_pu, 5)]
                for b in grid.branches
                if b.from_bus in near and b.to_bus in near
            ],
            "branch_columns": ["kind", "id", "from_bus", "to_bus", "x_pu"],
            "taps": [{"id": i, **tap._asdict()} for i, tap in grid.taps.items() if {tap.hv_bus, tap.lv_bus} & near],
            **found,
        }

    @tool
    async def diagnose() -> dict[str, Any]:
        """Give loadability, the weakest buses, the generators at their upper Q limit, and the legal
        maneuvers to which loadability is most sensitive. The gains are first-order estimates."""
        gains = await board.state.sensitivities()
        open_moves = sorted((move for move in gains if not board.why_ruled_out(move)), key=lambda move: -gains[move])
        sensitive = [
            {"maneuver": move, "estimated_gain": round(gains[move], 5)} for move in open_moves[:MOST_SENSITIVE]
        ]
        for move in open_moves[:1]:
            note_shown(move, gain=gains[move])
        return board.state.summary() | {"most_sensitive": sensitive}

    @tool
    async def check_maneuver(maneuver: Maneuver) -> dict[str, Any]:
        """Say whether a maneuver is legal now, and if not, why. This runs no power flow."""
        reason = board.state.why_illegal(maneuver) or board.why_ruled_out(maneuver)
        note_shown(maneuver, refuted=reason is not None)
        return {"maneuver": maneuver, "applicable": reason is None, "reason": reason}

    @tool
    async def preview_maneuver(maneuver: Maneuver) -> dict[str, Any]:
        """Run the power flow with a maneuver made, without spending a slot. A maneuver that is illegal,
        or that still diverges and gains no loadability, is then ruled out until the grid changes."""
        check = await board.check(maneuver)
        if not check.valid:
            board.rule_out(maneuver, check.reason)
            note_shown(maneuver, refuted=True)
            return {"maneuver": maneuver, "applicable": False, "reason": check.reason}
        gain = check.report["loadability_gain"]
        if refuted := check.fails and gain <= 0:
            board.rule_out(maneuver, "its preview diverged and gained no loadability")
        note_shown(maneuver, gain=gain, solves=check.report["reaches_goal"], refuted=refuted)
        return {"maneuver": maneuver, "applicable": True, **check.report}

    return [get_topology, diagnose, check_maneuver, preview_maneuver]


power_flow = ToolSet(make, tasks=["restore"])
