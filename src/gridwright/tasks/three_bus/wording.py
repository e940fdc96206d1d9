"""The words and marks by which the answer reader tells what a value is."""

# ruff: noqa: RUF001 (replies hold these characters)

import re

from gridwright.tasks.three_bus.markup import IMAGINARY, REAL, START

UNIT = r"(?:[kmg]w|[km]var?s?|mega[- ]?(?:watt|var)s?|p\.? ?u|per[- ]unit)(?![a-z])"
_OF_SLACK = r"(?:[_ ]?(?:g(?:en)?[_,]?1?|1(?:,?g(?:en)?)?|slack|swing|s))"
_END = r"(?![a-z\d]|\.\d)"
_SINK = r"(?:loss(?:es)?|loads?|demands?|flows?)"


def _words(*patterns: str) -> str:
    return rf"\b(?:{'|'.join(patterns)}){_END}"


# Where two could match at one place, the first does.
_KINDS = {
    "stop": r"\n|[.!?;](?= |$)",
    "clause": r"(?:,| and| so| then) the (?=real|(?:re)?active)",
    # Phrases that would otherwise be taken for a change of subject, or for a value.
    "neutral": _words(
        r"(?:power|load)[- ]flow",
        r"(?:including|includes|accounting for|with) (?:\w{1,12} ){0,2}losses(?! (?:of|at) \d)",
        r"loads? (?:\+|plus) (?:the )?losses",
        r"from (?:the )?(?:slack|bus 1)",
        r"\d++ ?-?mva(?= base)",
        r"(?:s_?)?base(?: power)?(?: of| is| ?[=:])? ?\d++ ?mva",
        r"s_?base",
    ),
    "value": rf"{START}(?P<real>{REAL})(?:(?: ?{UNIT})? ?(?P<imaginary>{IMAGINARY}))?(?:[)\]]? ?\(?(?P<unit>{UNIT}))?",
    "both": _words(rf"(?:real|active|p{_OF_SLACK}?)(?: power)?(?: and |, ?|/)(?:reactive|q{_OF_SLACK}?)"),
    "other": _words(
        rf"(?:(?:real|(?:re)?active|power) ){{1,2}}{_SINK}",
        r"bus(?:es)?[ _=]{0,3}[23](?:, the)?",
        r"lines? \d(?: ?- ?\d)?",
        r"(?:Δ|delta ?)[pqs]_?\d?",
        rf"[pqs]_?(?:[ldg]?_?[23]|\d[,_]?\d|l|d|{_SINK})",
        "tolerance|mismatch|errors?|differences?|changes?|within|accurate to",
    ),
    "sink": _words(_SINK, r"lost|consum\w{1,6}|draws?"),
    "formula": rf"\b[pqs]{_OF_SLACK}(?= ?=)",
    "symbol": _words(f"[pqs]{_OF_SLACK}"),
    "name": _words("real|(?:re)?active", "(?:complex|apparent)(?= power)", r"(?<!')[pqs](?![.']\w)"),
    "not_power": _words(
        "voltages?|angles?|currents?|(?:imped|admitt|resist|react)ances?|power factor",
        "iterations?(?= ?[:=])",
        r"[viyzδθ]_?\d{1,2}",
    ),
    "final": _words("answer|boxed|block 2"),
    "correction": _words("correct(?:ion|ed)|actually|should (?:be|read)|revised|instead|rather(?! than)"),
    "aside": _words(r"check|verif\w{1,7}|comparison"),
    "denial": r"\b(?:not|rather than|versus|vs)\b(?= (?:the )?-?\d)",
    "slack": _words("slack|swing|bus[ _=]{0,3}1"),
    "supply": _words(r"(?:generat|suppl|produc)\w{1,4}|deliver\w{0,3}|output|result|power|value"),
    "unit_first": rf"(?<![a-z]){UNIT}",
}
TOKEN = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items()), re.I | re.M)

# What stands just after a value, or just before it.
SINK_AFTER = re.compile(
    rf"\)? (?:(?:of|in|is|are|(?:for|to)(?= bus)|at|as|the|total|line|real|reactive|power) ){{0,4}}"
    rf"(?:{_SINK}|lost|bus [23]|base|tolerance)\b(?! ?[=:])",
    re.I,
)
NAME_AFTER = re.compile(r" (?:\(|of )(real|active|reactive)\b", re.I)
OPERATOR_AFTER = re.compile(r"\)? ?(?:[+×/^∠%°]|[-x] ?\(?\d++(?:\.\d++)?+(?! iter)|\(-?\d[\d.]*+ ?[-+)])")
END_AFTER = re.compile(r" ?(?:$|[,;.)\]|(=]|and\b)", re.M)
OPERATOR_BEFORE = re.compile(r"(?:[+×/^∠]|[\d)] ?[-x]|(?:MW|var|pu) - (?=\d)) ?\(?$", re.I)
STATED_BEFORE = re.compile(r"(?:^|[\n=:|,]|\b(?:is|are|be|and|about|approximately|equals|boxed|of)) ?[(\[]? ?$", re.I)
LINE_BEFORE = re.compile(r"(?:^|\n) ?(?:- )?$")
CONTINUES = re.compile(r"\s{0,8}=")
LIST_ITEM = re.compile(r"\s{0,8}[-•+\d]")
