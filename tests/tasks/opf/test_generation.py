"""`generate opf`, on systems small enough to solve in milliseconds."""

import json
import re
from pathlib import Path

import pytest
from pytest import approx

import gridwright
from gridwright.errors import StoppedEarlyError
from gridwright.tasks.opf.corpus import open_corpus
from gridwright.tasks.opf.generation.labelling import Labeller
from gridwright.tasks.opf.generation.levers import LEVERS
from gridwright.tasks.opf.generation.rewriting import numbers_in
from gridwright.tasks.opf.generation.scenario_trees import leaves
from gridwright.tasks.opf.generation.systems import System
from support.loopback import Response, serving
from support.needs import program
from support.opf_cases import named, patch, specify, triangle
from support.scripted import Scripted

SMALL = {"count": 4, "systems": ["case5"], "seed": 3}


def draft_in(message):
    return message.removeprefix("Draft:\n").split("\n\n")[0].strip()


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return gridwright.generate_opf(tmp_path_factory.mktemp("opf") / "made", **SMALL).folder


def test_each_level_is_made_and_its_python_code_prints_its_label(made, capsys):
    samples = open_corpus(str(made)).samples
    assert [sample.level for sample in samples] == [1, 2, 3, 4]
    for sample in samples:
        exec(sample.python_code, {})
        assert float(capsys.readouterr().out) == approx(sample.objectives[0], rel=1e-7)


def test_an_interrupted_corpus_resumes_to_the_same_bytes_and_keeps_its_work(made, tmp_path, cli):
    def interrupt(done, total, note):
        raise StoppedEarlyError

    with pytest.raises(StoppedEarlyError):
        gridwright.generate_opf(tmp_path, **SMALL, on_progress=interrupt)
    command = ["generate", "opf", "--out", tmp_path, "--count", 4, "--system", "case5", "--seed"]
    refused = cli(*command, 4)
    assert refused.code == 2 and '"seed": 3' in refused.err
    stored = tmp_path / "unfinished/drafts-0.jsonl"
    stored.write_text(stored.read_text().replace("import gridwright", "import gridwright  # kept"))

    assert cli(*command, 3, "--json").json["by_level"] == {"1": 1, "2": 1, "3": 1, "4": 1}
    resumed = (tmp_path / "samples.jsonl").read_text()
    assert resumed.count("  # kept") == 1
    assert resumed.replace("  # kept", "") == (made / "samples.jsonl").read_text()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["corpus.json", "samples.jsonl"]
    assert (cli(*command, 3).code, cli(*command, 4).code) == (0, 2)
    assert (tmp_path / "samples.jsonl").read_text() == resumed


def test_wordings_of_one_specification_differ(tmp_path):
    gridwright.generate_opf(tmp_path, **SMALL | {"count": 5, "levels": [2], "wordings": 3})
    samples = open_corpus(str(tmp_path)).samples
    assert [sample.id for sample in samples] == ["G2-01", "G2-01.2", "G2-01.3", "G2-02", "G2-02.2"]
    assert len({sample.request for sample in samples}) == 5
    assert samples[0].specification == samples[2].specification != samples[3].specification


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--count", 0], "count"),
        (["--count", 10**9], "50000"),
        (["--level", 5], "1, 2, 3 or 4"),
        (["--entry", "spinning_reserves"], "spinning_reserve_requirement"),
        (["--system", "case99"], "Did you mean"),
        (["--system", "../case9.m"], "not a name"),
        (["--system", "case4gs"], "no generator costs"),
        (["--model", "nowhere"], "names no provider"),
        (["--model", "builtin:follower"], "no language model"),
    ],
)
def test_bad_options_are_named_and_leave_nothing_behind(cli, tmp_path, options, message):
    done = cli("generate", "opf", "--out", tmp_path / "new", *options)
    assert done.code == 2 and message in done.err
    assert not list(tmp_path.iterdir())


def test_a_system_with_no_solution_is_named_and_the_folder_can_be_used_again(cli, tmp_path):
    done = cli("generate", "opf", "--out", tmp_path, "--count", 1, "--system", "case10ba")
    assert done.code == 2 and "case10ba" in done.err
    assert cli("generate", "opf", "--out", tmp_path, "--count", 1, "--system", "case5").code == 0


def test_chosen_entries_and_idle_changes_are_drawn_and_verified(tmp_path, cli):
    options = ["--count", 8, "--level", 3, "--system", "case9", "--entry", "angle_difference_penalty", "--idle-changes"]
    made = cli("generate", "opf", "--out", tmp_path, *options, "--json").json
    assert made["by_entry"].keys() <= {"ACOPF", "DCOPF", "angle_difference_penalty"}
    assert made["by_entry"]["angle_difference_penalty"] == 8
    assert cli("verify", tmp_path, "--quick").code == 0
    samples = tmp_path / "samples.jsonl"
    samples.write_text(samples.read_text().replace('"idle_changes": true', '"idle_changes": false'))
    assert "gives the label too" in cli("verify", tmp_path, "--quick").out


class TestLabels:
    """Bus 1 sells at $10 and bus 2 at $30, and the load is 150 MW."""

    def label(self, focus, **parts):
        case = triangle()
        return Labeller(System(case)).label(specify(case, "DCOPF", **parts), focus)

    def test_what_does_not_move_the_optimum_is_dropped(self):
        patches = [patch("bus", 3, "PD", 180), patch("gen", 2, "PMAX", 100)]
        labelled = self.label("bus_PD_3", patches=patches, constraints=named("spinning_reserve", R_SP_MW=10))
        assert labelled.objectives == approx([1800])
        assert labelled.specification == specify(triangle(), "DCOPF", patches=patches[:1])

    @pytest.mark.parametrize(
        ("focus", "patches"),
        [
            ("gen_PMAX_2", [patch("gen", 2, "PMAX", 100), patch("bus", 3, "PD", 180)]),  # the focus is idle
            ("bus_PD_3", [patch("bus", 3, "PD", 150.01)]),  # within the tolerance
            ("bus_PD_3", [patch("bus", 3, "PD", 401)]),  # no solution
            ("bus_PD_3", [patch("bus", 3, "PD", 100), patch("gen", 1, "GENCOST_C1", 15)]),  # together they cancel
        ],
    )
    def test_a_draw_that_could_not_tell_right_from_wrong_is_refused(self, focus, patches):
        assert self.label(focus, patches=patches) is None


def test_the_trees_are_broad_and_give_no_answer_away():
    assert len({leaf.event for leaf in leaves()}) >= 12
    assert len({leaf.observation for leaf in leaves()}) == len(leaves()) >= 100
    assert {leaf.lever for leaf in leaves()} == set(LEVERS)
    for leaf in leaves():
        assert leaf.observation.count("@") == 1
        assert not re.search(r"\d|[A-Z]{2}", leaf.observation)


def test_numbers_are_read_as_a_person_would():
    text = "N-1 on case30: branches 6-8 and 10-17, -7.5 MVAr, $5,000, 12% at 1e-07, buses 3, 400."
    assert numbers_in(text) == {6, 8, 10, 17, -7.5, 5000, 12, 1e-7, 3, 400}


class TestModelWrittenRequests:
    def test_a_real_client_writes_them_and_is_never_paid_twice(self, made, tmp_path, cli, monkeypatch):
        drafts, has_credit = [], [True, False]

        def respond(request):
            if has_credit and not has_credit.pop(0):
                return Response(401, {"error": {"message": "bad key", "code": "invalid_api_key"}})
            drafts.append(draft_in(request.body["messages"][-1]["content"]))
            message = {"role": "assistant", "content": f"Hello.\n{drafts[-1]}"}
            choice = {"index": 0, "message": message, "finish_reason": "stop"}
            return Response(200, {"id": "1", "object": "chat.completion", "model": "m", "choices": [choice]})

        command = ["generate", "opf", "--out", tmp_path, "--count", 2, "--system", "case5", "--seed", 3]
        with serving(respond) as url:
            monkeypatch.setenv("OPENAI_BASE_URL", f"{url}/v1")
            monkeypatch.setenv("OPENAI_API_KEY", "test")
            stopped = cli(*command, "--model", "openai:m")
            assert stopped.code == 1 and "resume" in stopped.err
            assert cli(*command, "--model", "openai:m", "--json").json["by_writer"] == {"openai:m": 2}
        originals = [sample.request for sample in open_corpus(str(made)).samples[:2]]
        assert sorted(drafts) == sorted(originals)
        assert [each.request for each in open_corpus(str(tmp_path)).samples] == [
            f"Hello.\n{each}" for each in originals
        ]

    @pytest.mark.parametrize(
        ("spoil", "fault"),
        [
            (lambda text, parameter: text + " Also bus 77.", "its numbers"),
            (
                lambda text, parameter: text.replace("MIPS", "any solver").replace("case5", "the grid"),
                "name of the system",
            ),
            (lambda text, parameter: f"{text} So {parameter} moves.", "named a parameter"),
        ],
    )
    def test_one_that_changes_the_facts_is_not_kept(self, made, tmp_path, spoil, fault):
        original = open_corpus(str(made)).samples[1]
        model = Scripted(
            replies=[spoil(original.request, original.specification.parameter_modifications[0].target_parameter)]
        )
        options = SMALL | {"count": 1, "levels": [2], "model": "test:m", "chat_models": {"test:m": model}}
        assert gridwright.generate_opf(tmp_path, **options).by_writer == {"templates": 1}
        assert open_corpus(str(tmp_path)).samples[0].request == original.request
        assert fault in model.requests[-1][0][-1].text


class TestVerify:
    def spoilt(self, made, folder, change):
        first, *_ = map(json.loads, (made / "samples.jsonl").read_text().splitlines())
        change(first)
        (folder / "samples.jsonl").write_text(json.dumps(first))
        (folder / "corpus.json").write_text((made / "corpus.json").read_text())
        return folder

    def test_a_fresh_corpus_passes(self, made, cli):
        assert cli("verify", made, "--quick", "--json").json == {
            "ok": True,
            "name": "made",
            "checked": 4,
            "problems": {},
        }

    @pytest.mark.parametrize(
        ("change", "problem"),
        [
            (lambda sample: sample.update(objectives=[sample["objectives"][0] * 1.001]), "our engine gives"),
            (lambda sample: sample.update(python_code="open('ran', 'w')"), "Python code"),
            (
                lambda sample: sample["specification"]["parameter_modifications"].append(patch("bus", 77, "PD", 1)),
                "no bus 77",
            ),
            (
                lambda sample: sample["specification"]["parameter_modifications"].append(patch("bus", 1, "VM", 1)),
                "leaving out bus_VM_1",
            ),
        ],
    )
    def test_a_false_claim_is_found(self, made, tmp_path, cli, monkeypatch, change, problem):
        monkeypatch.chdir(tmp_path)
        done = cli("verify", self.spoilt(made, tmp_path, change), "--quick")
        assert done.code == 2 and problem in done.out
        assert not Path("ran").exists()

    def test_matpower_code_is_run(self, made, tmp_path, cli):
        program("octave-cli"), program("bwrap")
        done = cli("verify", self.spoilt(made, tmp_path, lambda sample: None))
        assert done.code == 0
        wrong = {"matpower_code": "results = runopf('case5');"}
        done = cli("verify", self.spoilt(made, tmp_path, lambda sample: sample.update(wrong)))
        assert done.code == 2 and "in MATPOWER it gives 17551.8" in done.out
