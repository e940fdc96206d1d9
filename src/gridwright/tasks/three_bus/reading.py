"""Finds the slack generation that a reply states: the value that follows the last label for each quantity.

A label is the quantity's name or symbol with a colon, an equals sign or "is" after it, or a box around a value.
No other number in a reply is ever taken for the answer.
"""

# ruff: noqa: RUF001 (replies hold these characters)

import re

from gridwright.tasks.three_bus.markup import IMAGINARY, REAL, number, plain
from gridwright.tasks.three_bus.network import BASE_MVA, Quantity

LARGEST_BARE_PU = 20  # a value with no unit is in per unit if it is smaller than this
_MOST_SIDES = 8  # of one equation, which keeps reading linear in the length of a reply
_SUBJECT_CHARACTERS = 60  # how far before a label we look for whose power it is
_HEADING_CHARACTERS = 200  # and for the heading of the list that it is in

_UNIT = r"(?:[kmg]w|[km]var?s?|mega[- ]?(?:watt|var)s?|p\.?[ ]?u\b|per[- ]unit)(?![a-z])"
_SLACK = r"(?:(?:slack|swing)(?:[ _]bus)?(?:'s)?|bus[ _]?1)"
_MARK = r"(?:slack|swing|g(?:en)?|s)"
_SUBSCRIPT = rf"[_ ]?\(?(?:{_MARK}(?:[_,]?[ ]?(?:1|{_MARK}))?|1(?:[_,]?[ ]?{_MARK})?)\)?(?:\^\(\w{{1,5}}\))?"
_LABEL = re.compile(
    rf"""(?<![\w'])(?:
        (?P<boxed>boxed)\b
        | (?:
            (?P<symbol>[pqs])(?P<subscript>{_SUBSCRIPT})?
            | (?P<slack>{_SLACK}[ _])?(?P<name>(?:real|(?:re)?active)[ _]power|(?(slack)generation|(?!)))
        )
        (?P<place>(?:,?[ _]\(?(?:generat(?:ed|ion)|output|supplied|at|of|by|from|the|{_SLACK}|[pq]_?1?)\b\)?){{0,8}})
        (?:(?:,?[ ]in[ ]|[ _]?[(\[]?)(?P<unit>{_UNIT})[)\]]?)?
        [ ]?(?P<link>:(?:[ ]?=)?|=|\||-(?=[ ])|—|is\b:?|(?=\n))
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_VALUE = re.compile(
    rf"(?P<gap>\s{{0,8}})(?:(?:about|around|roughly|approx\.|approximately|equal to|boxed|=) ?){{0,2}}"
    rf"[(\[]? ?(?P<real>{REAL})"
    rf"(?:(?: ?{_UNIT})? ?(?P<imaginary>{IMAGINARY}))?(?: ?[)\]]?(?: ?\|)? ?[(\[]?(?P<unit>{_UNIT}))?",
    re.IGNORECASE,
)
_NUMBER = re.compile(r" ?[(\[]?-?\d")
_WORDS = re.compile(r"(?<=:) ?\S")
_RESTATED = re.compile(rf" ?/ ?{REAL} ?(?:p\.? ?u\b|mw|mvar)| to \d (?:decimal|significant|d\.?p|s\.?f)", re.IGNORECASE)
_OPERATOR = re.compile(r" ?[)\]]? ?(?:[+×^∠%°]|/(?! ?[A-Z][a-z_1])|(?:[-x]|to) ?\(?\d)")
_END = re.compile(r" ?[)\]]?(?: ?\|)? ?(?:$|[,;=✓✔✅]|\.(?!\d)|and\b|\((?![-\d]))", re.MULTILINE)
# One side of an equation, up to its equals sign. Words side by side are prose, and end the equation.
_SIDE = re.compile(r"(?:(?![a-z)] (?![xj]\b)[a-z]|[.,;] )[^=\n]){0,200}+\s{0,8}=", re.IGNORECASE)
_ELSEWHERE = re.compile(
    r"bus(?:es)?[ _:=]{0,3}[23]|\bline|\bloss|\bload(?![- ]flow)|\bdemand|\bconsum|Σ|(?<!power[- ])(?<!load[- ])\bflow",
    re.IGNORECASE,
)
# A heading such as "Losses:" or "Bus 2:", and the list under it as far as a label.
_LISTED_ELSEWHERE = re.compile(
    rf"^[ \d.)-]{{0,5}}(?:total |the )?(?:{_ELSEWHERE.pattern})(?:(?!slack|swing|:).){{0,24}}:? ?\n"
    r"(?:[ •-].{0,80}\n){0,4}[ •-]{1,3}\Z",
    re.IGNORECASE | re.MULTILINE,
)
# Whose power it is may follow the value, as in "395.2 MW for the loads", "256.6 MW (bus 2)" or "14.3 MW is lost".
_THEN_ELSEWHERE = re.compile(
    r" ?[(\[]?(?:(?:is|are|being) )?(?:(?:for|of|in|at|on|by|across|along|through|into|as|used|taken|drawn|"
    r"absorbed|needed|required|the|both|all|two|three|total|combined|transmission) ){0,5}"
    rf"(?:{_ELSEWHERE.pattern}|lost\b|dissipated)",
    re.IGNORECASE,
)
_BOTH_PARTS = re.compile(
    r"[^.;\n]{0,40}?(?:load|demand)s? (?:and|plus|\+) [^.;\n]{0,20}?loss|[^.;\n]{0,30}?included", re.I
)
_LOSSLESS = re.compile(r",? \(?(?:without|before|ignoring|neglecting|excluding|with no)\b[^.;\n]{0,20}?loss", re.I)
_COUNTED_IN = re.compile(r"\b(?:including|adding|with|plus|after)\b[^,]*,", re.IGNORECASE)
_DIFFERENCE_OF = re.compile(
    r"(?:Δ|delta|(?:change|error|difference|mismatch|uncertainty|tolerance|step)s? (?:in|of|on|for)(?: the)?) ?$", re.I
)
_DIFFERENCE = re.compile(r" (?:more|less|higher|lower|greater|larger|smaller|above|below|off|short)\b", re.IGNORECASE)
_CLAUSE_START = re.compile(r"\n|[.;] |\b(?:so|and(?! $)|therefore|thus|hence|gives)\b", re.IGNORECASE)


def stated_powers(reply: str) -> dict[Quantity, float]:
    """In MW and Mvar. A boxed value that is not said to be one or the other is given as both."""
    text, position = plain(reply), 0
    found: dict[Quantity, float] = {}
    while label := _LABEL.search(text, position):
        position = label.end()
        if not _is_the_slacks(text, label):
            continue
        quantities = _quantities(label)
        if value := _value_after(text, label):
            powers = _powers(value, label, quantities)
            if _LOSSLESS.match(text, value.end()):  # an answer only if there is no other
                found = powers | found
            elif not _is_taken_back(text, label, value):
                found |= powers
            position = value.end()
        elif len(quantities) == 1 and _attempts_an_answer(text, label):
            found.pop(quantities[0], None)  # a range, a sum or "unknown": no earlier value may stand in for it
    return found


def _attempts_an_answer(text: str, label: re.Match[str]) -> bool:
    """Whether the text tries to state a value, unlike a heading, a formula or a remark about the losses."""
    starts_line = not text[max(label.start() - 4, 0) : label.start()].rpartition("\n")[2].strip(" -•")
    return label["link"] != "|" and bool(
        _NUMBER.match(text, label.end()) or (starts_line and _WORDS.match(text, label.end()))
    )


def _quantities(label: re.Match[str]) -> tuple[Quantity, ...]:
    word = (label["symbol"] or label["name"] or "").lower()
    if word.startswith(("q", "reactive")):
        return ("Q",)
    return ("P",) if word.startswith(("p", "real", "active")) else ("P", "Q")


def _names_the_slack(label: re.Match[str]) -> bool:
    return bool(label["subscript"] or label["slack"] or re.search(_SLACK, label["place"] or "", re.IGNORECASE))


def _is_taken_back(text: str, label: re.Match[str], value: re.Match[str]) -> bool:
    """Whether the words after a value show that it is not the slack's generation after all."""
    if _DIFFERENCE.match(text, value.end()):  # as in "P1 is 14 MW above the load"
        return True
    is_whole = _names_the_slack(label) or _BOTH_PARTS.match(text, value.end())
    return not is_whole and bool(_THEN_ELSEWHERE.match(text, value.end()))


def _is_the_slacks(text: str, label: re.Match[str]) -> bool:
    """Whether a label means the slack. With no bus named it does, unless its context is a load, line or other bus."""
    before = text[max(label.start() - _SUBJECT_CHARACTERS, 0) : label.start()]
    if label["boxed"] and before.rstrip().endswith("="):
        return False  # the value of some other symbol
    if _DIFFERENCE_OF.search(before):
        return False
    if _names_the_slack(label):
        return True
    if _LISTED_ELSEWHERE.search(text, max(label.start() - _HEADING_CHARACTERS, 0), label.start()):
        return False
    return not _ELSEWHERE.search(_CLAUSE_START.split(_COUNTED_IN.sub("", before))[-1])


def _value_after(text: str, label: re.Match[str]) -> re.Match[str] | None:
    """In a chain such as "P1 = Re(S1) = 4.1 pu = 409.5 MW", the first side in MW or Mvar, or else the last value."""
    position, chosen = label.end(), None
    for _ in range(_MOST_SIDES):
        if (value := _VALUE.match(text, position)) and _stands_alone(text, value):
            chosen, position = value, value.end()
            if (value["unit"] or "p")[0].lower() != "p":
                return value
            if not re.match(r"\s{0,8}=| ?×", text[position : position + 9]):
                return value
        if not (side := _SIDE.match(text, position)) or not _is_formula(side[0], label, is_first=not chosen):
            return chosen
        position = side.end()
    return chosen


def _is_formula(side: str, label: re.Match[str], *, is_first: bool) -> bool:
    """A heading, a table's cell or a sentence is followed by its value, and never by some other equation."""
    return label["link"] == "=" or not is_first or bool(re.search(r"[\d)] ?[-+×/]", side))


def _stands_alone(text: str, value: re.Match[str]) -> bool:
    """Whether it is a value, and not a term of a formula, an end of a range, a count or the number of a list's item."""
    if _OPERATOR.match(text, value.end()) and not (value["unit"] and _RESTATED.match(text, value.end())):
        return False
    is_item = "\n" in value["gap"] and text[value.end() : value.end() + 2] in (". ", ") ")
    return bool(value["unit"] or (_END.match(text, value.end()) and not is_item))


def _powers(value: re.Match[str], label: re.Match[str], quantities: tuple[Quantity, ...]) -> dict[Quantity, float]:
    unit, real = (value["unit"] or label["unit"] or "").lower(), number(value["real"])
    powers: dict[Quantity, float]
    if value["imaginary"]:
        is_power = label["symbol"] or unit.startswith(("m", "k"))  # a boxed voltage is complex too
        powers = {"P": real, "Q": number(value["imaginary"])} if is_power else {}
    elif "w" in unit or "var" in unit:
        powers = {"P" if "w" in unit else "Q": real}
    elif len(quantities) == 2 and (label["symbol"] or "va" in unit):
        powers = {}  # an apparent power
    else:
        powers = dict.fromkeys(quantities, real)
    is_per_unit = unit.startswith("p") or (not unit and all(abs(each) < LARGEST_BARE_PU for each in powers.values()))
    factor = BASE_MVA if is_per_unit else {"k": 1e-3, "g": 1e3}.get(unit[:1], 1)
    return {quantity: each * factor for quantity, each in powers.items() if quantity in quantities}
