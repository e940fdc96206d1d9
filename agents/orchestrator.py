"""Commits the executor's proposal, or sends it back once."""

from typing import Literal

from pydantic import BaseModel, Field

from gridwright import Role


class Decision(BaseModel):
    """Commit the executor's proposal, or ask for one revision."""

    decision: Literal["COMMIT", "REVISE"]
    guidance: str = Field("", description="For a revision: what the executor should do differently.")


orchestrator = Role(Decision, answer_tool="decide")
