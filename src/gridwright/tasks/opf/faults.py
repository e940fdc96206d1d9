"""The published cases that a faithful reading cannot pass, or passes by luck. The ids are those of commit 5693293."""

_IDS_BY_REASON = {
    "The text names a bus with no generator, and the label comes from patching another.": "L1-21 L3-10 L3-26",
    "The label comes from writing a linear cost into the quadratic column.": (
        "L2-12 L2-21 O2-13 O2-14 O2-16 O2-17 O2-18"
    ),
    "The label's N-1 limits compare p.u. with MW, so they never bind.": "L3-27 L3-28",
    "The label depends on an element that the text never names.": "L2-25 L4-11 L4-14 O2-4",
    "The label depends on a rise in VMAX that the text does not imply.": "L2-1 L2-26",
    "The text prices reactive power in MVAr, and the label in p.u.": "L3-4 L4-3 L4-8 L4-12 L4-18 O4-5 O4-14 O4-17",
    "The text gives ohms, and the label takes them as p.u.": "L1-8",
    "The record has no test values.": "L2-18",
    "A patch is on a branch that does not exist, and has no test value.": "L2-29",
    "The text changes costs, and the reference changes limits.": "L4-10 L4-23",
    "The reference patches an element that the text never names.": "L4-15 L4-19",
    "The text and the reference name different elements.": (
        "L1-16 L1-18 L1-22 L1-24 L1-28 L1-30 L1-34 L1-36 L3-14 L3-18 L3-22"
    ),
}
FAULTS = {case: reason for reason, cases in _IDS_BY_REASON.items() for case in cases.split()}

# The label is a local optimum, and other starting points find this lower one. Either passes.
OTHER_OPTIMA = {"O1-15": 1354351.0}
