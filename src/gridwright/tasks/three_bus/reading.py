"""Finds the final stated slack generation in a reply.

One pass over the text keeps track of what each sentence is about. A value counts if it is a power and is not said
to be a load, a loss, a flow or another bus's. The last that counts is the answer.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from gridwright.tasks.three_bus import wording
from gridwright.tasks.three_bus.markup import REAL, cells, number, plain
from gridwright.tasks.three_bus.network import BASE_MVA, Quantity

LARGEST_BARE_PU = 20  # a value with no unit is in per unit if it is smaller than this
_MAX_COLUMNS, _MAX_HEADING = 16, 60


@dataclass
class _Sentence:
    named: str | None = None  # P, Q or S
    then_q: bool = False  # "real and reactive power are ..."
    unit: str = ""  # given before the value, as in "P (MW): 409.5"
    other: bool = False  # about a load, a loss, a flow or another bus
    in_list_of_others: bool = False
    not_power: bool = False
    supply: bool = False  # about generation, of whichever kind
    final: bool = False
    pointed: bool = False  # names the slack, or corrects something
    in_formula: bool = False
    aside: bool = False  # a check or a comparison
    denial: bool = False
    has_value: bool = False
    in_megas: set[Quantity] = field(default_factory=set)

    def note(self, kind: str, word: str) -> None:
        if self.in_formula and not self.has_value and kind in ("symbol", "formula", "name", "other"):
            return  # a term, as in "P1 = Re(S1) = P2 + P3 + ..."
        match kind:
            case "symbol" | "formula" | "name" | "both":
                reactive = word.startswith(("reac", "q"))
                self.named = "Q" if reactive else "S" if word.startswith(("s", "c", "ap")) else "P"
                self.then_q, self.not_power, self.has_value = kind == "both", False, False
                self.unit = "" if self.in_megas or self.unit[:1] != "p" else self.unit
                self.in_formula = kind == "formula"
                if kind in ("symbol", "formula"):
                    self.other, self.pointed = False, True
            case "clause":
                self.other = False
            case "aside":
                self.aside = True
            case "other":
                self.other = True
            case "sink":  # in "P1 = load + losses = ...", the subject stays
                self.other = self.other or not self.named or self.has_value
            case "not_power":  # and so it does in "P1 = Re(V1 I1*) = ..."
                self.not_power = not self.named or self.has_value
            case "final":
                self.final, self.supply, self.other, self.not_power = True, True, False, False
            case "slack":
                self.other, self.pointed = False, True
            case "correction":
                self.pointed = self.supply = True
            case "supply":
                self.supply = True
            case "denial":
                self.denial = True
            case "unit_first":
                self.unit = word


def stated_powers(reply: str) -> dict[Quantity, float]:
    """In MW and Mvar. A value that is not said to be one or the other is given as both."""
    text = "\n".join(_with_headings(plain(reply)))
    found: dict[Quantity, float] = {}
    settled: set[Quantity] = set()  # called the answer, so that a passing remark no longer replaces it
    sentence = _Sentence()
    for token in wording.TOKEN.finditer(text):
        if token.lastgroup == "stop":
            sentence = _after(text, token, sentence)
        elif token.lastgroup == "value":
            for quantity, value in _powers_in(text, token, sentence).items():
                if quantity not in settled or sentence.final or sentence.pointed:
                    found[quantity] = value
                if sentence.final:
                    settled.add(quantity)
        else:
            sentence.note(str(token.lastgroup), token[0].lower())
    return found


def _after(text: str, stop: re.Match[str], sentence: _Sentence) -> _Sentence:
    """What the next words are about. A formula, a lead-in or a heading runs on into the next line."""
    if stop[0] != "\n":
        return _Sentence(in_list_of_others=sentence.in_list_of_others)
    if wording.CONTINUES.match(text, stop.end()):
        return sentence
    heads_others = sentence.other and not (sentence.has_value or sentence.pointed)
    if (heads_others or sentence.in_list_of_others) and wording.LIST_ITEM.match(text, stop.end()):
        return _Sentence(other=True, in_list_of_others=True)
    if (sentence.named or sentence.final) and not (sentence.has_value or sentence.not_power or sentence.other):
        sentence.in_formula = False
        return sentence
    return _Sentence()


def _powers_in(text: str, token: re.Match[str], sentence: _Sentence) -> dict[Quantity, float]:
    before, end = text[max(token.start() - 20, 0) : token.start()], token.end()
    denied, sentence.denial = sentence.denial, False
    stated = wording.STATED_BEFORE.search(before) and wording.END_AFTER.match(text, end)
    if (
        not (token["unit"] or stated)
        or wording.OPERATOR_AFTER.match(text, end)
        or wording.OPERATOR_BEFORE.search(before)
    ):
        return {}
    if not token["unit"] and text[end : end + 2] in (". ", ") ") and wording.LINE_BEFORE.search(before):
        return {}  # the number of a list's item
    sentence.has_value = True
    aside = sentence.aside and not (sentence.named or sentence.pointed)
    if denied or aside or sentence.other or wording.SINK_AFTER.match(text, end):
        return {}
    unit = (token["unit"] or sentence.unit).lower()
    if name := wording.NAME_AFTER.match(text, end):
        sentence.note("name", name[1].lower())
        sentence.has_value = True
    alone = wording.LINE_BEFORE.search(before) and end + 2 >= len(text)
    about_power = not sentence.not_power and (sentence.named or sentence.supply or alone)
    if unit[:1] in ("", "p") and not about_power:
        return {}

    real = number(token["real"])
    values: dict[Quantity, float]
    if token["imaginary"]:
        values = {"P": real, "Q": number(token["imaginary"])}
    elif "w" in unit or "var" in unit:
        values = {"P" if "w" in unit else "Q": real}
    elif sentence.named == "S" or ("va" in unit and not sentence.named):
        return {}  # an apparent power
    else:
        values = {"P": real, "Q": real} if not sentence.named else {"P" if sentence.named == "P" else "Q": real}
    if sentence.then_q:
        sentence.named, sentence.then_q = "Q", False

    if unit.startswith("p") or (not unit and max(map(abs, values.values())) < LARGEST_BARE_PU):
        # "409.5 MW (4.1 pu)" restates the value, less exactly.
        return {quantity: value * BASE_MVA for quantity, value in values.items() if quantity not in sentence.in_megas}
    sentence.in_megas.update(values)
    return {quantity: value * {"k": 1e-3, "g": 1e3}.get(unit[:1], 1) for quantity, value in values.items()}


def _with_headings(text: str) -> Iterator[str]:
    """The lines, with each cell of a table put into words: its row's name, its column's heading, its value."""
    headings: list[str] = []
    for line in text.splitlines():
        row = cells(line)
        if not row or len(row) > _MAX_COLUMNS:
            headings = []
            yield line.strip()
        elif not any(re.match(rf"\(?{REAL}", cell) for cell in row):
            if re.search(r"\w", line):
                headings = [cell[:_MAX_HEADING] for cell in row]
                yield line + "."
        elif len(headings) != len(row):
            yield " = ".join(row) + "."
        else:
            name = f"{headings[0]} {row[0]}" if row[0][:1].isdigit() else row[0]
            name = "" if re.search(wording.UNIT, f"{headings[0]} {row[0]}", re.I) and row[0][:1].isdigit() else name
            unit = next((cell for cell in row if re.fullmatch(rf"{wording.UNIT}\.?", cell, re.I)), "")
            for heading, cell in zip(headings, row, strict=True):
                yield f"{name[:_MAX_HEADING]} ({unit}) {heading} = {cell}."
