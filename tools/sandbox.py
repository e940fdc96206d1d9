"""Scratch copies of the grid, on which to try a plan of several steps and then drop it."""

from typing import Annotated, Any

from langchain_core.tools import BaseTool, ToolException
from pydantic import Field

from gridwright import Board, Maneuver, RestoreState, ToolSet, note_shown, tool

MAX_STEPS_A_CALL = 10


def make(board: Board[RestoreState]) -> list[BaseTool]:
    copies: dict[str, tuple[RestoreState, int]] = {}
    copied_from = board.state

    def current_copies() -> dict[str, tuple[RestoreState, int]]:
        nonlocal copied_from
        if board.state is not copied_from:  # the real grid has moved on
            copies.clear()
            copied_from = board.state
        return copies

    @tool
    async def try_in_sandbox(
        maneuvers: Annotated[list[Maneuver], Field(max_length=MAX_STEPS_A_CALL)], sandbox: str = "main"
    ) -> dict[str, Any]:
        """Apply maneuvers in order to a named scratch copy of the grid, and give the power flow after each.
        A new name starts from the real grid; a used one goes on from where it stands. It stops at an
        illegal maneuver. The real grid is untouched and no slot is spent."""
        state, depth = current_copies().get(sandbox, (board.state, 0))
        results: list[dict[str, Any]] = []
        for maneuver in maneuvers:
            if reason := state.why_illegal(maneuver):
                results.append({"maneuver": maneuver, "applicable": False, "reason": reason})
                if depth == 0:
                    note_shown(maneuver, refuted=True)
                break
            state, depth = await state.after(maneuver), depth + 1
            results.append({"maneuver": maneuver, "applicable": True, **state.summary()})
            if depth == 1:
                gain = state.loadability - board.state.loadability
                # A first step that gains nothing may still be part of a plan that works.
                refuted = len(maneuvers) == 1 and gain <= 0 and not results[-1]["converged"]
                note_shown(maneuver, gain=gain, solves=results[-1]["reaches_goal"], refuted=refuted)
        copies[sandbox] = state, depth
        return {"sandbox": sandbox, "steps": results, "slots_needed": depth, "slots_left": board.slots_left}

    @tool
    async def drop_sandbox(sandbox: str = "main") -> dict[str, Any]:
        """Throw a scratch copy away. All are dropped anyway when the real grid changes."""
        if current_copies().pop(sandbox, None) is None:
            raise ToolException(f"there is no sandbox named {sandbox!r}")
        return {"dropped": sandbox, "open": list(copies)}

    return [try_in_sandbox, drop_sandbox]


sandbox = ToolSet(make, tasks=["restore"])
