"""The worked examples of the few-shot prompts: three a level, on systems that ProOPF-B does not use."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from gridwright.files import Settings, read_json
from gridwright.opf.specification import Specification
from gridwright.tasks.opf.samples import Level, Sample, as_answer


class Worked(Settings):
    level: Level
    request: str
    specification: Specification


class _File(Settings):
    format_version: Literal[1]
    examples: tuple[Worked, ...]


class Example(NamedTuple):
    """As a prompt shows it."""

    request: str
    answer: str


def examples_apart_from(scored: Sequence[Sample]) -> list[Worked]:
    """An example that is also a case of the data is never shown."""
    examples = read_json(Path(__file__).with_name("examples.json"), _File).examples
    return [example for example in examples if not any(_is_same(example, sample) for sample in scored)]


def _is_same(example: Worked, sample: Sample) -> bool:
    first, second = example.specification, sample.specification
    if example.request == sample.request:
        return True
    settings: dict[str, object] = {"solving_requirements": None}
    return first.base_system == second.base_system and as_answer(first) | settings == as_answer(second) | settings
