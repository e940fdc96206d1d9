"""An interpreter in confinement: Python, or the language of a task whose state has `code_job(code) -> Job`."""

from functools import partial
from typing import Any

from langchain_core.tools import BaseTool, tool

from gridwright import Board, Job, ToolSet, require_confinement, run_confined

SHOWN_CHARACTERS = 4000  # of each stream
LANGUAGES = {"python": "Python, with NumPy and SciPy,", "octave": "GNU Octave"}


def make(board: Board[Any]) -> list[BaseTool]:
    job_for = getattr(board.state, "code_job", partial(Job, "python"))
    language, caps = (blank := job_for("")).language, blank.caps
    require_confinement(language)
    description = (
        f"Run code in {LANGUAGES[language]} and get what it prints. Each call starts afresh, with no network, "
        f"one process and thread, {caps.time_s:g} s and {caps.memory_mb} MB."
    )

    @tool(f"run_{language}", description=description)
    async def run_code(code: str) -> dict[str, Any]:
        finished = await board.state.compute(run_confined, job_for(code), cache=False)
        stop = {"stopped_by": f"the cap on {finished.stopped_by}"} if finished.stopped_by else {}
        return {
            "exit_code": finished.exit_code,
            "stdout": ends(finished.stdout),
            "stderr": ends(finished.stderr),
        } | stop

    return [run_code]


def ends(text: str) -> str:
    if (left_out := len(text) - SHOWN_CHARACTERS) <= 0:
        return text
    half = SHOWN_CHARACTERS // 2
    return f"{text[:half]}\n[{left_out} characters left out]\n{text[-half:]}"


code = ToolSet(make, journalled=True)
