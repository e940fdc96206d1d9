"""Puts a catalogue entry into words, with every parameter that was drawn for it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gridwright.opf.catalogue import Entry
from gridwright.tasks.opf.generation.phrasebook import Phrasebook, facts_in, rules

_MAY_GO_UNSAID = {"q_unit": "pu"}  # the task's conventions give it


@dataclass(frozen=True)
class _Fact:
    """A parameter's value. A template picks its form, as in {sigma_fraction:%}, {buses:buses} or {price:$/MWh}."""

    value: Any
    book: Phrasebook

    def __format__(self, form: str) -> str:
        value, book = self.value, self.book
        match form:
            case "%":
                return f"{value * 100:.6g}%"
            case "buses":
                return f"{'buses' if len(value) > 1 else 'bus'} {book.listed([str(bus) for bus in value])}"
            case "branches":
                pairs = [f"{start}-{end}" for start, end in value]
                return f"{'branches' if len(pairs) > 1 else 'branch'} {book.listed(pairs)}"
            case "hours":
                return book.listed([str(-hours) for hours in value.values()])
            case "generators":
                kind = "some" if isinstance(value, Mapping) else "rows" if isinstance(value, list) else "all"
                return f"{self:}{book.say(f'generators.{kind}')}"
        unit = f" {form}" if form else ""
        if isinstance(value, Mapping):
            amounts = [book.number(each) + unit for each in value.values()]
            if len(value) > 1 and book.chance(0.4):
                return f"{book.listed(amounts)} at {self:buses}{book.say('respectively')}"
            return book.listed([f"{amount} at bus {bus}" for amount, bus in zip(amounts, value, strict=True)])
        if isinstance(value, list):
            amounts = [book.number(each).replace(",", "") for each in value]
            return f"[{', '.join(amounts)}]" if book.chance(0.5) else book.listed(amounts)
        return {"pu": "per unit"}.get(value, value) if isinstance(value, str) else book.number(value) + unit


def entry_words(book: Phrasebook, entry: Entry) -> tuple[str, list[str]]:
    """The entry's introduction, which for a problem is its name, and the sentences that follow it."""
    drawn = entry.model_dump(mode="json", exclude_unset=True, exclude={"name"})
    facts: dict[str, Any] = {name: _Fact(value, book) for name, value in drawn.items()}
    if network := getattr(entry, "network", None):
        facts["network"] = book.say(f"network.{network}")
    templates = [book.template(entry.name, facts)]
    unsaid = facts.keys() - facts_in(templates[0])
    unsaid -= {name for name, value in _MAY_GO_UNSAID.items() if drawn.get(name) == value and book.chance(0.6)}
    while unsaid:
        templates.append(book.template(f"{entry.name}.more", facts, unsaid))
        unsaid -= facts_in(templates[-1])
    if f"{entry.name}.aside" in rules() and book.chance(0.3):
        templates.append(book.template(f"{entry.name}.aside", {}))
    introduction, *sentences = (template.format(**facts) for template in templates)
    return introduction, sentences
