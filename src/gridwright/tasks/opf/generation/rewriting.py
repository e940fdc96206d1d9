"""Has a model write a request in its own words, and keeps them only if the facts survive."""

import re
from collections.abc import Awaitable, Callable, Sequence
from random import Random
from typing import NamedTuple

from gridwright.tasks.opf.generation.drafting import Draft
from gridwright.tasks.opf.generation.wording import Phrasebook, Wording, chooser

_TRIES = 3
_LONGEST_GROWTH = 3  # times the length of the template's request
_NUMBER = re.compile(r"(?<![\w.])(?:(?<![A-Za-z]-)-)?(?<![A-Za-z]-)\d+(?:\.\d+)?(?:e[-+]?\d+)?", re.ASCII | re.I)


class Writer(NamedTuple):
    name: str
    reply: Callable[[str, str], Awaitable[str]]  # to a system and a user message; empty if the model gave none


async def rewrite(
    draft: Draft, wording: Wording, earlier: Sequence[str], writer: Writer, phrases: Phrasebook, rng: Random
) -> Wording:
    """The template's wording stays if the model gives none that can be used. `earlier` are this draft's others."""
    variables = {"draft": wording.request, "earlier": earlier, "is_directional": bool(draft.event)}
    fault = None
    for _ in range(_TRIES):
        reply = await writer.reply(*phrases.messages("rewrite", variables | {"fault": fault, "pick": chooser(rng)}))
        request = " ".join(reply.split())
        if not (fault := _fault_in(request, wording.request, draft, earlier)):
            return Wording(request, wording.origin | {"writer": writer.name})
    return wording


def numbers_in(text: str) -> set[float]:
    """Those that stand alone: none from a name such as case30 or N-1."""
    return set(map(float, _NUMBER.findall(re.sub(r"(?<=\d),(?=\d{3}\b)", "", text))))


def _fault_in(request: str, original: str, draft: Draft, earlier: Sequence[str]) -> str | None:
    """A key of the `faults` table in rewrite.j2."""
    specification, words = draft.specification, set(re.findall(r"\w+", request))
    hidden = {patch.target_parameter for patch in specification.parameter_modifications if patch.direction}
    faults = {
        "too long": len(request) > _LONGEST_GROWTH * len(original),
        "lost name": not {specification.base_system, specification.solving_requirements.solver} <= {*words, None},
        "changed numbers": numbers_in(request) != numbers_in(original),
        "named parameter": bool(hidden & words),
        "not new": request in (original, *earlier),
    }
    return next((fault for fault, is_there in faults.items() if is_there), None)
