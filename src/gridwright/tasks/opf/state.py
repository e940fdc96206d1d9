"""What roles, templates and tools see of an OPF case: the request, and nothing that comes from its label."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from gridwright.isolation.job import Job
from gridwright.opf.catalogue import Entry, entries
from gridwright.opf.patches import PARAMETERS
from gridwright.tasks.opf import previews
from gridwright.tasks.opf.answers import CodeAnswer, SpecificationAnswer
from gridwright.tasks.opf.examples import Example
from gridwright.tasks.opf.matpower.running import trial_job
from gridwright.tasks.protocol import Candidate, Check, Compute


@dataclass(frozen=True)
class OpfState:
    """The specification track."""

    track: ClassVar[str] = "specification"

    request: str
    compute: Compute = field(repr=False, compare=False)
    is_directional: bool = False
    examples: Sequence[Example] = ()
    cases: Path | None = None  # a folder of case files that come before MATPOWER's

    @property
    def units(self) -> Mapping[Any, Mapping[str, str]]:
        """By component and parameter."""
        return PARAMETERS

    @property
    def catalogue(self) -> dict[str, list[type[Entry]]]:
        return {"problem": entries("problem"), "objective": entries("objective"), "constraint": entries("constraint")}

    async def look_up_case(self, name: str, buses: Sequence[int]) -> dict[str, Any]:
        return await self.compute(previews.look_up_case, name, tuple(buses), self.cases)

    def look_up_entry(self, name: str) -> str:
        return previews.look_up_entry(name)

    async def list_changes(self, answer: SpecificationAnswer) -> dict[str, Any]:
        return await self.compute(previews.list_changes, answer.model_dump_json(), self.cases)

    async def solve(self, answer: SpecificationAnswer, values: Mapping[str, float]) -> Check:
        pairs = tuple(values.items())
        return await self.compute(previews.preview_specification, answer.model_dump_json(), pairs, self.cases)

    async def check(self, proposal: Any) -> Check:
        return await self.solve(proposal, {})

    async def candidates(self, *, scored: bool = True) -> Sequence[Candidate]:
        return ()


@dataclass(frozen=True)
class MatpowerState(OpfState):
    """The code track."""

    track: ClassVar[str] = "matpower"

    base_system: str = ""  # the request names it

    def code_job(self, code: str) -> Job:
        return trial_job(code, self.cases)

    async def check(self, proposal: CodeAnswer) -> Check:
        base_system = self.base_system if self.is_directional else None
        return await self.compute(previews.preview_code, proposal.code, base_system, self.cases)
