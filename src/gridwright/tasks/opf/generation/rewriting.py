"""Has a model rephrase a request, and checks that it kept the facts."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from random import Random
from typing import Any, NamedTuple, Protocol

from gridwright.tasks.opf.generation.drafting import Draft
from gridwright.tasks.opf.generation.wording import Wording

TEMPLATE_FOLDER = "opf_generation"
_TRIES = 3
_LONGEST_GROWTH = 3  # times the length of the template's request
_NUMBER = re.compile(r"(?<![\w.])(?:(?<![A-Za-z]-)-)?(?<![A-Za-z]-)\d+(?:\.\d+)?(?:e[-+]?\d+)?", re.ASCII | re.I)


class Prompts(Protocol):
    """The templates in `prompts/opf_generation/`."""

    def messages(self, role: str, variables: Mapping[str, Any]) -> tuple[str, str]: ...


class Writer(NamedTuple):
    name: str
    prompts: Prompts
    reply: Callable[[str, str], Awaitable[str]]  # to a system and a user message; empty if the model gave none


async def rewrite(draft: Draft, wording: Wording, earlier: Sequence[str], writer: Writer, rng: Random) -> Wording:
    """Has the model rephrase a request. If no reply keeps the facts, the template's wording is returned.

    `earlier` holds this draft's other wordings.
    """
    variables: dict[str, Any] = {"draft": wording.request, "earlier": earlier, "is_directional": bool(draft.event)}
    variables["pick"], fault = lambda *choices: rng.choice(choices), None
    for _ in range(_TRIES):
        reply = await writer.reply(*writer.prompts.messages("rewrite", variables | {"fault": fault}))
        request = reply.strip()
        if not (fault := _fault_in(request, wording.request, draft, earlier)):
            return Wording(request, wording.origin | {"writer": writer.name})
    return wording


def numbers_in(text: str) -> set[float]:
    """The numbers in a text, except those inside a name such as case30 or N-1."""
    return set(map(float, _NUMBER.findall(re.sub(r"(?<=\d),(?=\d{3}\b)", "", text))))


def _fault_in(request: str, original: str, draft: Draft, earlier: Sequence[str]) -> str | None:
    """What is wrong with a rewritten request, as a key of the `faults` table in rewrite.j2."""
    specification, words = draft.specification, set(re.findall(r"\w+", request))
    hidden = {patch.target_parameter for patch in specification.parameter_modifications if patch.direction}
    names = {specification.base_system, specification.solving_requirements.solver}
    faults = {
        "too long": len(request) > _LONGEST_GROWTH * len(original),
        "lost name": not names & set(re.findall(r"\w+", original)) <= words,
        "changed numbers": numbers_in(request) != numbers_in(original),
        "named parameter": bool(hidden & words),
        "not new": request in (original, *earlier),
    }
    return next((fault for fault, is_there in faults.items() if is_there), None)
