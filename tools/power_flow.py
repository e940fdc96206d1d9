"""Looks at the grid, diagnoses it, and previews maneuvers."""

from typing import Annotated, Any

from langchain_core.tools import BaseTool, ToolException
from pydantic import Field

from gridwright import Board, Maneuver, RestoreState, ToolSet, note_shown, tool

MOST_SENSITIVE = 10
MAX_PREVIEWS = 12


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
        found = {
            name: [{"id": index, **row._asdict()} for index, row in getattr(grid, name).items() if row.bus in near]
            for name in ("slacks", "gens", "shunts", "loads", "sgens")
        }
        at_limit = board.state.summary()["gens_at_q_limit"]
        for gen in found["gens"]:
            gen["at_upper_q_limit"] = gen["id"] in at_limit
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
        """Say what binds: each broken limit and by how much, the buses outside the goal's voltage band and
        their summed distance from it (excursion_pu), loadability, the weakest buses, and the generators at
        their upper or lower Q limit. Also give the legal maneuvers to which loadability is most sensitive.
        The gains are first-order estimates."""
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
        return await preview(maneuver)

    @tool
    async def preview_maneuvers(
        maneuvers: Annotated[list[Maneuver], Field(min_length=1, max_length=MAX_PREVIEWS)],
    ) -> dict[str, Any]:
        """Preview several maneuvers in one call, as `preview_maneuver` does. Each is made alone on the
        present grid, not after the others."""
        return {"previews": [await preview(maneuver) for maneuver in maneuvers]}

    async def preview(maneuver: Maneuver) -> dict[str, Any]:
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

    return [get_topology, diagnose, check_maneuver, preview_maneuver, preview_maneuvers]


power_flow = ToolSet(make, tasks=["restore"])
