"""What roles, templates and tools see of an OPF case: the request and worked examples, but nothing of its label."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

from gridwright.files import Settings, read_json
from gridwright.isolation.job import Job
from gridwright.opf.catalogue import Entry, entries
from gridwright.opf.patches import PARAMETERS
from gridwright.opf.specification import Specification
from gridwright.tasks.opf import previews
from gridwright.tasks.opf.answers import CodeAnswer, SpecificationAnswer
from gridwright.tasks.opf.corpus import Level, Sample, as_answer
from gridwright.tasks.opf.matpower.running import trial_job
from gridwright.tasks.protocol import Candidate, Check, Compute


class Worked(Settings):
    level: Level
    request: str
    specification: Specification


class _File(Settings):
    format_version: Literal[1]
    examples: tuple[Worked, ...]


class Example(NamedTuple):
    """A worked example as text, ready for a prompt."""

    request: str
    answer: str


def examples_apart_from(scored: Sequence[Sample]) -> list[Worked]:
    """The worked examples (three per level), without any that is also a scored sample."""
    examples = read_json(Path(__file__).with_name("examples.json"), _File).examples
    return [example for example in examples if not any(_is_same(example, sample) for sample in scored)]


def _is_same(example: Worked, sample: Sample) -> bool:
    first, second = example.specification, sample.specification
    if example.request == sample.request:
        return True
    settings: dict[str, object] = {"solving_requirements": None}
    return first.base_system == second.base_system and as_answer(first) | settings == as_answer(second) | settings


@dataclass(frozen=True)
class OpfState:
    """What tools and templates can see of an OPF case, as `board.state`. It holds nothing of the label.

    Attributes:
        track: `specification` or `matpower`.
        request: The request's text.
        compute: `await compute(function, *args)` runs a function in a solver process.
        is_directional: Whether the request gives directions and no values, as at levels 2 and 4.
        examples: Worked examples for the prompt, each with a `request` and an `answer`.
        cases: A folder of case files, which are used before MATPOWER's.
    """

    track: ClassVar[str] = "specification"

    request: str
    compute: Compute = field(repr=False, compare=False)
    is_directional: bool = False
    examples: Sequence[Example] = ()
    cases: Path | None = None

    @property
    def units(self) -> Mapping[Any, Mapping[str, str]]:
        """The unit of each parameter, by component."""
        return PARAMETERS

    @property
    def catalogue(self) -> dict[str, list[type[Entry]]]:
        """The catalogue's entries, under `problem`, `objective` and `constraint`."""
        return {"problem": entries("problem"), "objective": entries("objective"), "constraint": entries("constraint")}

    async def look_up_case(self, name: str, buses: Sequence[int]) -> dict[str, Any]:
        """A network's size and generator buses, and the data of the given buses."""
        return await self.compute(previews.look_up_case, name, tuple(buses), self.cases)

    def look_up_entry(self, name: str) -> str:
        """The meaning, formula and parameters of an entry in the catalogue."""
        return previews.look_up_entry(name)

    async def list_changes(self, answer: SpecificationAnswer) -> dict[str, Any]:
        """What each patch of a specification changes, with any warnings. Nothing is solved."""
        return await self.compute(previews.list_changes, answer.model_dump_json(), self.cases)

    async def solve(self, answer: SpecificationAnswer, values: Mapping[str, float]) -> Check:
        """Solve a specification. A directional patch takes its entry in `values`, or keeps the network's value."""
        pairs = tuple(values.items())
        return await self.compute(previews.preview_specification, answer.model_dump_json(), pairs, self.cases)

    async def check(self, proposal: Any) -> Check:
        return await self.solve(proposal, {})

    async def candidates(self, *, scored: bool = True) -> Sequence[Candidate]:
        return ()


@dataclass(frozen=True)
class MatpowerState(OpfState):
    """The state on the MATPOWER code track."""

    track: ClassVar[str] = "matpower"

    base_system: str = ""  # the request names it

    def code_job(self, code: str) -> Job:
        return trial_job(code, self.cases)

    async def check(self, proposal: CodeAnswer) -> Check:
        base_system = self.base_system if self.is_directional else None
        return await self.compute(previews.preview_code, proposal.code, base_system, self.cases)
