"""`export-chats` and `finetune`."""

import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gridwright
from gridwright.tasks.opf.commands.split import split
from gridwright.tasks.opf.corpus import Sample, open_corpus, write_corpus
from support.opf_cases import patch, specify
from support.scripted import Scripted


def sample(number, load_mw, wording=0, problem="DCOPF"):
    """A wording also reorders the patches and changes the solver's settings, which leaves the model as it is."""
    patches = [patch("bus", 5, "PD", load_mw), patch("branch", (4, 5) if wording % 2 else (5, 4), "BR_X", 0.1)]
    specification = specify("case9", problem, patches=patches[:: (-1) ** wording], opf_violation=10.0 ** -(6 + wording))
    request = f"Put {load_mw} MW at bus 5 of case9."
    return Sample(id=f"s{number}", level=3, request=request, specification=specification, objectives=(1.0,))


def chats_in(path):
    return [json.loads(line)["messages"] for line in path.read_text().splitlines()]


@pytest.fixture
def corpus(tmp_path):
    own = [sample(number, 100 + number) for number in range(9)] + [sample(9, 100, problem="load_shedding")]
    write_corpus(tmp_path / "corpus", "mine", {}, [*own, open_corpus("opf120").samples[0]])
    return tmp_path / "corpus"


@given(
    st.lists(st.tuples(st.integers(0, 6), st.integers(0, 3)), max_size=12),
    st.floats(0.01, 0.99),
    st.integers(0, 9),
)
def test_no_specification_is_on_both_sides(drawn, share, seed):
    samples = [sample(number, *each) for number, each in enumerate([(0, 0), (1, 0), *drawn])]
    sides = split(samples, share, seed)
    train, held_out = ({each.request for each in side} for side in sides)
    assert train and held_out and train.isdisjoint(held_out)
    assert len(sides.train) + len(sides.held_out) == len(samples)
    assert abs(len(held_out) - share * len(train | held_out)) <= 1


def test_each_level_is_held_out_alike():
    assert sorted(each.level for each in split(open_corpus("opf120").samples, 0.1, 0).held_out) == sorted(
        [1, 2, 3, 4] * 3
    )


def test_a_chat_is_what_a_campaign_sends_and_an_answer_that_it_accepts(tmp_path, cli):
    gridwright.generate_opf(tmp_path / "corpus", count=2, levels=[2], systems=["case5"])
    counts = cli("export-chats", tmp_path / "corpus", "--out", tmp_path / "chats", "--json").json
    assert (counts["train"], counts["held_out"]) == (1, 1)
    [[*prompt, answer]] = chats_in(tmp_path / "chats/held_out.jsonl")
    assert "strategy" not in answer["content"]
    model = Scripted(replies=[answer["content"]])
    settings = {"graphs": ["chatbot"], "models": ["test:m"], "prompts": ["zero_shot"], "chat_models": {"test:m": model}}
    gridwright.run("opf-spec", out=tmp_path / "run", data=str(tmp_path / "chats/held_out"), **settings)
    assert [episode["success"] for episode in gridwright.export(tmp_path / "run")] == [True]
    assert [message.text for message in model.requests[0][0]] == [message["content"] for message in prompt]


def test_the_benchmark_and_samples_without_code_are_left_out(corpus, tmp_path, cli):
    done = cli("export-chats", corpus, "--out", tmp_path / "chats", "--track", "matpower", "--held-out", 0.3, "--json")
    assert (done.json["train"] + done.json["held_out"], done.json["without_code"], done.json["in_benchmark"]) == (
        9,
        1,
        1,
    )
    for _, request, answer in chats_in(tmp_path / "chats/train.jsonl"):
        load_mw = request["content"].split("Put ")[1].split()[0]
        assert answer["content"].startswith("```matlab\n") and f"mpc.bus(k, PD) = {load_mw};" in answer["content"]


@pytest.mark.parametrize(
    ("options", "message"), [(["--track", "code"], "unknown track"), (["--held-out", 10], "between 0 and 1")]
)
def test_bad_options_are_named(corpus, tmp_path, cli, options, message):
    done = cli("export-chats", corpus, "--out", tmp_path / "chats", *options)
    assert done.code == 2 and message in done.err


def test_the_benchmark_is_no_training_data_and_nothing_is_overwritten(corpus, tmp_path, cli):
    assert "models are scored" in cli("export-chats", "opf120", "--out", tmp_path / "chats").err
    assert "is in use" in cli("export-chats", corpus, "--out", corpus).err


def test_finetune_checks_its_input_before_it_needs_the_extra(corpus, tmp_path, cli, monkeypatch):
    def error(chats, *options, out=tmp_path / "model"):
        done = cli("finetune", chats, "--model", "any", "--out", out, *options)
        assert done.code == 2
        return done.err

    monkeypatch.setitem(sys.modules, "trl", None)
    chats = gridwright.export_chats(corpus, tmp_path / "chats").folder
    assert "export-chats" in error(corpus)
    assert "learning_rate" in error(chats, "--learning-rate", 0)
    assert "is in use" in error(chats, out=corpus)
    assert "[finetune]" in error(chats)
    with (chats / "held_out.jsonl").open("a") as file:
        file.write(json.dumps({"messages": [{"role": "user", "content": "Hello"}] * 2}))
    assert "held_out.jsonl, line 2: messages: the last" in error(chats)
    assert not (tmp_path / "model").exists()
