"""Tests the analyst's suggestion with the tools, and keeps or replaces it."""

from gridwright import Proposing, Role


class Proposal(Proposing):
    """Hand your proposal to the orchestrator. This ends your turn."""

    rationale: str = ""


executor = Role(Proposal, answer_tool="propose", holds_tools=True)
