"""Puts a draft into words by templates, differently each time."""

from collections.abc import Callable, Mapping
from random import Random
from typing import Any, NamedTuple, Protocol

from gridwright.tasks.opf.generation.drafting import Draft
from gridwright.tasks.opf.generation.levers import Lever
from gridwright.tasks.opf.generation.scenario_trees import retrieve, settings_of

TEMPLATE_FOLDER = "opf_generation"
_TRIES_FOR_NEW_WORDS = 30


class Phrasebook(Protocol):
    """The templates in `prompts/opf_generation/`."""

    def render(self, name: str, **variables: Any) -> str: ...

    def messages(self, role: str, variables: Mapping[str, Any]) -> tuple[str, str]: ...


class Wording(NamedTuple):
    request: str
    origin: dict[str, Any]


def chooser(rng: Random) -> Callable[..., Any]:
    return lambda *choices: rng.choice(choices)


def word(draft: Draft, phrases: Phrasebook, rng: Random, taken: set[str]) -> Wording:
    """A request that is not yet among those `taken`, to which it is added."""
    for _ in range(_TRIES_FOR_NEW_WORDS):
        if (wording := _word_once(draft, phrases, rng)).request not in taken:
            break
    taken.add(wording.request)
    return wording


def _word_once(draft: Draft, phrases: Phrasebook, rng: Random) -> Wording:
    paths = [
        rng.choice(retrieve(Lever(patch.target_parameter, patch.direction), draft.event))
        for patch in draft.specification.parameter_modifications
        if patch.direction
    ]
    text = phrases.render(
        "request.j2",
        specification=draft.specification,
        reaches_several=draft.reaches_several,
        scene=draft.event and rng.choice(settings_of(draft.event)),
        observations=[path.observation for path in paths],
        pick=chooser(rng),
    )
    origin = {"focus": draft.focus, "event": draft.event, "mechanisms": [path.mechanism for path in paths]}

    return Wording(
        " ".join(text.split()), {key: value for key, value in origin.items() if value} | {"writer": "templates"}
    )
