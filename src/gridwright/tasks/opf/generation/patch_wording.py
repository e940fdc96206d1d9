"""Puts patches into words. Neighbours that share a parameter or an element may share a clause."""

from collections.abc import Iterator, Sequence
from typing import Literal

from gridwright.opf.cases.tables import MatpowerCase
from gridwright.opf.patches import PARAMETERS, Patch, parameter_values
from gridwright.tasks.opf.generation.phrasebook import Phrasebook, rules

Mood = Literal["order", "gerund", "statement", "note"]  # set it; setting it; it is set; it = 5

_UNIT_RULES = {"MW": "unit.MW", "MVAr": "unit.MVAr", "MVA": "unit.MVA", "p.u.": "unit.pu"}
_LOOSENING = {"VMAX": 1, "PMAX": 1, "QMAX": 1, "RATE_A": 1, "VMIN": -1, "PMIN": -1, "QMIN": -1}  # the sign that does it
_WHOLE_FACTORS = {2.0: "double", 0.5: "halve"}


def element(book: Phrasebook, patches: Sequence[Patch]) -> str:
    """The element of one patch, or those of several with one component."""
    first = patches[0]
    if first.all:
        return book.say("all")
    if len({patch.buses for patch in patches}) == 1:
        return book.say(first.component, at=first.bus_id, start=first.fbus, end=first.tbus)
    return book.say(f"{first.component}.several", at=book.listed(["-".join(map(str, each.buses)) for each in patches]))


class PatchWriter:
    """One request's writer, who keeps to one mood and to one way of naming parameters."""

    def __init__(self, book: Phrasebook, case: MatpowerCase, mood: Mood) -> None:
        self._book, self._case, self._mood = book, case, mood
        self._naming = book.rng.choices(("words", "both", "symbol"), (1, 1, 4) if mood == "note" else (6, 3, 1))[0]

    def clauses(self, patches: Sequence[Patch]) -> list[str]:
        return [self._clause(group) for group in self._groups(patches)]

    def _groups(self, patches: Sequence[Patch]) -> Iterator[list[Patch]]:
        group: list[Patch] = []
        for patch in patches:
            if group and not (_can_share([*group, patch]) and self._book.chance(0.8)):
                yield group
                group = []
            group.append(patch)
        yield group

    def _clause(self, group: Sequence[Patch]) -> str:
        book, first = self._book, group[0]
        if first.target_parameter.endswith("STATUS"):
            return book.say(f"outage.{self._mood}", element=element(book, group), **self._verb("disconnect"))
        if len(group) == 1:
            return self._single(first)
        is_one_element = len({patch.buses for patch in group}) == 1
        parameters = [patch.target_parameter for patch in group]
        quantity = self._quantities(parameters) if is_one_element else f"the {self._noun(parameters[0])}"
        if first.operation == "Scale" and len({patch.value for patch in group}) == 1:
            return self._change(self._subject(group, quantity), *self._scaling(first), is_plural=is_one_element)
        if (band := "..".join(parameters)) in rules() and first.operation == "Set" and book.chance(0.5):
            low, high, unit = self._amount(first, ""), self._amount(group[1], ""), self._unit(first)
            how = book.say("range", low=low, high=high + unit, interval=f"[{low}, {high}]{unit}")
            return self._change(self._subject(group, book.say(band)), book.rng.choice(("set", "set", "tighten")), how)
        kind, word = ("set", "to") if first.operation == "Set" else ("scale", "by")
        amounts = [self._amount(patch) for patch in group]
        if len({patch.value for patch in group}) == 1:
            return self._change(self._subject(group, quantity), kind, f"{word} {amounts[0]}", is_plural=is_one_element)
        if book.chance(0.4) or self._mood in ("statement", "note"):
            if book.chance(0.5):
                how = f"{word} {book.listed(amounts)}{book.say('respectively')}"
                return self._change(self._subject(group, quantity), kind, how, is_plural=is_one_element, is_plain=True)
            if is_one_element:  # the element is named once, and its other quantities follow
                joint = {"statement": " is {verbed}"}.get(self._mood, "").format(**self._verb(kind))
                return self._with_others(group, kind, word, joint)
        if is_one_element:
            return self._with_others(group, kind, word, "")
        rest = [f"at {element(book, [patch])} {word} {amount}" for patch, amount in zip(group, amounts, strict=True)]
        start = self._change(self._subject(group[:1], quantity), kind, f"{word} {amounts[0]}", is_plain=True)
        return book.listed([start, *rest[1:]])

    def _with_others(self, group: Sequence[Patch], kind: str, word: str, joint: str) -> str:
        first, *others = group
        subject = self._subject([first], f"the {self._noun(first.target_parameter)}")
        owner = self._book.rng.choice(("its", "its", "the"))
        rest = [f"{owner} {self._noun(each.target_parameter)}{joint} {word} {self._amount(each)}" for each in others]
        return self._book.listed([self._change(subject, kind, f"{word} {self._amount(first)}", is_plain=True), *rest])

    def _single(self, patch: Patch) -> str:
        book, noun = self._book, self._noun(patch.target_parameter)
        subject = self._subject([patch], noun if self._naming == "symbol" else f"the {noun}")
        is_verbless = book.chance(0.7 if self._mood == "note" else 0.15)
        if patch.operation == "Set":
            if is_verbless:
                return book.say(f"value.{self._mood}", **subject, noun=noun, value=self._amount(patch))
            clause = self._change(subject, *self._setting(patch))
        elif is_verbless and self._can_be_percent(patch):
            way, sign = ("up", "+") if _value(patch) > 1 else ("down", "-")
            words = {rule: book.say(f"{rule}.{way}") for rule in ("shift", "shifts", "shifted")}
            return book.say(f"percent.{self._mood}", **subject, **words, sign=sign, percent=_percent(patch))
        else:
            clause = self._change(subject, *self._scaling(patch))
        return f"{clause} {book.say('purpose')}" if self._mood != "note" and book.chance(0.06) else clause

    def _setting(self, patch: Patch) -> tuple[str, str]:
        """A kind of verb and its complement. A verb with a direction is used only where it is true of the case."""
        book, old = self._book, self._old(patch)
        facts = {"value": self._amount(patch)} | ({"old": book.number(old) + self._unit(patch)} if old else {})
        kinds = ["set", "set", "set"]
        if old and old != patch.value:
            sign = 1 if _value(patch) > old else -1
            kinds += ["up" if sign > 0 else "down"] * (2 if old > 0 else 0)
            if loosening := _LOOSENING.get(patch.target_parameter):
                kinds.append("relax" if sign == loosening else "tighten")
        return book.rng.choice(kinds), book.say("to", **facts)

    def _scaling(self, patch: Patch) -> tuple[str, str]:
        book, factor = self._book, _value(patch)
        way = ("up" if factor > 1 else "down") if self._can_be_percent(patch) else "set"
        if factor in _WHOLE_FACTORS and book.chance(0.4):
            return _WHOLE_FACTORS[factor], ""
        if way != "set" and book.chance(0.5):
            return way, book.say("by_percent", percent=_percent(patch))
        facts = {"factor": book.number(factor), "share": f"{factor * 100:.6g}"}
        if book.chance(0.65):
            # "Raise by a factor of 1.5" is clear, and "raise by 1.5" is not.
            how = book.say("by_factor", **facts)
            return (way if way == "up" and "factor of" in how and book.chance(0.3) else "scale"), how
        return book.rng.choice((way, "set")), book.say("to_share", **facts)

    def _can_be_percent(self, patch: Patch) -> bool:
        """To raise a negative number by a tenth can be read either way."""
        return patch.all or (self._old(patch) or 0) > 0

    def _change(
        self, subject: dict[str, str], kind: str, how: str, *, is_plural: bool = False, is_plain: bool = False
    ) -> str:
        """`is_plain` keeps `how` at the end of the clause, where more can follow it."""
        facts = subject | self._verb(kind) | ({"is": "are", "has": "have"} if is_plural else {"is": "is", "has": "has"})
        template = self._book.template(f"change.{self._mood}", facts | {"how": how}, ending="{how}" * is_plain)
        return " ".join(template.format(**facts, how=how).split())

    def _subject(self, group: Sequence[Patch], quantity: str) -> dict[str, str]:
        words = ("at", "at", "at", "on", "of", "for") if group[0].component == "bus" else ("of", "of", "for", "on")
        named, word = element(self._book, group), self._book.rng.choice(words)
        where = f"{'for' if word == 'of' else word} {named}"
        return {"what": f"{quantity} {word} {named}", "quantity": quantity, "where": where, "element": named}

    def _verb(self, kind: str) -> dict[str, str]:
        return dict(zip(("verb", "verbing", "verbed"), self._book.say(f"verb.{kind}").split(), strict=True))

    def _noun(self, parameter: str) -> str:
        words, symbol = self._book.say(parameter), self._book.say(f"{parameter}.symbol")
        return {"words": words, "both": f"{words} ({symbol})", "symbol": symbol}[self._naming]

    def _quantities(self, parameters: Sequence[str]) -> str:
        if (pair := "+".join(parameters)) in rules() and self._naming != "symbol" and self._book.chance(0.7):
            return self._book.say(pair)
        return f"the {self._book.listed([self._noun(parameter) for parameter in parameters])}"

    def _amount(self, patch: Patch, unit: str | None = None) -> str:
        if unit is None:
            unit = self._unit(patch) if patch.operation == "Set" else ""
        return self._book.number(_value(patch)) + unit

    def _unit(self, patch: Patch) -> str:
        unit = PARAMETERS[patch.component][patch.target_parameter].split()[0].rstrip(",")
        return self._book.say(_UNIT_RULES[unit]) if unit in _UNIT_RULES else "" if unit == "ratio" else f" {unit}"

    def _old(self, patch: Patch) -> float | None:
        """The case's own value, if all the patch's elements have the same."""
        values = set(parameter_values(self._case, patch.component, patch.target_parameter, patch.rows(self._case)))
        return float(values.pop()) if len(values) == 1 else None


def _can_share(group: Sequence[Patch]) -> bool:
    """One operation, on one element or on one parameter."""
    if any(patch.all or patch.target_parameter.endswith("STATUS") for patch in group):
        return False
    kinds = {(patch.component, patch.operation) for patch in group}
    return len(kinds) == 1 and 1 in (
        len({each.buses for each in group}),
        len({each.target_parameter for each in group}),
    )


def _value(patch: Patch) -> float:
    assert patch.value is not None
    return patch.value


def _percent(patch: Patch) -> str:
    return f"{abs(_value(patch) - 1) * 100:.6g}"
