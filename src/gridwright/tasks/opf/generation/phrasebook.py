"""The templates from which requests are written, and their notation.

A file in `phrases/` maps each rule to its templates, one a line. In a template, `[a|b|]` is one of several choices,
`<rule>` is a template of another rule, `{fact}` is filled in by the caller, and `¶` is a line break. A line that starts
with `!` is held out: test requests use only those, and other requests never do. A rule with no such line is
vocabulary, which both use.
"""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

import yaml

from gridwright.files import read_text

_HELD_OUT_MARK = "! "
_CHOICE = re.compile(r"\[([^\[\]]*)\]")
_RULE = re.compile(r"<([\w.]+)>")
_FACT = re.compile(r"\{(\w+)")
_TRIES = 200


@cache
def rules() -> dict[str, list[str]]:
    files = sorted(Path(__file__).with_name("phrases").glob("*.yaml"))
    return {rule: text.splitlines() for file in files for rule, text in yaml.safe_load(read_text(file)).items()}


def facts_in(template: str) -> set[str]:
    return set(_FACT.findall(template))


class Phrasebook:
    """Draws phrases by a seed, from the ordinary templates or from the held-out ones."""

    def __init__(self, rng: Random, held_out: bool) -> None:
        self.rng, self.held_out = rng, held_out

    def chance(self, share: float) -> bool:
        return self.rng.random() < share

    def say(self, rule: str, **facts: Any) -> str:
        """A phrase of this rule that needs no other facts than these."""
        return self.template(rule, facts).format(**facts)

    def template(self, rule: str, facts: Mapping[str, Any], wanted: set[str] | None = None, ending: str = "") -> str:
        """With its choices made and its facts still open. Given `wanted`, it states at least one of those."""
        for _ in range(_TRIES):
            template = self._expand(rule)
            stated = facts_in(template)
            if stated <= facts.keys() and (wanted is None or stated & wanted) and template.endswith(ending):
                return template
        raise LookupError(f"No template of {rule} fits the facts {sorted(wanted or facts)}.")

    def templates(self, rule: str) -> list[str]:
        lines = rules()[rule]
        held = [line.removeprefix(_HELD_OUT_MARK) for line in lines if line.startswith(_HELD_OUT_MARK)]
        return held if held and self.held_out else [line for line in lines if not line.startswith(_HELD_OUT_MARK)]

    def _expand(self, rule: str) -> str:
        text, found = self.rng.choice(self.templates(rule)), 1
        while found:  # innermost choices first
            text, found = _CHOICE.subn(lambda choice: self.rng.choice(choice[1].split("|")), text)
        return _RULE.sub(self._inner, text)

    def _inner(self, found: re.Match[str]) -> str:
        """A rule that is written to start a sentence loses its capital inside one."""
        text = self._expand(found[1])
        is_inside = found.string[: found.start()].endswith(", ")
        return text[0].lower() + text[1:] if is_inside and text[1:2].islower() else text

    def listed(self, items: Sequence[str]) -> str:
        *first, last = items
        comma = "," if len(first) > 1 and self.chance(0.5) else ""
        return f"{', '.join(first)}{comma} and {last}" if first else last

    def number(self, value: float) -> str:
        """In full, as a person would type it: never with an exponent, and now and then as 5.0 or 5,000."""
        text = f"{round(value, 10):.10f}".rstrip("0").removesuffix(".")
        if "." not in text and self.chance(0.12):
            return f"{int(text):,}" if abs(value) >= 1000 else f"{text}.0"
        return text
