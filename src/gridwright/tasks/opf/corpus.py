"""OPF samples and their files. A corpus folder has `corpus.json` and `samples.jsonl`, with one sample per line."""

import json
from collections.abc import Iterable, Sequence, Set
from pathlib import Path
from typing import Any, Final, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from gridwright.files import Settings, read_json, read_json_lines
from gridwright.opf.patches import Patch
from gridwright.opf.specification import Specification
from gridwright.tasks.corpus import CorpusFinder, FormatVersion1, require_unique_ids, write_files

Level = Literal[1, 2, 3, 4]
Strategy = Literal[1, 2]

LEVELS: tuple[Level, ...] = (1, 2, 3, 4)
DIRECTIONAL_LEVELS = (2, 4)  # the request tells of events, and gives no values
STRUCTURAL_LEVELS = (3, 4)  # the request changes the problem itself
STRATEGIES: tuple[Strategy, ...] = (1, 2)
TOLERANCE = 1e-4  # of the objective, as a share of the label
TEST_VALUE_KEYS = frozenset({"default_value", "parameter_value_strategy1", "parameter_value_strategy2"})

FORMAT_VERSION: Final = 1
HEADER_FILE, SAMPLES_FILE = "corpus.json", "samples.jsonl"
CORPORA = CorpusFinder(Path(__file__).parent / "corpora", (SAMPLES_FILE,))
DEFAULT_CORPUS = "opf120"


class Choice(Settings):
    """Alternative patches for an ambiguous statement in a request. An answer may make one or several."""

    patches: tuple[Patch, ...] = Field(min_length=1)
    required: bool = True  # it must make at least one


class Sample(Settings):
    id: str = Field(pattern=r"^\w[\w.-]*$")
    level: Level
    request: str = Field(min_length=1)
    specification: Specification  # a directional patch carries its value under each strategy
    objectives: tuple[float, ...]  # the label: one optimum, or at a directional level one for each strategy
    python_code: str | None = None
    matpower_code: str | None = None  # a script, or at a directional level a function of the placeholders
    choices: tuple[Choice, ...] = ()  # where the request admits more than one reading
    other_optima: tuple[float, ...] = ()  # local optima that pass as well as the label
    origin: dict[str, Any] = {}  # how it was made

    @model_validator(mode="after")
    def _fits_its_level(self) -> Self:
        if len(self.objectives) != (needed := len(STRATEGIES) if self.is_directional else 1):
            raise ValueError(f"objectives: level {self.level} needs {needed}")
        directions = {patch.direction for patch in self.specification.parameter_modifications}
        if not self.is_directional and directions & {"Increase", "Decrease"}:
            raise ValueError(f"specification: at level {self.level} a patch needs an operation and a value")
        return self

    @property
    def is_directional(self) -> bool:
        return self.level in DIRECTIONAL_LEVELS

    @property
    def instances(self) -> list[Specification]:
        """The specification with its values bound, once for each of the objectives."""
        if not self.is_directional:
            return [self.specification]
        return [self.specification.with_strategy(strategy) for strategy in STRATEGIES]


def matches(objective: float | None, label: float) -> bool:
    """Whether an objective is within ProOPF's published tolerance of the label."""
    return objective is not None and abs(objective - label) <= TOLERANCE * abs(label + 1e-10)


def as_data(specification: Specification, hidden: Set[str] = frozenset()) -> dict[str, Any]:
    """Plain data that reads back the same, without the `hidden` keys of its patches.

    Keys at their defaults are left out, except a solver setting that was asked for.
    """
    exclude = {"parameter_modifications": {"__all__": set(hidden)}}
    data = specification.model_dump(mode="json", exclude_defaults=True, exclude=exclude)
    settings = specification.solving_requirements.model_dump(mode="json", exclude_unset=True)
    return data | ({"solving_requirements": settings} if settings else {})


def as_answer(specification: Specification) -> dict[str, Any]:
    """What a model should answer: the specification without its test values."""
    return as_data(specification, TEST_VALUE_KEYS)


def unchanged(specification: Specification) -> Specification:
    """The answer that changes nothing: the base system as it is, on the same kind of network."""
    problem = {"ac": "ACOPF", "dc": "DCOPF", "none": "ED"}[specification.structural_modification.problem.physics]
    return Specification.model_validate(
        {"base_system": specification.base_system, "structural_modification": {"problem": problem}}
    )


def arguments_of(specification: Specification) -> dict[str, float]:
    """The values of a bound specification's directional patches, by placeholder."""
    patches = specification.parameter_modifications
    return {patch.placeholder: patch.value or 0.0 for patch in patches if patch.direction}


class Header(Settings):
    format_version: FormatVersion1
    task: Literal["opf"]
    name: str
    recipe: dict[str, Any] = {}  # the generator's arguments


class OpfCorpus(NamedTuple):
    name: str
    recipe: dict[str, Any]
    samples: Sequence[Sample]


def open_corpus(name_or_folder: str) -> OpfCorpus:
    folder = CORPORA.require(name_or_folder)
    header, samples = read_json(folder / HEADER_FILE, Header), read_json_lines(folder / SAMPLES_FILE, Sample)
    require_unique_ids((sample.id for sample in samples), folder / SAMPLES_FILE)
    return OpfCorpus(header.name, header.recipe, samples)


def sample_line(sample: Sample) -> str:
    record = sample.model_dump(mode="json", exclude_defaults=True) | {"specification": as_data(sample.specification)}
    return json.dumps(record) + "\n"


def write_corpus(folder: Path, name: str, recipe: dict[str, Any], samples: Iterable[Sample]) -> None:
    header = Header(format_version=FORMAT_VERSION, task="opf", name=name, recipe=recipe)
    lines = "".join(map(sample_line, samples))
    write_files(folder, {HEADER_FILE: header.model_dump_json(indent=2) + "\n", SAMPLES_FILE: lines})
