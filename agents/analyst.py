"""Reads the situation and suggests a proposal, with no tools."""

from gridwright import Proposing, Role


class Assessment(Proposing):
    """Hand your assessment and your suggested proposal to the executor."""

    rationale: str = ""


analyst = Role(Assessment, answer_tool="assess")
