"""Scenario trees: an event, the mechanisms by which it acts, and at each leaf a parameter and a direction."""

from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import yaml
from pydantic import Field

from gridwright.files import Settings, read_text, validated
from gridwright.tasks.opf.generation.levers import Direction, Lever

TREES_FILE = Path(__file__).with_name("scenario_trees.yaml")


class _Event(Settings):
    settings: tuple[str, ...] = Field(min_length=1)  # sentences, any one of which sets the scene
    mechanisms: dict[str, tuple[tuple[str, Direction, str], ...]]


class _Trees(Settings):
    format_version: Literal[1]
    events: dict[str, _Event]


class Leaf(NamedTuple):
    """A whole path from a root."""

    event: str
    mechanism: str
    lever: Lever
    observation: str  # a clause, in which @ stands for the element


@cache
def _trees() -> _Trees:
    return validated(yaml.safe_load(read_text(TREES_FILE)), _Trees, TREES_FILE)


@cache
def leaves() -> tuple[Leaf, ...]:
    return tuple(
        Leaf(name, mechanism, Lever(parameter, direction), observation)
        for name, event in _trees().events.items()
        for mechanism, ends in event.mechanisms.items()
        for parameter, direction, observation in ends
    )


def settings_of(event: str) -> tuple[str, ...]:
    return _trees().events[event].settings


def retrieve(lever: Lever, event: str | None = None) -> list[Leaf]:
    """The paths that end in this parameter and direction, in one event's tree or in all."""
    return [leaf for leaf in leaves() if leaf.lever == lever and event in (None, leaf.event)]
