import csv
import json

import pytest

import gridwright
from gridwright.api.report import report
from gridwright.isolation.confined import require_confinement
from gridwright.tasks.three_bus.baseline import network_in
from gridwright.tasks.three_bus.corpus import corpus_file, read_corpus
from gridwright.tasks.three_bus.network import TEXTBOOK
from gridwright.tasks.three_bus.task import load
from support.llama import llama_server
from support.needs import program
from support.scripted import Scripted, calls, faults

FORMATS = ["narrative_final", "narrative_example", "procedural_text", "structured_json"]
FIRST = read_corpus(corpus_file("three-bus-50")).cases[0]


def run(out, campaign="three-bus", **overrides):
    gridwright.run(campaign, out=out, **overrides)
    return list(gridwright.export(out))


@pytest.fixture
def on_textbook(tmp_path):
    """Runs scripted replies on the textbook system, whose answers are known: one case for each letter."""

    def play(quantities, replies, graph="chatbot", **overrides):
        network = TEXTBOOK.model_dump()
        cases = [{"id": f"T{i}", "quantity": each, "network": network} for i, each in enumerate(quantities)]
        (tmp_path / "cases.json").write_text(json.dumps({"format_version": 1, "name": "textbook", "cases": cases}))
        model = Scripted(replies=replies)
        settings = {"data": tmp_path, "graphs": [graph], "prompts": ["procedural_text"], "concurrency": 1} | overrides
        return run(tmp_path / "run", models=["test:m"], chat_models={"test:m": model}, **settings), model

    return play


def table(folder, name):
    (path,) = folder.rglob(f"{name}.csv")
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


@pytest.mark.parametrize(("campaign", "count"), [("three-bus", 50), ("three-bus-100", 100)])
def test_the_oracle_solves_every_shipped_case(tmp_path, campaign, count):
    episodes = run(tmp_path, campaign, graphs=["oracle"])
    assert [(each["success"], each["trace_slip"]) for each in episodes] == [(True, None)] * count


def test_every_topology_runs_every_format_and_tools_make_the_follower_exact(tmp_path):
    program("bwrap")
    episodes = run(tmp_path, "three-bus-tools", limit=2)
    assert len(episodes) == 2 * len(FORMATS) * 5
    for episode in episodes:
        assert episode["scored"] and not episode["n_faults"]
        with_tools = episode["graph"] != "chatbot"
        assert episode["n_tool_calls"] == with_tools
        assert episode["absolute_error"] < 0.001 if with_tools else 0.001 < episode["relative_error"] < 0.1


@pytest.mark.parametrize("variant", ["default", *FORMATS])
def test_every_role_is_shown_the_format_and_the_exact_data_but_no_answer(tmp_path, variant):
    def reply(messages, tools):
        if not tools:
            return "P1 = 1 MW and Q1 = 1 Mvar"
        name = tools[-1]["function"]["name"]
        return calls((name, {"decision": "COMMIT"} if name == "decide" else {"proposal": {"p_mw": 1, "q_mvar": 1}}))

    model, graphs = Scripted(replies=[reply]), ["chatbot", "single_agent", "analyst_executor"]
    episodes = run(tmp_path, limit=1, graphs=graphs, prompts=[variant], models=["t:m"], chat_models={"t:m": model})
    prompts = ["\n".join(message.text for message in messages) for messages, _ in model.requests]
    assert len(prompts) == 5
    for prompt in prompts:
        assert network_in(prompt) == FIRST.network
        assert ("BLOCK 1" in prompt) == (variant in FORMATS[2:])
        assert ("409.5 MW and 189.0 Mvar" in prompt) == (variant == "narrative_example")
        assert ('"r_pu"' in prompt) == (variant == "structured_json")
        assert f"{episodes[0]['reference']:.3f}"[:-2] not in prompt


@pytest.mark.slow
def test_the_report_holds_the_papers_measures(on_textbook, tmp_path):
    jacobi = "1 | 0.9825 - j0.0310 | 1.0093 - j0.0182\nReal power: 4.395 pu"
    replies = ["Real power: 411.5 MW", jacobi, "Reactive power: 195 Mvar", "Reactive power: 160 Mvar", "No idea."]
    episodes, _ = on_textbook("PPQQQ", replies)
    assert [each["answer"] for each in episodes] == pytest.approx([411.5, 439.5, 195, 160, None])
    assert [each["status"] for each in episodes] == ["SUCCESS"] + ["BUDGET_EXHAUSTED"] * 4
    assert [each["error_bin"] for each in episodes] == ["<1%", "5-10%", "1-5%", "10-20%", ">20%"]
    causes = [[found["mode"] for found in each["failure_modes"] if found["primary"]] for each in episodes]
    assert causes == [[], ["stale_voltage"], ["wrong_value"], ["wrong_value"], ["malformed_output"]]
    assert episodes[1]["first_wrong_iteration"] == 1

    report(tmp_path / "run")
    (errors,) = table(tmp_path, "three_bus_errors")
    expected = {"unreadable": 1, "MAE (MW or Mvar)": 16.75, "P MAE (MW)": 16, "Q MAE (Mvar)": 17.5, "MAE (pu)": 0.1675}
    expected |= {"Q MAE (pu)": 0.175, "mean relative error (%)": 25 * (32 / 409.5 + 35 / 189)}
    assert {name: float(errors[name]) for name in expected} == pytest.approx(expected, rel=1e-3)
    assert [float(row["episodes (%)"]) for row in table(tmp_path, "three_bus_bin_chart")] == [20] * 5
    assert float(table(tmp_path, "three_bus_within_5")[0]["within 5% (%)"]) == 40
    assert table(tmp_path, "three_bus_traces")[0]["slip"] == "stale_voltage"
    assert {"three_bus_mae", "three_bus_bin_chart"} <= {path.stem for path in tmp_path.rglob("*.png")}


@pytest.mark.parametrize("reply", ["Real power: 189 MW", "The slack supplies about 189 Mvar."])
def test_a_reply_with_no_label_for_the_quantity_is_sent_back_once(on_textbook, reply):
    (mended, unreadable), model = on_textbook("QQ", [reply, "Reactive power: 189 Mvar", reply, reply])
    assert mended["success"] and '"Reactive power: <value> Mvar"' in model.requests[1][0][-1].text
    assert (unreadable["success"], unreadable["answer"], unreadable["error_bin"]) == (False, None, ">20%")
    assert len(model.requests) == 4


def test_the_single_agent_has_its_text_sent_back_once_too(on_textbook):
    replies = ["About 189.", "Reactive power: 189 Mvar", "About 189.", "About 189."]
    (mended, unreadable), model = on_textbook("QQ", replies, "single_agent", tools=["three_bus_solver"])
    assert (mended["success"], unreadable["success"], unreadable["answer"]) == (True, False, None)
    assert len(model.requests) == 4


@pytest.mark.slow
def test_copies_of_a_question_are_a_cluster_and_a_repeated_case_weighs_no_more(on_textbook, tmp_path):
    reply = "Real power: 409.5 MW\nReactive power: 201 Mvar"  # right, and 12 Mvar off
    on_textbook("PQP", [reply])
    assert [case.tags.get("cluster") for case in load(str(tmp_path), {}).cases] == ["T0", None, "T0"]
    episodes, _ = on_textbook("PQP", [reply], cases=["T1"], repeats=4)
    report(tmp_path / "run")
    assert len(episodes) == 6
    assert float(table(tmp_path, "three_bus_errors")[0]["MAE (MW or Mvar)"]) == pytest.approx(12 / 3, abs=0.01)
    assert float(table(tmp_path, "three_bus_bins")[0]["<1%"]) == pytest.approx(200 / 3, abs=0.1)


def test_the_solver_takes_the_data_as_the_model_states_it(on_textbook):
    stated = TEXTBOOK.model_dump(mode="json")
    overloaded = stated | {"loads": [{"bus": 2, "p_mw": 1e300, "q_mvar": 0}]}
    tries = [stated, stated | {"loads": []}, overloaded, stated | {"lines": stated["lines"][:1]}]
    replies = [calls(*(("solve_power_flow", {"network": each}) for each in tries)), "Real power: 409.5 MW"]
    (episode,), model = on_textbook("P", replies, "single_agent", tools=["three_bus_solver"])
    right, unloaded, diverged, apart = (message.text for message in model.requests[1][0][-4:])
    assert (json.loads(right)["p_mw"], json.loads(unloaded)["p_mw"]) == pytest.approx((409.5, 0), abs=1e-4)
    assert "does not converge" in diverged and "connect all three buses" in apart
    assert episode["success"] and faults(episode) == ["bad_arguments"] * 2


def test_a_sweep_goes_on_after_code_that_misbehaves(on_textbook):
    program("bwrap")
    attempts = {
        "import time; time.sleep(25)": "the cap on time",
        "import os; os.fork()": "PermissionError",
        "bytearray(2**31)": "MemoryError",
        "open('a', 'wb').write(bytes(2**27))": "the cap on disk",
        "print('x' * 2**20)": "the cap on output",
    }
    replies = [each for code in attempts for each in (calls(("run_python", {"code": code})), "Real power: 409.5 MW")]
    with pytest.MonkeyPatch.context() as patch:
        short = property(lambda _: lambda code: gridwright.Job("python", code, caps=gridwright.Caps(time_s=3)))
        patch.setattr("gridwright.tasks.three_bus.state.ThreeBusState.code_job", short, raising=False)
        episodes, model = on_textbook("P" * len(attempts), replies, "single_agent", tools=["code"])
    assert [each["status"] for each in episodes] == ["SUCCESS"] * len(attempts)
    for (messages, _), expected in zip(model.requests[1::2], attempts.values(), strict=True):
        assert expected in messages[-1].text and len(messages[-1].text) < 5000


def test_without_bubblewrap_the_campaign_is_refused_before_any_spend(tmp_path, monkeypatch):
    require_confinement.cache_clear()
    monkeypatch.setattr("shutil.which", lambda name: None)
    model = Scripted(replies=["409.5 MW"])
    with pytest.raises(gridwright.InputError, match="apt install bubblewrap"):
        run(tmp_path, "three-bus-tools", models=["t:m"], chat_models={"t:m": model})
    assert not model.requests


def test_the_campaign_runs_on_a_real_model(tmp_path):
    with llama_server() as url:
        model = {"name": "openai:local", "base_url": f"{url}/v1", "max_tokens": 24, "temperature": 0}
        episodes = run(tmp_path, limit=2, prompts=["narrative_final"], models=[model], concurrency=1)
    assert len(episodes) == 2
    for episode in episodes:
        assert episode["scored"] and episode["tokens"]["output"] > 0
        assert episode["success"] == (episode["error_bin"] == "<1%")
