"""Requests from the phrasebook: they state their specification, vary, and keep the held-out templates apart."""

import re
from random import Random

import pytest

from gridwright.tasks.opf.corpus import as_answer, open_corpus
from gridwright.tasks.opf.generation.drafting import Draft, Place, Scope, make_draft
from gridwright.tasks.opf.generation.phrasebook import Phrasebook, rules
from gridwright.tasks.opf.generation.rewriting import numbers_in
from gridwright.tasks.opf.generation.wording import word
from gridwright.tasks.opf.task import open_data
from support.needs import shared
from support.opf_cases import patch, specify
from support.opf_samples import numbers_of


def draft_of(specification, level=1, event=None):
    facts = {"objectives": (1,), "focus": "", "reaches_several": False, "python_code": "", "matpower_code": None}
    return Draft(place=Place(level, 1), specification=specification, event=event, **facts)


def requests(draft, count, held_out=False):
    return [word(draft, Phrasebook(Random(seed), held_out), set()).request for seed in range(count)]


def phrases_in(texts, words):
    """Every run of that many words, with numbers made alike."""
    split = (re.findall(r"[a-z]+|#", re.sub(r"[\d.]*\d", "#", text.lower())) for text in texts)
    return {tuple(each[at : at + words]) for each in split for at in range(len(each) - words + 1)}


@pytest.fixture(scope="module")
def drafts():
    """The shipped corpus has the whole catalogue, and the drawn ones have long lists."""
    shipped = [draft_of(s.specification, s.level, s.origin.get("event")) for s in open_corpus("opf120").samples]
    return shipped + [make_draft(Place(1, number), 5, Scope(["case9"], (), True)) for number in range(1, 25)]


@pytest.mark.parametrize("held_out", [False, True])
def test_a_request_states_every_number_of_its_answer_and_leaves_no_notation(drafts, held_out):
    assert max(len(draft.specification.parameter_modifications) for draft in drafts) >= 6
    for draft in drafts:
        for request in requests(draft, 4, held_out):
            assert not re.search(r"[{}<|¶]|\bNone\b", request), request
            stated = numbers_in(request.replace("-", " "))  # as in "the bus-8 unit"
            stated |= numbers_in(request) | {n for n, it in ((2, "doubl"), (0.5, "halv")) if it in request.lower()}
            for number in numbers_of(as_answer(draft.specification)):
                as_said = {number, -number, 100 * number, abs(100 * number - 100)}  # the last two are percentages
                assert stated & {round(each, 10) for each in as_said}, (request, number)


def test_an_event_names_no_column_and_no_test_value(drafts):
    for draft in (each for each in drafts if each.place.level == 2):
        for request in requests(draft, 4):
            for each in draft.specification.parameter_modifications:
                assert each.target_parameter not in re.findall(r"\w+", request)
                assert not re.search(rf"\b{each.parameter_value_strategy1:g} ?(MW|MVA|p\.u)", request)


@pytest.mark.parametrize(
    ("change", "true", "false"),
    [
        # In case9, bus 5 has a load of 90 MW, and the generator at bus 2 a QMIN of -300 MVAr.
        (patch("bus", 5, "PD", 120), "increas|rais", r"decreas|reduc|lower|\bcut"),
        (patch("bus", 5, "PD", 60), "decreas|reduc", "increas|rais|boost"),
        (patch("bus", 5, "PD", 0.85) | {"operation": "Scale"}, "15%", r"increas|rais|boost|by 85%|\+15"),
        (patch("gen", 2, "QMIN", -100), "tighten|restrict", "relax|loosen|increas|decreas"),
        (patch("gen", 2, "QMIN", 1.2) | {"operation": "Scale"}, "1.2", r"\b20 ?(%|per)|increas|decreas"),
    ],
)
def test_a_verb_with_a_direction_is_true_of_the_case(change, true, false):
    text = " ".join(requests(draft_of(specify("case9", patches=[change])), 150)).lower()
    assert re.search(true, text) and not re.search(false, text)


@pytest.mark.parametrize("held_out", [False, True])
def test_no_aside_contradicts_the_specification(held_out):
    patches = [patch("branch", (2, 3), "RATE_A", 9), patch("bus", 4, "PD", 0.7) | {"operation": "Scale"}]
    priced = specify("case69", "DCOPF", {"name": "angle_difference_penalty", "beta": 9}, patches=patches)
    text = " ".join(requests(draft_of(priced, level=3), 600, held_out))
    assert ("asked about bus" if held_out else "10 MVA base") in text  # case69 has a base of 10 MVA
    false = r"100 MVA base|the line ratings|(asked about|looked at) bus [234]\b|minimum fuel|only goal|bus voltages"
    assert not re.search(false, text)


def test_one_specification_is_written_in_many_ways():
    texts = requests(draft_of(specify("case39", patches=[patch("bus", 4, "PD", 450), patch("bus", 4, "QD", 99)])), 200)
    assert len(set(texts)) == 200
    for mark in ("case39", "IEEE 39", "New England", "PD", "demand", "respectively", "\n", "Hello", "from 500"):
        assert 0 < sum(mark in text for text in texts) < 170, mark


def test_no_held_out_template_is_drawn_for_training(drafts):
    ordinary, held_out = Phrasebook(Random(0), False), Phrasebook(Random(0), True)
    kept = {each for rule in rules() for each in held_out.templates(rule) if each not in ordinary.templates(rule)}
    # Their longest runs of fixed words, of which training text must have none.
    marks = {max(re.split(r"\[.*\]|<.*?>|\{.*?\}|¶", each), key=len).strip(" .,").lower() for each in kept}
    marks = {mark for mark in marks if len(mark) > 24}
    training, testing = (" ".join(r for d in drafts for r in requests(d, 4, it)).lower() for it in (False, True))
    assert [mark for mark in marks if mark in training] == []
    assert sum(mark in testing for mark in marks) > 40


def test_no_long_phrase_is_proopfs(drafts):
    """Shorter runs are the field's common stock, such as "the IEEE 30-bus system"."""
    theirs = [sample.request for sample in open_data(str(shared("data/proopf")), "benchmark").samples]
    ours = [request for draft in drafts for request in requests(draft, 4)]
    assert len(phrases_in(theirs, 16) & phrases_in(ours, 16)) == 0
