"""Writes the request for a draft: its register, its order and its asides, around the words for each change."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from gridwright.opf.specification import Requirements, Specification
from gridwright.tasks.opf.generation.drafting import Draft
from gridwright.tasks.opf.generation.entry_wording import entry_words
from gridwright.tasks.opf.generation.levers import Lever
from gridwright.tasks.opf.generation.patch_wording import Mood, PatchWriter, element
from gridwright.tasks.opf.generation.phrasebook import Phrasebook
from gridwright.tasks.opf.generation.scenario_trees import retrieve, settings_of
from gridwright.tasks.opf.generation.systems import system

_TRIES_FOR_NEW_WORDS = 30
_MOODS: dict[Mood, int] = {"order": 8, "statement": 6, "gerund": 4, "note": 2}  # with their weights
_DATA = {  # with how the names of their parameters start
    "cost curves": ("GENCOST",),
    "line ratings": ("RATE",),
    "reactive limits": ("QMAX", "QMIN"),
    "transformer taps": ("TAP",),
}
# What people call a case. "IEEE 30-bus" means case30, as the task's conventions say.
_TITLES = dict.fromkeys(("case14", "case30", "case57", "case118", "case300", "case24_ieee_rts"), ("IEEE",)) | {
    "case5": ("PJM",),
    "case9": ("IEEE", "WSCC"),
    "case39": ("IEEE", "IEEE", "New England", "IEEE New England"),
}


class Wording(NamedTuple):
    request: str
    origin: dict[str, Any]


def word(draft: Draft, book: Phrasebook, taken: set[str]) -> Wording:
    """Writes a request that is not in `taken`, and adds it there."""
    for _ in range(_TRIES_FOR_NEW_WORDS):
        if (wording := _word_once(draft, book)).request not in taken:
            break
    taken.add(wording.request)
    return wording


def _word_once(draft: Draft, book: Phrasebook) -> Wording:
    specification = draft.specification
    changes, mechanisms = _events(draft, draft.event, book) if draft.event else (_changes(draft, book), [])
    if draft.reaches_several and book.chance(0.3):
        changes.append(book.say("reaches_several"))
    problem, *additions = specification.structural_modification.entries
    name, model = entry_words(book, problem)
    named = _system(specification.base_system, book)
    if book.chance(0.75):
        opening = book.say("opening", system=named, problem=name)
    else:
        opening = book.say("opening_without_problem", system=named)
        if problem.name != "ACOPF" or book.chance(0.7):  # with no word of it, the problem is the AC OPF
            model.insert(0, book.say("problem_sentence", problem=name))
    for entry in additions:
        introduction, sentences = entry_words(book, entry)
        model += [introduction, *sentences]
    if {"regulation_up_requirement", "spinning_reserve_requirement"} <= {entry.name for entry in additions}:
        model.append(book.say("both_reserves"))
    body = [*changes, *model] if book.chance(0.65) else [*model, *changes]
    ending = [_settings(specification.solving_requirements, book)]
    if book.chance(0.25):
        ending.insert(0, _aside(specification, book))
    if problem.name == "ACOPF" and not additions and book.chance(0.25):
        ending.append(book.say("closing.plain"))
    ending += dict.fromkeys(book.say("closing") for _ in range(book.rng.choice((0, 1, 1, 1, 2))))
    text = book.say("layout", opening=_sentences([opening]), body=_sentences(body), ending=_sentences(ending))
    lines = (" ".join(line.split()) for line in _tidied(text).split("¶"))
    origin = {"focus": draft.focus, "event": draft.event, "mechanisms": mechanisms, "idle_changes": draft.idle_changes}
    origin |= {"held_out_wording": book.held_out, "writer": "templates"}
    return Wording("\n".join(filter(None, lines)), {key: value for key, value in origin.items() if value})


def _tidied(text: str) -> str:
    """Mends what joining templates leaves: "p.u.." at the end of a sentence, and "a upper limit"."""
    return re.sub(r"\ba (?=[aeio]|up)", "an ", text.replace("..", "."))


def _sentences(sentences: Sequence[str]) -> str:
    """Each starts with a capital, unless it starts with a name such as case30 or c1."""
    return " ".join(re.sub(r"^[a-z](?=[a-z]*[ ,:])", lambda first: first[0].upper(), each) for each in sentences)


def _system(name: str, book: Phrasebook) -> str:
    buses = len(system(name).case.bus)
    if name in _TITLES and book.chance(0.65):
        return book.say("titled_system", name=name, buses=buses, title=book.rng.choice(_TITLES[name]))
    return book.say("sized_system" if name == f"case{buses}" and book.chance(0.5) else "system", name=name, buses=buses)


def _changes(draft: Draft, book: Phrasebook) -> list[str]:
    """Stated changes, as a list with marks, as one long sentence, or as several sentences."""
    [mood] = book.rng.choices(list(_MOODS), list(_MOODS.values()))
    writer = PatchWriter(book, system(draft.specification.base_system).case, mood)
    clauses = writer.clauses(draft.specification.parameter_modifications)
    if len(clauses) > 1 and book.chance(0.15):
        mark = book.rng.choice(("- ", "* ", "{}. ", "{}) "))
        items = "".join(f"¶{mark.format(number)}{clause}" for number, clause in enumerate(clauses, 1))
        return [f"{book.say('list.heading')}{items}¶"]
    if mood in ("gerund", "note") or book.chance(0.5):
        return [book.say(f"list.{mood}", changes=_joined(clauses, book))]
    sentences: list[str] = []
    while clauses:
        count = book.rng.choice((1, 1, 2))
        joined, clauses = _joined(clauses[:count], book), clauses[count:]
        sentences.append(f"{book.say('next')}{joined}." if sentences else book.say(f"list.{mood}", changes=joined))
    return sentences


def _joined(clauses: Sequence[str], book: Phrasebook) -> str:
    if len(clauses) > 1 and book.chance(0.1):
        return "; ".join(f"({number}) {clause}" for number, clause in enumerate(clauses, 1))
    if len(clauses) > 1 and book.chance(0.6 if any("," in clause for clause in clauses) else 0.15):
        return f"{'; '.join(clauses[:-1])}; {book.rng.choice(('and ', ''))}{clauses[-1]}"
    return book.listed(clauses)


def _events(draft: Draft, event: str, book: Phrasebook) -> tuple[list[str], list[str]]:
    """What was observed, with no column's name and no value; and the mechanisms behind it."""
    sentences, mechanisms = [book.say("events.scene", scene=book.rng.choice(settings_of(event)))], list[str]()
    patches = list(draft.specification.parameter_modifications)
    while patches:
        group = [patches.pop(0)]
        lever = Lever(group[0].target_parameter, group[0].direction or "Set zero")
        while patches and (patches[0].target_parameter, patches[0].direction) == lever and lever.parameter == "PD":
            group.append(patches.pop(0))
        leaf, named = book.rng.choice(retrieve(lever, event)), element(book, group)
        if not book.held_out and book.chance(0.4):  # the trees' own observations are never held out
            clause = leaf.observation.replace("@", named)
        else:
            clause = book.say("effect", effect=book.say(".".join(lever), element=named), cause=leaf.mechanism)
        sentences.append(f"{book.say('next') if mechanisms else ''}{clause}.")
        mechanisms += [leaf.mechanism] * len(group)
    return [*sentences, *([book.say("events.ending")] if book.chance(0.6) else [])], mechanisms


def _aside(specification: Specification, book: Phrasebook) -> str:
    """A remark that changes nothing, and is true."""
    patches = specification.parameter_modifications
    named = {bus for patch in patches for bus in patch.buses}
    kinds = [kind for kind, starts in _DATA.items() if not any(p.target_parameter.startswith(starts) for p in patches)]
    return book.say(
        "aside",
        number=book.rng.choice([number for number in range(2, 40) if number not in named]),
        base_mva=book.number(system(specification.base_system).case.base_mva),
        **({"untouched": book.rng.choice(kinds)} if kinds else {}),
    )


def _settings(settings: Requirements, book: Phrasebook) -> str:
    clauses = [book.say("solver", solver=settings.solver)] if settings.solver else []
    if "opf_violation" in settings.model_fields_set:
        short = f"{settings.opf_violation:.0e}"
        tolerance = book.rng.choice((short, *[short.replace("e-0", "e-")] * 4, book.number(settings.opf_violation)))
        clauses.insert(book.rng.randint(0, len(clauses)), book.say("tolerance", tolerance=tolerance))
    return f"{book.listed(clauses)}." if clauses else ""
